//! Plain data that knows no file format: the cluster, the plan and the ledger.

mod accounting;
mod cluster;
mod diagnosis;
mod job;
mod ledger;
mod node;
mod partition;
mod plan;
mod policy;
mod request;
mod reservation;
mod settings;
mod why;

pub use accounting::*;
pub use cluster::*;
pub use diagnosis::*;
pub use job::*;
pub use ledger::*;
pub use node::*;
pub use partition::*;
pub use plan::*;
pub use policy::*;
pub use request::*;
pub use reservation::*;
pub use settings::*;
pub use why::*;

/// A moment, in Unix seconds.
pub type Time = i64;
/// A length of time.
pub type Seconds = i64;

/// Later than any real moment, yet safe to add a few times over. Readers keep times within ±`NEVER`.
pub const NEVER: Time = 1 << 50;
/// The length planned for a job without a time limit, as in Slurm.
pub const UNLIMITED_RUN: Seconds = 365 * 86_400;
