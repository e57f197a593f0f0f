//! `hetplan release`.

use std::io::Write;

use super::operating::StoreOptions;
use super::output::{Outcome, Output, tell};
use crate::enforce::operator::{self, Released};
use crate::enforce::{Command, Duty, Engine, Journal, Leftovers};
use crate::model::{JobId, PreemptAction};
use crate::problem::{Level, Problem};
use crate::slurm::{Zone, wall_clock};
use crate::store::{Owner, Stored};

/// Enough to detach, delete and read back, with room for a job that is being requeued meanwhile.
const ROUNDS: usize = 5;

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
    let _turn = store.take_turn()?;
    let leftovers = |job: Option<JobId>| job.map_or(Leftovers::All, Leftovers::Of);
    if let Err(problem) = store.state() {
        let cause = format!("{}; going by the names of the reservations instead", problem.cause);
        let hint =
            "victims that were signalled run on, and no rest is recorded; move the file aside afterwards";
        tell([&Problem { level: Level::Warning, cause, ..problem }.hint(hint)]);
        return tidy(Engine::new(options.controller(), Stored::default()), leftovers(job), out);
    }
    let (owner, released) =
        store.change(|stored| (stored.owner, operator::release(job, wall_clock(), stored)))?;
    if released.is_empty() {
        writeln!(out, "The store holds no commitment.")?;
    }
    for released in &released {
        describe(released, store.is_claimed() == Some(true), out)?;
    }
    out.flush()?;
    match owner {
        Owner::Plan => Ok(()),
        _ => tidy(Engine::new(options.controller(), store), leftovers(job.map(|_| released[0].job)), out),
    }
}

fn describe(released: &Released, is_running: bool, out: &mut Output) -> Outcome {
    let Released { job, had_commitment, doomed, spared } = released;
    let what = if *had_commitment { "is released" } else { "had no commitment" };
    writeln!(out, "Job {job} {what}, and is left to Slurm until `hetplan resume {job}`.")?;
    for victim in spared {
        writeln!(out, "Job {victim} is spared.")?;
    }
    for ending in doomed {
        let (victim, due) = (ending.eviction.run.job, Zone::local().format(ending.due().unwrap_or_default()));
        let fate = if ending.eviction.action == PreemptAction::Requeue { "requeued" } else { "cancelled" };
        let unless = if is_running { "" } else { ", once `hetplan run` is running" };
        writeln!(
            out,
            "Job {victim} is already signalled, and is {fate} when its grace ends at {due}{unless}."
        )?;
    }
    Ok(())
}

fn tidy(
    mut engine: Engine<crate::enforce::Slurm, impl Journal>,
    leftovers: Leftovers,
    out: &mut Output,
) -> Outcome {
    let unfinished = |problem: Problem| problem.hint("reservations may be left; give this command again");
    let mut refusal = None;
    for _ in 0..ROUNDS {
        let mut round = engine.round(Duty::Tidy(leftovers));
        for command in &round.done {
            if let Command::Delete { name } = command {
                writeln!(out, "Removed the reservation {name}.")?;
            }
        }
        match round.trouble {
            Some(trouble) => return Err(unfinished(trouble.into()).into()),
            None if !round.acted => return Ok(()),
            None => refusal = round.refusals.pop(),
        }
        if refusal.is_some() {
            std::thread::sleep(std::time::Duration::from_secs(1));
        }
    }
    Err(unfinished(Problem::error(refusal.unwrap_or_else(|| "Slurm did not keep the changes".into()))).into())
}
