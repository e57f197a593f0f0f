//! Removes the reservations and notes that no commitment needs. They are recognised by their names, so this
//! works even when the stored state is lost.

use std::collections::{BTreeMap, BTreeSet};

use super::marks;
use super::reservations::{Phase, is_current};
use crate::enforce::command::{Action, Command, JobRecordId, JobUpdate};
use crate::enforce::footprint::{ReservationName, Role, without_note};
use crate::enforce::observed::Observed;
use crate::model::{Job, JobId, JobState};
use crate::store::StoredState;

/// The jobs whose unneeded reservations and notes are removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CleanupScope {
    All,
    Of(JobId),
    None,
}

impl CleanupScope {
    fn include(self, job: JobId) -> bool {
        self == Self::All || self == Self::Of(job)
    }
}

/// Undoes what is left of a request that Slurm preempt. An allocation that is still queued goes first, because
/// only the marks keep it from the bystanders.
pub fn end_slurms_preemption(observed: &Observed, state: &mut StoredState) -> Option<Action> {
    state.enforcer.marks.retain(|mark| observed.job(mark.job).is_some());
    let ours = observed.footprint.reservations.iter().filter(|(name, _)| name.role == Role::Preemption);
    let names = Vec::from_iter(ours.map(|(name, _)| name.to_string()));
    let mut commands =
        Vec::from_iter(names.iter().map(|name| Command::Withdraw { reservation: name.clone() }));
    commands.extend(marks::undo(observed.cluster.jobs.iter(), state));
    commands.extend(names.into_iter().map(|name| Command::Delete { name }));
    (!commands.is_empty()).then_some(Action::InOrder(commands))
}

/// Leaves every uncommitted job to Slurm: detaches it from our reservations, lifts its head start, and
/// removes our notes from its comment.
pub fn detach_jobs(
    observed: &Observed,
    state: &StoredState,
    scope: CleanupScope,
    kept: &BTreeSet<JobId>,
) -> Vec<Command> {
    let is_left = |job: &&Job| state.ledger.commitment(job.id).is_none() && !kept.contains(&job.id);
    let left = observed.cluster.jobs.iter().filter(is_left);
    left.flat_map(|job| (0..job.components.len()).filter_map(move |at| detach(observed, job, at, scope)))
        .collect()
}

fn detach(observed: &Observed, job: &Job, offset: usize, scope: CleanupScope) -> Option<Command> {
    let component = &job.components[offset];
    // A finished job refuses updates. One that is being requeued will be pending soon.
    if !matches!(component.state, JobState::Pending | JobState::Running | JobState::Suspended) {
        return None;
    }
    let attached = observed.footprint.attached.get(&(job.id, offset)).filter(|name| scope.include(name.job));
    let lasts = |own: &String| {
        observed.cluster.reservations.iter().any(|it| it.name == *own && it.end > observed.now)
    };
    let fields = JobUpdate {
        reservation: attached.map(|_| component.reservation.clone().filter(lasts).unwrap_or_default()),
        admin_comment: without_note(&component.admin_comment).filter(|_| scope.include(job.id)),
        begin: observed.footprint.own_begin(job.id, offset).filter(|_| scope.include(job.id)),
        ..JobUpdate::default()
    };
    (fields != JobUpdate::default()).then(|| Command::Update(JobRecordId::of(job, offset), fields))
}

/// Deletes the reservations of ended commitments, and replaced ones once their successors are ready.
pub fn delete_reservations(
    observed: &Observed,
    state: &StoredState,
    phases: &BTreeMap<JobId, Phase>,
    scope: CleanupScope,
) -> Vec<Command> {
    let is_unneeded = |name: &ReservationName| match state.ledger.commitment(name.job) {
        None => true,
        Some(_) => phases.get(&name.job) == Some(&Phase::Ready) && !is_current(state, name),
    };
    let names = observed.footprint.reservations.iter().map(|(name, _)| name);
    let unneeded =
        names.filter(|name| name.role != Role::Preemption && scope.include(name.job) && is_unneeded(name));
    unneeded.map(|name| Command::Delete { name: name.to_string() }).collect()
}
