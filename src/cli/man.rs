//! `hetplan man`.

use std::io::Write;
use std::path::PathBuf;

use super::bundled::{self, MANUAL};
use super::output::{Outcome, Output};

#[derive(clap::Args)]
pub struct Arguments {
    /// The top of a tree of man pages, such as ~/.local/share/man
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

pub fn run(arguments: Arguments, out: &mut Output) -> Outcome {
    for page in MANUAL.files() {
        let section = page.path().extension().unwrap_or_default().to_string_lossy();
        let path = arguments.directory.join(format!("man{section}")).join(page.path());
        bundled::write(page, &path)?;
        writeln!(out, "{}", path.display())?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use clap::{Command, CommandFactory};

    use super::MANUAL;
    use crate::cli::Cli;

    /// Every word of some pages, without roff's escapes.
    fn words_of(pages: &[String]) -> Vec<&str> {
        pages.iter().flat_map(|page| page.split(|c: char| !c.is_ascii_alphanumeric() && c != '-')).collect()
    }

    fn unescaped(page: &str) -> String {
        [r"\fB", r"\fI", r"\fR", r"\fP"]
            .iter()
            .fold(page.replace(r"\-", "-"), |page, font| page.replace(font, " "))
    }

    fn flags_of(command: &Command) -> impl Iterator<Item = String> {
        command.get_arguments().flat_map(|argument| {
            let long = argument.get_long().map(|long| format!("--{long}"));
            long.into_iter().chain(argument.get_short().map(|short| format!("-{short}")))
        })
    }

    #[test]
    fn every_subcommand_and_flag_is_in_the_manual() {
        let page = |file: &include_dir::File| unescaped(file.contents_utf8().unwrap());
        let (all, main): (Vec<_>, _) =
            (MANUAL.files().map(page).collect(), [page(MANUAL.get_file("hetplan.1").unwrap())]);
        let (all_words, cli) = (words_of(&all), Cli::command());
        let mut missing: Vec<String> =
            flags_of(&cli).filter(|flag| !all_words.contains(&flag.as_str())).collect();
        for command in cli.get_subcommands() {
            let name = command.get_name();
            missing.extend((!main[0].contains(&format!("hetplan {name}"))).then(|| name.to_owned()));
            let unlisted = flags_of(command).filter(|flag| !all_words.contains(&flag.as_str()));
            missing.extend(unlisted.map(|flag| format!("{name} {flag}")));
        }
        assert!(missing.is_empty(), "the man pages lack {missing:?}");
    }
}
