//! What one pass saw and did.

use std::rc::Rc;
use std::time::Duration;

use super::command::Command;
use super::error::LoopError;
use super::observed::Observed;
use crate::model::Time;
use crate::store::Event;

/// What one pass saw and did, as far as it got.
#[derive(Default)]
pub struct Pass {
    pub observed: Option<Rc<Observed>>,
    pub events: Vec<Event>,
    /// What stands in the way of jobs in scope.
    pub notices: Vec<String>,
    /// How victims are preempted on this cluster, and why.
    pub method: Option<String>,
    /// What a dry run would have done, and what Slurm did instead.
    pub dry_run_log: Vec<String>,
    /// The commands that Slurm accepted.
    pub done: Vec<Command>,
    /// Slurm's message for each command that it refused.
    pub refusals: Vec<String>,
    /// Whether it had commands to run. If so, the next pass must check their effect.
    pub acted: bool,
    /// The next end of a victim's grace.
    pub next_due: Option<Time>,
    pub took: Duration,
    pub error: Option<LoopError>,
}

impl Pass {
    pub fn failed(error: impl Into<LoopError>) -> Self {
        Self { error: Some(error.into()), ..Self::default() }
    }
}
