//! `hetplan run` and the operator's commands beside a real slurmctld, judged by Slurm's own records.

mod commitments;
pub mod failures;
mod operator;
mod races;
pub mod support;
mod victims;
