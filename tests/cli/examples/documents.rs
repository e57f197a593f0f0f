//! Finds the commands in the README and in the EXAMPLES of each man page, and runs them.
//! tests/lab uses this file too, for the commands that need a live Slurm.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// In a block without `$ ` prompts, only lines that start with one of these are commands.
const PROGRAMS: [&str; 9] =
    ["hetplan", "cargo", "packaging/build", "sacct", "sacctmgr", "sbatch", "scontrol", "sdiag", "squeue"];

/// One shell command from a document.
pub struct Example {
    pub document: String,
    pub command: String,
    /// The output shown below the command, in which `...` matches any text.
    shown: Vec<String>,
    /// Whether any command in the same block queries Slurm.
    pub needs_slurm: bool,
}

fn checkout() -> PathBuf {
    env!("CARGO_MANIFEST_DIR").into()
}

pub fn examples() -> Vec<Example> {
    let mut pages: Vec<_> =
        fs::read_dir(checkout().join("man")).unwrap().map(|page| page.unwrap().path()).collect();
    pages.sort();
    let mut examples = Vec::new();
    for path in [checkout().join("README.md")].iter().chain(&pages) {
        let (name, text) = (path.file_name().unwrap().to_str().unwrap(), fs::read_to_string(path).unwrap());
        let blocks = if name == "README.md" { fenced_blocks(&text) } else { example_blocks(&text) };
        examples.extend(blocks.iter().flat_map(|block| commands_in(name, block)));
    }
    examples
}

fn fenced_blocks(markdown: &str) -> Vec<String> {
    markdown.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap().1.into()).collect()
}

fn example_blocks(page: &str) -> Vec<String> {
    let section = page.split("\n.SH ").find(|section| section.starts_with("EXAMPLE")).unwrap_or_default();
    let section = section.replace("\n.nf\n", "\n.EX\n").replace("\n.fi", "\n.EE");
    let escapes = [(r"\-", "-"), (r"\(aq", "'"), (r"\(dq", "\""), (r"\(ti", "~"), (r"\&", ""), (r"\e", "\\")];
    let plain =
        |block: &str| escapes.iter().fold(block.to_owned(), |text, (from, to)| text.replace(from, to));
    section.split("\n.EX\n").skip(1).map(|block| plain(block.split("\n.EE").next().unwrap())).collect()
}

fn commands_in(document: &str, block: &str) -> Vec<Example> {
    let mut examples: Vec<Example> = Vec::new();
    let prompted = block.lines().any(|line| line.starts_with("$ "));
    for line in block.replace("\\\n", "").lines() {
        let is_bare_command = !prompted && PROGRAMS.contains(&line.split(' ').next().unwrap());
        if let Some(command) = line.strip_prefix("$ ").or(is_bare_command.then_some(line)) {
            let command = command.replace("cargo run --release --locked --", "hetplan");
            examples.push(Example {
                document: document.into(),
                command,
                shown: Vec::new(),
                needs_slurm: false,
            });
        } else if let Some(last) = examples.last_mut().filter(|_| prompted) {
            let in_loop = last.command.contains("; do") && !last.command.ends_with("done");
            match in_loop || last.command.ends_with('|') {
                true => last.command += &format!("\n{line}"),
                false => last.shown.push(line.into()),
            }
        }
    }
    let stands_alone = |command: &str| {
        let starts = ["cargo ", "packaging/", "hetplan example", "hetplan man", "hetplan completions"];
        command.contains("conf/") || starts.iter().any(|start| command.starts_with(start))
    };
    let needs_slurm = examples.iter().any(|example| !stands_alone(&example.command));
    examples.into_iter().map(|example| Example { needs_slurm, ..example }).collect()
}

impl Example {
    /// Runs the command in `directory`, after unpacking the example files there, and compares its output.
    /// `env` is a call of env(1) that sets up the environment.
    pub fn check(&self, env: &mut Command, directory: &Path) {
        let binary = Path::new(env!("CARGO_BIN_EXE_hetplan"));
        assert!(
            Command::new(binary)
                .arg("example")
                .arg(directory.join("conf"))
                .output()
                .unwrap()
                .status
                .success()
        );
        // The service runs until it is stopped.
        let stop = if self.command.starts_with("hetplan run") { "timeout --preserve-status 5 " } else { "" };
        let script = format!("PATH='{}':$PATH\n{stop}{}", binary.parent().unwrap().display(), self.command);
        env.args(["timeout", "300", "bash", "-e", "-o", "pipefail", "-c", &script])
            .current_dir(directory)
            .env("HOME", directory);
        let output = env.output().unwrap();
        let (stdout, stderr) =
            (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        let report = format!("{}: {}\n{stdout}{stderr}", self.document, self.command);
        let finds_something_missing = self.command.starts_with("hetplan setup") && stdout.contains("cure: ");
        assert!(output.status.success() || finds_something_missing, "{report}");
        // Output from a live cluster varies, so it is not compared.
        if !self.needs_slurm && !self.shown.is_empty() {
            let shown = self.shown.join("\n");
            assert!(
                matches(shown.trim_end(), stdout.trim_end()),
                "{report}\nbut the document shows:\n{shown}"
            );
        }
    }
}

fn matches(shown: &str, output: &str) -> bool {
    let Some((head, tail)) = shown.split_once("...") else { return shown == output };
    let Some(rest) = output.strip_prefix(head) else { return false };
    let next = tail.split("...").next().unwrap();
    tail.is_empty() || rest.match_indices(next).any(|(at, _)| matches(tail, &rest[at..]))
}
