//! Enforces commitments on a stock Slurm, with reservations and signals.
//!
//! The `daemon` decides when to run a `pass`. A pass reads the cluster through a `client`, lets the
//! pure `reconcile` compare what is `observed` with the stored state, stores the new state, and then
//! runs the resulting `command`s. The `operator`'s commands edit the same state.

mod by_slurm;
mod client;
mod command;
mod config;
mod daemon;
mod error;
mod executor;
mod footprint;
mod observed;
pub mod operator;
mod outcome;
mod outlook;
mod pass;
pub mod real_preemption;
mod rebuild;
mod reconcile;
#[cfg(test)]
mod tests;

pub use client::{CliClient, Freshness, SlurmClient, own_user};
pub use command::Command;
pub use config::{Config, require_stickiness, state_directory};
pub use daemon::{Frontend, PollSchedule, Role, Sample, health, serve, sleep_until};
pub use error::LoopError;
pub use outcome::Pass;
pub use outlook::Outlook;
pub use pass::Reconciler;
pub use reconcile::{CleanupScope, Mode};
