//! Runs the binary in a known environment.

use std::ffi::OsStr;
use std::fmt;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

/// A path in the checkout.
pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A path in the shared material beside the checkout, which must be there.
pub fn shared(path: &str) -> PathBuf {
    let path = project("../shared").join(path);
    assert!(path.exists(), "{} is missing", path.display());
    path
}

/// The binary, to be run in the checkout with an environment that holds only `TZ=UTC` and a `PATH`
/// without Slurm's commands.
pub fn hetplan(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hetplan"));
    command.args(arguments).current_dir(project("")).env_clear();
    command.env("TZ", "UTC").env("PATH", "/nonexistent");
    command
}

/// A real queue: a hetjob that must preempt, an array, a hold, a dependency and a begin time.
pub const CAPTURE: &str = "tests/fixtures/captures/25.05";

/// The options that read it.
pub fn capture() -> [String; 3] {
    [("conf", "slurm.conf"), ("snapshot", "text"), ("snapshot", "now")]
        .map(|(option, path)| format!("--{option}={CAPTURE}/{path}"))
}

/// Runs a command on a scenario, as hetplan-snapshot(5) describes one. Its lines may be indented.
pub fn scenario(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>, text: &str) -> Ran {
    let lines: Vec<&str> = text.lines().map(str::trim_start).collect();
    hetplan(arguments).args(["--snapshot", "-"]).run_with_input(lines.join("\n") + "\n")
}

/// Runs a command to its end.
pub trait Run {
    fn run(&mut self) -> Ran;
    fn run_with_input(&mut self, input: impl AsRef<[u8]>) -> Ran;
}

impl Run for Command {
    fn run(&mut self) -> Ran {
        let output = self.output().expect("the command starts");
        let text = |bytes| String::from_utf8(bytes).expect("the output is UTF-8");
        let status = output.status.code().expect("no signal ends the command");
        Ran { status, stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    fn run_with_input(&mut self, input: impl AsRef<[u8]>) -> Ran {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(input.as_ref()).unwrap();
        file.rewind().unwrap();
        self.stdin(file).run()
    }
}

/// A finished command. It displays with its standard error and status, for `insta`.
pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    /// Standard output, of a command that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.status, 0, "{self}");
        self.stdout
    }

    /// The same, read as JSON.
    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        serde_json::from_str(&self.success()).expect("the output is JSON")
    }

    /// Standard error, of a command that must have ended with this status.
    #[track_caller]
    pub fn failure(self, status: i32) -> String {
        assert_eq!(self.status, status, "{self}");
        self.stderr
    }
}

impl fmt::Display for Ran {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.stdout)?;
        if !self.stderr.is_empty() {
            write!(out, "--- stderr\n{}", self.stderr)?;
        }
        if self.status != 0 {
            writeln!(out, "--- exit status {}", self.status)?;
        }
        Ok(())
    }
}
