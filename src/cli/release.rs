//! `hetplan release`: drops commitments, and removes their reservations.

use std::io::Write;

use super::operating::StoreOptions;
use super::output::{Outcome, Output, tell};
use crate::enforce::operator::{self, ReleaseOutcome};
use crate::enforce::{CleanupScope, CliClient, Command, Mode, Reconciler};
use crate::model::{JobId, PreemptAction};
use crate::problem::{Level, Problem};
use crate::slurm::{Zone, wall_clock};
use crate::store::{Owner, StateStore, StoredState};

/// Enough passes to detach, delete and verify, even if a job is being requeued meanwhile.
const MAX_PASSES: usize = 5;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").required(true))]
pub struct Arguments {
    /// The job whose commitment to drop
    #[arg(group = "which")]
    job: Option<JobId>,

    /// Drop every commitment, and remove every reservation that hetplan made
    #[arg(long, group = "which")]
    all: bool,

    #[command(flatten)]
    options: StoreOptions,
}

pub fn run(Arguments { job, options, .. }: Arguments, out: &mut Output) -> Outcome {
    let store = options.store()?;
    let _lock = store.lock_cluster()?;
    let scope = |job: Option<JobId>| job.map_or(CleanupScope::All, CleanupScope::Of);
    if let Err(problem) = store.state() {
        let cause = format!("{}; going by the names of the reservations instead", problem.cause);
        let hint =
            "victims that were signalled run on, and no back-off is recorded; move the file aside afterwards";
        tell([&Problem { level: Level::Warning, cause, ..problem }.hint(hint)]);
        return clean_up(options.client(), StoredState::default(), scope(job), out);
    }
    let (owner, released) =
        store.change(|state| (state.owner, operator::release(job, wall_clock(), state)))?;
    if released.is_empty() {
        writeln!(out, "The state directory holds no commitment.")?;
    }
    for released in &released {
        describe(released, store.is_running() == Some(true), out)?;
    }
    out.flush()?;
    match owner {
        Owner::Plan => Ok(()),
        _ => clean_up(options.client(), store, scope(job.map(|_| released[0].job)), out),
    }
}

fn describe(released: &ReleaseOutcome, is_running: bool, out: &mut Output) -> Outcome {
    let ReleaseOutcome { job, had_commitment, signalled, called_off } = released;
    let what = if *had_commitment { "is released" } else { "had no commitment" };
    writeln!(out, "Job {job} {what}, and is left to Slurm until `hetplan resume {job}`.")?;
    for victim in called_off {
        writeln!(out, "Job {victim} is no longer a victim.")?;
    }
    for preemption in signalled {
        let (victim, action) = (preemption.eviction.run.job, preemption.eviction.action);
        let due = Zone::local().format(preemption.due().unwrap_or_default());
        let outcome = if action == PreemptAction::Requeue { "requeued" } else { "cancelled" };
        let unless = if is_running { "" } else { ", once `hetplan run` is running" };
        writeln!(
            out,
            "Job {victim} is already signalled, and is {outcome} when its grace ends at {due}{unless}."
        )?;
    }
    Ok(())
}

fn clean_up(client: CliClient, store: impl StateStore, scope: CleanupScope, out: &mut Output) -> Outcome {
    let mut reconciler = Reconciler::new(client, store);
    let unfinished = |problem: Problem| problem.hint("reservations may be left; give this command again");
    let mut refusal = None;
    for _ in 0..MAX_PASSES {
        let mut pass = reconciler.run_pass(Mode::Cleanup(scope));
        for command in &pass.done {
            if let Command::Delete { name } = command {
                writeln!(out, "Removed the reservation {name}.")?;
            }
        }
        match pass.error {
            Some(error) => return Err(unfinished(error.into()).into()),
            None if !pass.acted => return Ok(()),
            None => refusal = pass.refusals.pop(),
        }
        if refusal.is_some() {
            std::thread::sleep(std::time::Duration::from_secs(1));
        }
    }
    Err(unfinished(Problem::error(refusal.unwrap_or_else(|| "Slurm did not keep the changes".into()))).into())
}
