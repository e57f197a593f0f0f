//! Tests of the whole enforcer against a fake slurmctld.

mod allocations;
mod by_slurm;
mod cost;
mod harness;
mod instances;
mod ordinary;
mod rules;
mod schedules;
mod slurmctld;
