//! `hetplan run` and the operator's commands beside a real slurmctld, judged by Slurm's own records.

mod commitments;
mod failures;
mod operator;
mod races;
mod stage;
mod victims;
