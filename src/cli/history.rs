//! `hetplan history`.

use std::io::Write;

use super::output::{Outcome, Output};
use crate::explain::words::count;
use crate::problem::Problem;
use crate::slurm::history::renew;

#[derive(clap::Args)]
pub struct Arguments {
    /// Renew the cache that all users read, unless PrivateData hides jobs
    #[arg(long)]
    shared: bool,

    /// Confirm that slurmdbd.conf has no PrivateData=jobs, which Slurm does not show since 26.05
    #[arg(long, requires = "shared")]
    public_jobs: bool,
}

pub fn run(arguments: Arguments, out: &mut Output) -> Outcome {
    let (path, dump) = renew(arguments.shared, arguments.public_jobs)?;
    let (jobs, days) = (count(dump.jobs(), "job"), count(dump.days() as usize, "day"));
    writeln!(out, "{} has {jobs} of {days}.", path.display())?;
    dump.failure.map_or(Ok(()), |cause| Err(Problem::error(cause).into()))
}
