//! The cluster, the plan and the ledger as plain data that knows no file format, and Slurm's rules
//! of preemption over them.

mod accounting;
mod cluster;
mod diagnosis;
mod index;
mod job;
mod ledger;
mod node;
mod partition;
mod plan;
mod policy;
pub mod preempt_rules;
mod request;
mod reservation;
mod settings;
mod time;
mod why;

pub use accounting::*;
pub use cluster::*;
pub use diagnosis::*;
pub use index::*;
pub use job::*;
pub use ledger::*;
pub use node::*;
pub use partition::*;
pub use plan::*;
pub use policy::*;
pub use request::*;
pub use reservation::*;
pub use settings::*;
pub use time::*;
pub use why::*;
