//! Explains a plan: why a job waits, what would help it, and what a change would do.

pub mod advice;
pub mod cycle_input;
pub mod edit;
pub mod job;
pub mod left_to_slurm;
pub mod planned_preemptions;
pub mod reason;
mod trials;
pub mod what_if;
pub mod words;
