//! The effect of one decision, as a value.

use super::occupancy::Holder;
use crate::model::{Eviction, JobIdx, Seconds, Time};
use crate::planner::quotas::Claim;
use crate::planner::request::{Alternative, SharingKey};
use crate::planner::resources::NodeAssignment;

/// Everything that one decision books. Searches return it and only `ClusterState::apply` consumes it,
/// so a search that fails or runs out of budget leaves no trace.
#[must_use]
pub struct JobBooking<'c> {
    pub holder: Holder,
    /// When its nodes are closed to other jobs. This is before `start` if it waits for victims.
    pub held_from: Time,
    pub start: Time,
    pub components: Vec<ComponentAlloc<'c>>,
    pub claims: Vec<Claim>,
    pub victims: Vec<(JobIdx, Eviction)>,
    pub optimal: bool,
}

/// The nodes that one component gets, ascending, and for how long.
pub struct ComponentAlloc<'c> {
    pub sharing: SharingKey<'c>,
    pub duration: Seconds,
    pub assignments: Vec<NodeAssignment>,
}

impl<'c> ComponentAlloc<'c> {
    pub fn all(alts: &[&Alternative<'c>], assignments: Vec<Vec<NodeAssignment>>) -> Vec<Self> {
        let each = alts.iter().zip(assignments);
        each.map(|(alt, assignments)| Self { sharing: alt.sharing, duration: alt.duration, assignments })
            .collect()
    }
}

impl JobBooking<'_> {
    pub fn duration(&self) -> Seconds {
        self.components.iter().map(|component| component.duration).max().unwrap_or(0)
    }

    pub fn assignments(&self) -> impl Iterator<Item = &NodeAssignment> {
        self.components.iter().flat_map(|component| &component.assignments)
    }
}
