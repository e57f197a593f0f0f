//! The enforcer's access to slurmctld: a trait, and its implementation on Slurm's own commands.

mod argv;
mod cli;
mod execute;
mod identity;
mod interface;
mod needed;
mod preflight;
mod questions;
mod reader;
mod timer;
mod will_run;

pub use cli::CliClient;
pub use identity::own_user;
#[cfg(test)]
pub use interface::Candidates;
pub use interface::{ClusterSnapshot, ExecError, Freshness, Interest, SlurmClient};
pub use timer::Timer;
