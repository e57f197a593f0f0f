//! The simulated cluster. It runs jobs and records what happens, and leaves every decision to a policy.

mod deadlock;
mod dependencies;
mod event;
mod event_loop;
mod history;
mod jobs;
mod lifecycle;
mod needed;
mod plan;
mod queue;
mod state;
mod usage;
mod waste;
mod whole_nodes;

pub use event::Triggers;
pub use history::{History, JobOutcome, LogEntry, LogKind, SimJobState};
pub use jobs::{ComponentJob, QueuedJob};
pub use plan::{Needed, SimEntry, SimPlan, Wait};
pub use state::{Fidelity, SimCluster};
