//! Holds commitments on a stock Slurm.
//!
//! [`step`] is pure: it compares what is seen with what is stored, and says what to store and then
//! do. [`Engine`] runs it against a [`Controller`], and [`Watch`] says when.

mod archive;
mod blows;
mod config;
mod controller;
mod decide;
mod dependents;
mod dry_run;
mod endings;
mod engine;
mod footprint;
mod gates;
pub mod health;
mod hold;
mod lines;
mod live;
pub mod operator;
mod rights;
mod step;
mod sweep;
#[cfg(test)]
mod tests;
mod watch;

pub use archive::archive;
pub use config::{Config, state_folder};
pub use controller::{Command, Controller};
pub use dry_run::DryRun;
pub use engine::{Engine, Journal, Round, Trouble};
pub use footprint::Footprint;
pub use live::Slurm;
pub use step::{Duty, Leftovers};
pub use watch::Watch;
