//! A backfill planner for Slurm's heterogeneous jobs, with sticky preemption.
//!
//! The stable interface is the command line and its JSON, described in hetplan(1). [`run`] offers
//! the same to a program that embeds it.

mod cli;
mod enforce;
mod estimate;
mod explain;
#[cfg(fuzzing)]
pub mod fuzzing;
mod hostlist;
mod input;
mod model;
mod planner;
mod problem;
mod report;
mod setup;
mod simulate;
mod slurm;
mod store;

pub use cli::run;
