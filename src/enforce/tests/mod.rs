//! Tests of the whole enforcer against a fake slurmctld.

mod harness;
mod rules;
mod schedules;
mod slurmctld;
