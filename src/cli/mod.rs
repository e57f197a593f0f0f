//! One file for each subcommand. The only code that prints or exits.

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;

/// Plan a Slurm queue, with sticky preemption for heterogeneous jobs.
#[derive(Parser)]
#[command(version)]
struct Cli {}

/// Runs the `hetplan` command with these arguments, the program's name first.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    Cli::parse_from(arguments);
    ExitCode::SUCCESS
}
