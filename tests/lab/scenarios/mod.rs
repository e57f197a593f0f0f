//! `hetplan run` and the operator's commands beside a real slurmctld, judged by Slurm's own records.

mod commitments;
mod deployment;
pub mod failures;
mod head_start;
mod operator;
mod ordinary;
mod races;
mod real_preemption;
mod sites;
pub mod support;
mod victims;
