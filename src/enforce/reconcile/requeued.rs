//! Releases a victim that Slurm holds because it exited on its signal.
//!
//! Such an exit counts as a failed launch against `MaxBatchRequeue`, and as a failure of the job under
//! `--requeue=expedite`. The hold shows only once the job has cleaned up.

use crate::enforce::command::{Command, JobRecordId};
use crate::enforce::observed::{MAX_TRIES, Observed};
use crate::model::{Component, JobState, PendingReason};
use crate::store::StoredState;

pub fn release_held(observed: &Observed, state: &mut StoredState) -> Option<Command> {
    let is_held = |component: &Component| match &component.blocked_reason {
        Some(PendingReason::Held(reason)) => {
            reason == "JobHoldMaxRequeue" || (component.expedited && reason == "JobHeldUser")
        }
        _ => false,
    };
    let mut held = Vec::new();
    state.enforcer.requeued.retain_mut(|(id, tries)| {
        let Some(job) = observed.job(*id) else { return false };
        if job.components.iter().any(|component| component.state == JobState::Completing) {
            return true;
        }
        let before = held.len();
        let offsets = (0..job.components.len())
            .filter(|&offset| *tries <= MAX_TRIES && is_held(&job.components[offset]));
        held.extend(offsets.map(|offset| JobRecordId::of(job, offset)));
        *tries += observed.one_try();
        held.len() > before
    });
    (!held.is_empty()).then_some(Command::Release(held))
}
