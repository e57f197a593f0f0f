//! One file for each subcommand. The only code that prints or exits.
//!
//! A subcommand is a module with a clap `Arguments` and `run(Arguments, &mut Output) -> Outcome`.

mod bundled;
mod check;
mod completions;
mod enforcer;
mod example;
mod explain;
mod history;
mod likely;
mod man;
mod operating;
mod options;
mod output;
mod pause;
mod plan;
mod planning;
mod preempt;
mod release;
mod resume;
mod run;
mod setup;
mod simulate;
mod snapshot;
mod status;
mod what_if;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use tracing::Level;

use output::{CliFailure, Outcome, Output};

/// Plan a Slurm queue, with sticky preemption for heterogeneous jobs
#[derive(Parser)]
#[command(name = "hetplan", version, after_help = "The manual is hetplan(1).")]
struct Cli {
    #[command(subcommand)]
    command: CliCommand,

    /// Log more to standard error; may be repeated
    #[arg(short, long, global = true, action = clap::ArgAction::Count, display_order = 100)]
    verbose: u8,
}

#[derive(Subcommand)]
enum CliCommand {
    /// Show when and where every pending job will start, and who is preempted for it
    Plan(Box<plan::Arguments>),
    /// Say why a job waits and what would help, or who preempts it
    Explain(explain::Arguments),
    /// Find mistakes in slurm.conf, and settings that work against hetjobs
    Check(check::Arguments),
    /// Say whether the live cluster is ready for `run`, and make it so
    Setup(setup::Arguments),
    /// Enforce the plan on the live cluster: reserve the nodes of jobs in scope, and preempt their victims
    Run(run::Arguments),
    /// Show the commitments and their victims, or who preempted a job and why
    Status(status::Arguments),
    /// Stop new commitments
    Pause(pause::Arguments),
    /// Allow new commitments again, or those of one released job
    Resume(resume::Arguments),
    /// Drop a commitment and its reservations (unlike scontrol release, this lifts no hold)
    Release(release::Arguments),
    /// Preempt whole jobs with their grace time, and tell them who asked and why
    Preempt(preempt::Arguments),
    /// Plan a small built-in cluster, or write it out with the sample configurations
    Example(example::Arguments),
    /// Write the man pages into a directory
    Man(man::Arguments),
    /// Save the live cluster to a directory, to plan it later or elsewhere
    Snapshot(snapshot::Arguments),
    /// Fetch the recent jobs from sacct into the cache for likely starts
    History(history::Arguments),
    /// Replay a trace or a snapshot under several policies, and compare them
    Simulate(Box<simulate::Arguments>),
    /// Write a completion script for a shell
    Completions(completions::Arguments),
}

impl CliCommand {
    fn run(self, out: &mut Output) -> Outcome {
        match self {
            Self::Plan(arguments) => plan::run(*arguments, out),
            Self::Explain(arguments) => explain::run(arguments, out),
            Self::Check(arguments) => check::run(arguments, out),
            Self::Setup(arguments) => setup::run(arguments, out),
            Self::Run(arguments) => run::run(arguments, out),
            Self::Status(arguments) => status::run(arguments, out),
            Self::Pause(arguments) => pause::run(arguments, out),
            Self::Resume(arguments) => resume::run(arguments, out),
            Self::Release(arguments) => release::run(arguments, out),
            Self::Preempt(arguments) => preempt::run(arguments, out),
            Self::Example(arguments) => example::run(arguments, out),
            Self::Man(arguments) => man::run(arguments, out),
            Self::Snapshot(arguments) => snapshot::run(arguments, out),
            Self::History(arguments) => history::run(arguments, out),
            Self::Simulate(arguments) => simulate::run(*arguments, out),
            Self::Completions(arguments) => completions::run(arguments, Cli::command(), out),
        }
    }
}

/// Runs the `hetplan` command with these arguments, the program's name first.
///
/// The status is 0 when done, 1 for bad input or a failed operation, and 2 for wrong usage.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let cli = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli,
        Err(usage) => return CliFailure::Usage(usage).report(),
    };
    match &cli.command {
        // `run` is a daemon whose only output is its log, so it logs one level more.
        CliCommand::Run(arguments) => start_logging(cli.verbose.saturating_add(1), arguments.json),
        _ => start_logging(cli.verbose, false),
    }
    let mut out = Output::stdout();
    let outcome = cli.command.run(&mut out);
    let flushed = out.flush().map_err(CliFailure::Output);
    outcome.and(flushed).map_or_else(CliFailure::report, |()| ExitCode::SUCCESS)
}

/// Warnings are always logged; each `-v` adds a level.
fn start_logging(verbose: u8, is_json: bool) {
    let level = match verbose {
        0 => Level::WARN,
        1 => Level::INFO,
        2 => Level::DEBUG,
        _ => Level::TRACE,
    };
    let logger = tracing_subscriber::fmt().with_max_level(level).with_target(false);
    let logger = logger.log_internal_errors(false).with_writer(std::io::stderr);
    // This fails only when a program that embeds hetplan has its own subscriber, which is then used.
    let _ = if is_json { logger.json().flatten_event(true).try_init() } else { logger.try_init() };
}
