//! `hetplan resume`: ends a pause, or a released job's back-off.

use std::io::Write;

use super::operating::{StoreOptions, operator_or_someone};
use super::output::{Outcome, Output};
use crate::enforce::operator;
use crate::model::JobId;
use crate::slurm::wall_clock;

#[derive(clap::Args)]
pub struct Arguments {
    /// Let this released job commit again, instead of ending a pause
    job: Option<JobId>,

    #[command(flatten)]
    options: StoreOptions,
}

pub fn run(Arguments { job, options }: Arguments, out: &mut Output) -> Outcome {
    let (changed, ledger) = options.store()?.change(|state| {
        (operator::resume(job, &operator_or_someone(), wall_clock(), state), state.ledger.clone())
    })?;
    match (job, changed) {
        (None, true) => writeln!(out, "New commitments are allowed again.")?,
        (None, false) => writeln!(out, "New commitments were not paused.")?,
        (Some(job), true) => writeln!(out, "Job {job} may commit again.")?,
        (Some(job), false) => writeln!(out, "Job {job} had no back-off.")?,
    }
    if ledger.paused {
        writeln!(out, "New commitments stay paused until `hetplan resume` without a job.")?;
    }
    for backoff in ledger.backoffs.iter().filter(|backoff| job.is_none() && backoff.until.is_none()) {
        writeln!(out, "Job {0} still waits for `hetplan resume {0}`.", backoff.job)?;
    }
    Ok(())
}
