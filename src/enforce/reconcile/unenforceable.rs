//! Recognises a commitment that the planner would keep, but that Slurm does not let succeed.

use std::collections::BTreeSet;

use super::preemptions::cannot_be_signalled;
use crate::enforce::observed::{MAX_TRIES, Observed};
use crate::model::{BackfillParams, Commitment, JobState, RunId, Seconds, Time};
use crate::store::StoredState;

/// The time in which Slurm surely runs three whole backfill cycles.
pub fn three_cycles(backfill: &BackfillParams) -> Seconds {
    (3 * (backfill.interval + backfill.max_time)).max(30)
}

pub fn record_cycle(observed: &Observed, state: &mut StoredState) {
    let cycles = &mut state.enforcer.backfill_cycles;
    cycles.extend(observed.last_backfill.filter(|last| cycles.last() != Some(last)));
    cycles.drain(..cycles.len().saturating_sub(3));
}

/// Says why the commitment must be released, or `None` if it can go on.
pub fn why_unenforceable(
    observed: &Observed,
    state: &StoredState,
    commitment: &Commitment,
) -> Option<String> {
    if let Some(set) = state.enforcer.reservations(commitment.job).filter(|set| set.tries > MAX_TRIES) {
        let why = set.refusal.as_deref().unwrap_or("Slurm does not keep what it accepts");
        return Some(format!("its reservations could not be set up: {why}"));
    }
    let is_out_of_reach = |&&run: &&RunId| state.enforcer.preemption(run).is_some_and(cannot_be_signalled);
    match commitment.victims.iter().find(is_out_of_reach) {
        Some(run) => Some(format!("job {} could not be signalled, or its dependents not deferred", run.job)),
        None => ignored_by_slurm(observed, state, commitment),
    }
}

fn ignored_by_slurm(observed: &Observed, state: &StoredState, commitment: &Commitment) -> Option<String> {
    let job = observed.job(commitment.job)?;
    let pins = observed.footprint.reservations.iter().filter(|(name, _)| name.job == commitment.job);
    let begun = pins.map(|(_, pin)| pin.start).filter(|&start| start <= observed.now);
    let since =
        begun.chain(job.begin_time()).fold(commitment.clear_since?.max(observed.steady_since?), Time::max);
    let waiting = job.components.iter().filter(|component| component.state == JobState::Pending);
    let reasons = BTreeSet::from_iter(waiting.map(|component| component.reason.as_str()));
    let backfill = &observed.cluster.settings.backfill;
    // Slurm runs no cycle during `CompleteWait`, nor a further one while nothing changes.
    let patience = match state.enforcer.backfill_cycles.iter().filter(|&&time| time > since).count() {
        _ if observed.last_backfill.is_none() => three_cycles(backfill),
        0 => backfill.sticky_timeout.max(2 * three_cycles(backfill)),
        1 | 2 => 2 * three_cycles(backfill),
        _ => three_cycles(backfill),
    };
    (observed.now - since > patience).then(|| {
        let reasons = Vec::from_iter(reasons).join(", ");
        format!("its nodes were clear for three backfill cycles; Slurm's reason is {reasons}")
    })
}
