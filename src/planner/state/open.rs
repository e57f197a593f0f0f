//! When the rules for sharing a node let a job have what it was assigned there.

use super::cluster_state::ClusterState;
use super::occupancy::NOBODY;
use crate::model::Time;
use crate::planner::request::Alternative;
use crate::planner::resources::NodeAssignment;

impl ClusterState<'_> {
    /// The first such time from `from` on, as the running jobs leave. `Time::MAX` if there is none.
    pub fn open_from(&self, alt: &Alternative, on: &NodeAssignment, from: Time) -> Time {
        let is_open = |&start: &Time| {
            let span = start..start.saturating_add(alt.duration);
            self.occupancy.cpus_open_to(&alt.sharing, on.node, &span, NOBODY) >= on.alloc.cpus
        };
        if is_open(&from) {
            return from;
        }
        let ends = self.running.on(on.node).map(|(record, _)| record.end).filter(|&end| end > from);
        ends.filter(is_open).min().unwrap_or(Time::MAX)
    }
}
