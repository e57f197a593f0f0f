//! What an operator's commands do to the stored state.

use super::controller::Sight;
use super::dependents::{self, Index};
use super::{decide, endings};
use crate::model::preempt_rules;
use crate::model::{
    BackfillParams, Backoff, Commitment, Eviction, Job, JobId, PreemptAction, ReleaseCause, Time, who_and_why,
};
use crate::problem::{Problem, Result};
use crate::store::{Ending, Happening, Stored};

/// False when it was paused already.
pub fn pause(by: &str, now: Time, stored: &mut Stored) -> bool {
    let was_paused = std::mem::replace(&mut stored.ledger.paused, true);
    if !was_paused {
        stored.record(now, Happening::Paused { by: by.to_owned() });
    }
    !was_paused
}

/// Ends a job's rest, or without a job the pause. False when there was none.
pub fn resume(job: Option<JobId>, by: &str, now: Time, stored: &mut Stored) -> bool {
    let changed = match job {
        Some(job) => stored.ledger.backoffs.extract_if(.., |rest| rest.job == job).count() > 0,
        None => std::mem::take(&mut stored.ledger.paused),
    };
    if changed {
        stored.record(now, Happening::Resumed { by: by.to_owned(), job: job.map(|job| job.to_string()) });
    }
    changed
}

pub struct Released {
    pub job: JobId,
    pub had_commitment: bool,
    /// The victims that will be evicted all the same.
    pub doomed: Vec<Ending>,
    pub spared: Vec<JobId>,
}

/// Drops the job's commitment, or every one, and keeps those jobs from another until `resume`.
pub fn release(job: Option<JobId>, now: Time, stored: &mut Stored) -> Vec<Released> {
    let is_named = |it: &&Commitment| {
        job.is_none_or(|job| job.names(it.job, it.components.iter().map(|pin| pin.number)))
    };
    let committed: Vec<JobId> = stored.ledger.commitments.iter().filter(is_named).map(|it| it.job).collect();
    let uncommitted = job.filter(|_| committed.is_empty());
    committed.into_iter().chain(uncommitted).map(|job| release_one(job, now, stored)).collect()
}

fn release_one(job: JobId, now: Time, stored: &mut Stored) -> Released {
    let commitment = stored.ledger.commitment(job);
    let (had_commitment, victims) =
        (commitment.is_some(), commitment.map(|it| it.victims.clone()).unwrap_or_default());
    decide::release(job, ReleaseCause::Operator, &BackfillParams::default(), now, stored);
    match stored.ledger.backoffs.iter_mut().find(|rest| rest.job == job) {
        Some(rest) => rest.until = None,
        None => stored.ledger.backoffs.push(Backoff { job, releases: 0, until: None }),
    }
    let in_progress = victims.iter().filter_map(|&run| stored.enforcer.ending(run));
    let (doomed, spared): (Vec<_>, Vec<_>) = in_progress.cloned().partition(|it| it.grace_from.is_some());
    let spared = spared.iter().map(|ending| ending.eviction.run);
    let unclaimed = spared.filter(|&run| endings::claimants(&stored.ledger, run).next().is_none());
    Released { job, had_commitment, doomed, spared: unclaimed.map(|run| run.job).collect() }
}

/// The evictions that `preempt` would make. Any id of a hetjob names all of it, and an array's id
/// all of its running tasks.
pub fn evictions(
    sight: &Sight,
    named: &[JobId],
    by: Option<&str>,
    reason: Option<&str>,
) -> Result<Vec<Eviction>> {
    let (index, mut evictions) = (Index::of(&sight.cluster), Vec::<Eviction>::new());
    for &id in named {
        let jobs: Vec<&Job> = sight.cluster.jobs.iter().filter(|job| job.answers_to(id)).collect();
        let running = jobs.iter().filter(|job| job.run_id().is_some_and(|run| endings::is_running(job, run)));
        let found: Vec<_> = running
            .filter_map(|job| Some((*job, preempt_rules::eviction_of(&sight.cluster, job, sight.now)?)))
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
            if preempt_rules::action(&sight.cluster, job) == PreemptAction::Suspend {
                return Err(refusal(job, "its PreemptMode is SUSPEND"));
            }
            if let Some(risk) = dependents::at_risk(&eviction, &index.on(job)) {
                return Err(refusal(job, &risk));
            }
            if evictions.iter().all(|known| known.run != eviction.run) {
                evictions.push(eviction);
            }
        }
    }
    Ok(evictions)
}

fn refusal(job: &Job, why: &str) -> Problem {
    Problem::error(format!("job {} is no victim: {why}", job.id))
        .hint("nobody was preempted; `scontrol requeue`, `scontrol suspend` and `scancel` act without grace")
}

/// Hands the evictions to the next round. One that is under way already keeps its first message.
pub fn evict(evictions: &[Eviction], stored: &mut Stored) {
    for eviction in evictions {
        let endings = &mut stored.enforcer.endings;
        endings.retain(|known| known.eviction.run != eviction.run || known.signal_tried_at.is_some());
        if endings.iter().all(|known| known.eviction.run != eviction.run) {
            endings.push(Ending { eviction: eviction.clone(), ..Ending::default() });
        }
    }
}
