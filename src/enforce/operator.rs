//! What an operator's commands do to the stored state.

use super::client::ClusterSnapshot;
use super::observed::{Observed, is_running};
use super::reconcile::dependents::{self, DependentIndex};
use super::reconcile::method::Methods;
use super::reconcile::{changes, preemptions};
use crate::model::preempt_rules;
use crate::model::{
    BackfillParams, Backoff, Commitment, Eviction, Job, JobId, PreemptAction, ReleaseCause, Time, who_and_why,
};
use crate::problem::{Problem, Result};
use crate::store::{EventKind, Preemption, StoredState};

/// Stops new commitments. Returns false when they were paused already.
pub fn pause(by: &str, now: Time, state: &mut StoredState) -> bool {
    let was_paused = std::mem::replace(&mut state.ledger.paused, true);
    if !was_paused {
        state.record(now, EventKind::Paused { by: by.to_owned() });
    }
    !was_paused
}

/// Ends a job's back-off or, without a job, the pause. Returns false when there was none.
pub fn resume(job: Option<JobId>, by: &str, now: Time, state: &mut StoredState) -> bool {
    let changed = match job {
        Some(job) => state.ledger.backoffs.extract_if(.., |backoff| backoff.job == job).count() > 0,
        None => std::mem::take(&mut state.ledger.paused),
    };
    if changed {
        state.record(now, EventKind::Resumed { by: by.to_owned(), job: job.map(|job| job.to_string()) });
    }
    changed
}

/// What `release` did to one job.
pub struct ReleaseOutcome {
    pub job: JobId,
    pub had_commitment: bool,
    /// The victims that have been signalled, and so are preempted all the same.
    pub signalled: Vec<Preemption>,
    /// The jobs that are no longer victims.
    pub called_off: Vec<JobId>,
}

/// Drops the job's commitment, or every one, and keeps those jobs from another until `resume`.
pub fn release(job: Option<JobId>, now: Time, state: &mut StoredState) -> Vec<ReleaseOutcome> {
    let is_named = |it: &&Commitment| {
        job.is_none_or(|job| job.names(it.job, it.components.iter().map(|placement| placement.number)))
    };
    let committed: Vec<JobId> = state.ledger.commitments.iter().filter(is_named).map(|it| it.job).collect();
    let uncommitted = job.filter(|_| committed.is_empty());
    committed.into_iter().chain(uncommitted).map(|job| release_one(job, now, state)).collect()
}

fn release_one(job: JobId, now: Time, state: &mut StoredState) -> ReleaseOutcome {
    let commitment = state.ledger.commitment(job);
    let (had_commitment, victims) =
        (commitment.is_some(), commitment.map(|it| it.victims.clone()).unwrap_or_default());
    changes::release(job, ReleaseCause::Operator, &BackfillParams::default(), now, state);
    match state.ledger.backoffs.iter_mut().find(|backoff| backoff.job == job) {
        Some(backoff) => backoff.until = None,
        None => state.ledger.backoffs.push(Backoff { job, ..Backoff::default() }),
    }
    let in_progress = victims.iter().filter_map(|&run| state.enforcer.preemption(run));
    let (signalled, called_off): (Vec<_>, Vec<_>) =
        in_progress.cloned().partition(|it| it.grace_from.is_some());
    let called_off = called_off.iter().map(|preemption| preemption.eviction.run);
    let unneeded = called_off.filter(|&run| preemptions::preemptors(&state.ledger, run).next().is_none());
    ReleaseOutcome { job, had_commitment, signalled, called_off: unneeded.map(|run| run.job).collect() }
}

/// The evictions that `preempt` would make. Any id of a hetjob names all of it, and an array's id
/// all of its running tasks. Also returns why one of them needs our own signals, if any does.
pub fn evictions(
    snapshot: &mut ClusterSnapshot,
    named: &[JobId],
    by: Option<&str>,
    reason: Option<&str>,
) -> Result<(Vec<Eviction>, Option<String>)> {
    let snapshot = Observed::new(snapshot, None);
    let (methods, mut why_signals) = (Methods::of(&snapshot), None);
    let (index, mut evictions) = (DependentIndex::of(&snapshot.cluster), Vec::<Eviction>::new());
    for &id in named {
        let jobs: Vec<&Job> = snapshot.cluster.jobs.iter().filter(|job| job.answers_to(id)).collect();
        let running = jobs.iter().filter(|job| job.run_id().is_some_and(|run| is_running(job, run)));
        let found: Vec<_> = running
            .filter_map(|job| Some((*job, preempt_rules::eviction_of(&snapshot.cluster, job, snapshot.now)?)))
            .collect();
        if found.is_empty() {
            let cause = if jobs.is_empty() { "is unknown to the controller" } else { "is not running" };
            return Err(Problem::error(format!("job {id} {cause}"))
                .hint("nobody was preempted; `squeue` lists the jobs"));
        }
        for (job, eviction) in found {
            let eviction = Eviction {
                for_job: None,
                asked_by: by.unwrap_or_default().to_owned(),
                message: who_and_why(by, reason),
                ..eviction
            };
            if preempt_rules::action(&snapshot.cluster, job) == PreemptAction::Suspend {
                return Err(refusal(job, "its PreemptMode is SUSPEND"));
            }
            if let Some(why) = methods.why_signals(job) {
                if let Some(risk) = dependents::at_risk(&eviction, &index.on(job)) {
                    return Err(refusal(job, &risk));
                }
                why_signals.get_or_insert(why);
            }
            if evictions.iter().all(|known| known.run != eviction.run) {
                evictions.push(eviction);
            }
        }
    }
    Ok((evictions, why_signals))
}

fn refusal(job: &Job, why: &str) -> Problem {
    Problem::error(format!("job {} cannot be preempted: {why}", job.id))
        .hint("nobody was preempted; `scontrol requeue`, `scontrol suspend` and `scancel` act without grace")
}

/// Stores the evictions for the next pass to carry out. One that has begun keeps its first message.
pub fn evict(evictions: &[Eviction], state: &mut StoredState) {
    for eviction in evictions {
        let preemptions = &mut state.enforcer.preemptions;
        preemptions.retain(|known| known.eviction.run != eviction.run || known.signal_tried_at.is_some());
        if preemptions.iter().all(|known| known.eviction.run != eviction.run) {
            preemptions.push(Preemption::new(eviction));
        }
    }
}
