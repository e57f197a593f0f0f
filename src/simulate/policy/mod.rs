//! The scheduling policies. Each one calls `planner::cycle` with its own settings and at its own times.

mod classic;
mod pool;
mod scheduler;
mod scoped;
mod slurmctld;
mod sticky;
mod stock;

use super::setup::ReplaySetup;
use super::sim::{History, SimCluster};
use crate::model::Scope;
use scheduler::play;

/// The policies that `--policy` names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum SchedulerKind {
    Stock,
    Sticky,
    Easy,
    Conservative,
}

impl SchedulerKind {
    /// Runs one replay. `watch` sees the cluster after each batch of events and the decisions that follow.
    pub fn replay(self, setup: ReplaySetup, watch: &mut dyn FnMut(&SimCluster)) -> History {
        match self {
            Self::Stock => play(stock::begin(setup), watch),
            Self::Sticky if setup.conditions.policy.scope == Scope::EveryJob => {
                play(sticky::begin(setup), watch)
            }
            Self::Sticky => play(scoped::begin(setup), watch),
            Self::Easy => play(classic::begin(setup, Some(1)), watch),
            Self::Conservative => play(classic::begin(setup, None), watch),
        }
    }
}
