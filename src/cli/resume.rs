//! `hetplan resume`.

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
    let (changed, ledger) = options.store()?.change(|stored| {
        (operator::resume(job, &operator_or_someone(), wall_clock(), stored), stored.ledger.clone())
    })?;
    match (job, changed) {
        (None, true) => writeln!(out, "New commitments are allowed again.")?,
        (None, false) => writeln!(out, "New commitments were not paused.")?,
        (Some(job), true) => writeln!(out, "Job {job} may commit again.")?,
        (Some(job), false) => writeln!(out, "Job {job} was not resting.")?,
    }
    if ledger.paused {
        writeln!(out, "New commitments stay paused until `hetplan resume` without a job.")?;
    }
    for rest in ledger.backoffs.iter().filter(|rest| job.is_none() && rest.until.is_none()) {
        writeln!(out, "Job {0} still waits for `hetplan resume {0}`.", rest.job)?;
    }
    Ok(())
}
