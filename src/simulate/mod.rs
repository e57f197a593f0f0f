//! Replays a workload through the planner, against a simulated cluster.
//!
//! A [`trace`] is read into a [`Workload`]. [`Synthesis`] may add hetjobs and preemptible jobs to it, and
//! [`drop_infeasible`] removes the jobs that could never run. [`compare`] then runs each [`Replay`] under
//! its [`SchedulerKind`], and sums it up in [`Measures`].

mod experiment;
mod faults;
mod feasibility;
mod growth;
pub mod machine;
mod measures;
mod policy;
mod rng;
mod setup;
mod sim;
mod synthesis;
#[cfg(test)]
mod tests;
pub mod trace;
mod workload;

pub use experiment::{Experiment, Progress, Replay, ReplayResult, compare};
pub use faults::Faults;
pub use feasibility::drop_infeasible;
pub use measures::{Costs, Durations, Measures, wait_time};
pub use policy::SchedulerKind;
pub use setup::{Conditions, ReplaySetup};
pub use sim::{LogEntry, LogKind};
pub use synthesis::Synthesis;
pub use workload::{TraceComponent, TraceJob, Workload, WorkloadIdx, least_cpus};
