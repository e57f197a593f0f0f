//! The enforcer's access to slurmctld: a trait, and its implementation on Slurm's own commands.

mod argv;
mod cli;
mod execute;
mod interface;
mod preflight;

pub use cli::CliClient;
pub use interface::{ClusterSnapshot, ExecError, Freshness, SlurmClient};
