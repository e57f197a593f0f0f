//! Resolves a stored commitment against the job and the nodes as they are now.

use super::observe::NameIndex;
use crate::model::{
    Commitment, Component, Job, JobIdx, JobState, Obstacle, PendingReason, ReleaseCause, StoredPlacement,
};
use crate::planner::alternatives::AlternativeBuilder;
use crate::planner::request::{Alternative, NodeStates};
use crate::planner::resources::NodeAssignment;
use crate::planner::select::{Offer, suffices};
use crate::planner::state::{Caches, ClusterState};

pub struct ResolvedCommitment<'c> {
    pub at: JobIdx,
    pub job: &'c Job,
    /// For each component.
    pub alts: Vec<Alternative<'c>>,
    pub assignments: Vec<Vec<NodeAssignment>>,
}

impl<'c> ResolvedCommitment<'c> {
    pub fn new(
        state: &ClusterState<'c>,
        caches: &mut Caches<'c>,
        names: &NameIndex,
        commitment: &Commitment,
    ) -> Result<Self, ReleaseCause> {
        let at = names.job(state.cluster, commitment.job).ok_or(ReleaseCause::JobGone)?;
        let job = &state.cluster.jobs[at];
        let has_ended = |state| matches!(state, JobState::Completed | JobState::Failed);
        if job.user != commitment.user || job.components.iter().any(|component| has_ended(component.state)) {
            return Err(ReleaseCause::JobGone);
        }
        let too_late = commitment.deadline.max(state.grid.now);
        let is_held = |component: &Component| {
            matches!(component.blocked_reason, Some(PendingReason::Held(_)))
                || component.eligible_time.is_some_and(|time| time > too_late)
        };
        if job.components.iter().any(|component| component.state == JobState::Pending && is_held(component)) {
            return Err(ReleaseCause::JobHeld);
        }
        let unknown: Vec<String> =
            commitment.nodes().filter(|name| names.node(name).is_none()).map(Into::into).collect();
        if !unknown.is_empty() {
            return Err(ReleaseCause::BeyondRepair(unknown));
        }
        if job.components.len() != commitment.components.len() {
            return Err(ReleaseCause::RequestChanged);
        }
        let mut resolved = Self { at, job, alts: Vec::new(), assignments: Vec::new() };
        for (offset, stored) in commitment.components.iter().enumerate() {
            let alts = AlternativeBuilder::new(state, caches).for_component(job, offset, NodeStates::Any);
            let in_place = |alt: &Alternative| alt.partition().name == stored.partition;
            let mut alts: Vec<_> =
                alts.map_err(ReleaseCause::Infeasible)?.into_iter().rev().filter(in_place).collect();
            let is_running = job.components[offset].state != JobState::Pending;
            // Until its wait for --switches is over, the job is bound by them.
            alts.sort_by_key(|alt| *alt.starts.start() > state.grid.now);
            let not_yet = alts.first().filter(|alt| !is_running && *alt.starts.start() > state.grid.now);
            if let Some(own) = not_yet.and_then(Alternative::reservation) {
                return Err(ReleaseCause::WaitsFor(Obstacle::OwnReservation(own.name.clone())));
            }
            let placed = alts.into_iter().map(|alt| (stored_assignments(state, names, &alt, stored), alt));
            let mut fitting =
                placed.filter(|(assignments, alt)| is_running || holds_request(state, alt, assignments));
            let (assignments, alt) = fitting.next().ok_or(ReleaseCause::RequestChanged)?;
            resolved.alts.push(alt);
            resolved.assignments.push(assignments);
        }
        Ok(resolved)
    }

    /// Each component that has yet to start, by its offset.
    pub fn waiting(&self) -> impl Iterator<Item = usize> + '_ {
        (0..self.alts.len()).filter(|&offset| self.job.components[offset].state != JobState::Running)
    }
}

fn stored_assignments(
    state: &ClusterState,
    names: &NameIndex,
    alt: &Alternative,
    stored: &StoredPlacement,
) -> Vec<NodeAssignment> {
    let mut assignments = Vec::new();
    for (nodes, each) in &stored.shares {
        for node in nodes.iter().filter_map(|name| names.node(name)) {
            let alloc = alt.geometry.node_request.alloc_of(state.classes.of(node), each);
            assignments.push(NodeAssignment { node, alloc });
        }
    }
    assignments.sort_unstable_by_key(|assignment| assignment.node);
    assignments
}

/// What the assigned resources alone offer the alternative.
pub fn offer_within(state: &ClusterState, alt: &Alternative, assignment: &NodeAssignment) -> Option<Offer> {
    alt.eligible.mask[assignment.node as usize]
        .then(|| Offer::of(alt, &state.classes, assignment.node, assignment.alloc.resources, u32::MAX))?
}

pub fn holds_request(state: &ClusterState, alt: &Alternative, assignments: &[NodeAssignment]) -> bool {
    let offers: Vec<_> = assignments.iter().filter_map(|on| offer_within(state, alt, on)).collect();
    suffices(alt, &offers)
}
