//! `hetplan completions`.

use std::io::Write;

use clap_complete::Shell;

use super::output::{Outcome, Output};

#[derive(clap::Args)]
pub struct Arguments {
    /// The shell that will read the script
    shell: Shell,
}

pub fn run(arguments: Arguments, mut cli: clap::Command, out: &mut Output) -> Outcome {
    // The generator panics on a failed write, so it gets a buffer.
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut cli, "hetplan", &mut script);
    Ok(out.write_all(&script)?)
}
