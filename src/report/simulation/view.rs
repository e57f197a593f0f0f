//! What all renderings of a simulation share.

use crate::explain::reason::FormatTime;
use crate::simulate::{Experiment, ReplayResult, Workload};

/// The results of a simulation, with what is needed to render them.
pub struct SimulationReport<'a> {
    pub experiment: &'a Experiment,
    pub workload: &'a Workload,
    /// What was assumed, one sentence each.
    pub notes: &'a [String],
    pub clock: FormatTime<'a>,
}

/// `sticky`, or `sticky bf_interval=10` in a sweep.
pub fn title(result: &ReplayResult) -> String {
    result.settings.iter().fold(result.name.to_owned(), |title, setting| format!("{title} {setting}"))
}
