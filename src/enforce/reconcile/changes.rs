//! Records the planner's changes to the ledger as events.

use std::collections::BTreeSet;

use super::cost;
use crate::enforce::observed::{Observed, nodes_of_job};
use crate::explain::reason;
use crate::hostlist;
use crate::model::{
    BackfillParams, Change, Commitment, Component, Eviction, Job, JobId, JobState, ReleaseCause, Time,
};
use crate::planner;
use crate::store::{CommitmentRecord, EventKind, JobTimes, StoredState, snapshot_name};

pub fn release(job: JobId, cause: ReleaseCause, params: &BackfillParams, now: Time, state: &mut StoredState) {
    let evictions = state.ledger.evictions.clone();
    if let Some(change) = planner::release(&mut state.ledger, job, cause, params, now) {
        record_change(&change, None, &evictions, now, state);
    }
}

/// `observed` shows where and when Slurm has started a job. `evictions` are the ledger's before the change.
pub fn record_change(
    change: &Change,
    observed: Option<&Observed>,
    evictions: &[Eviction],
    now: Time,
    state: &mut StoredState,
) {
    let decision = |job: &JobId| state.ledger.commitment(*job).map(|commitment| describe(commitment, now));
    let has_run = |it: &Commitment| observed.and_then(|seen| times_of(seen.job(it.job)?)).is_some();
    let kind = match change {
        Change::Committed(job) => decision(job).map(EventKind::Committed),
        Change::Repaired(job, _) => decision(job).map(EventKind::Repaired),
        Change::Started(commitment) => Some(started(commitment, observed, evictions, now, state)),
        // A job that started and failed between two passes was served all the same.
        Change::Released(commitment, ReleaseCause::JobGone) if has_run(commitment) => {
            Some(started(commitment, observed, evictions, now, state))
        }
        Change::Released(commitment, cause) => Some(EventKind::Released {
            job: commitment.job.to_string(),
            cause: reason::release_cause(cause),
            ordinary: commitment.components.len() == 1,
            user: Some(commitment.user.clone()),
            cost: Some(cost::close(commitment, observed, evictions, None, now, state)),
        }),
    };
    // The job may commit again in the same cycle, and must not inherit the failed tries.
    if let Change::Started(ended) | Change::Released(ended, _) = change
        && let Some(set) = state.enforcer.reservations_mut(ended.job)
    {
        set.tries = 0;
    }
    if let Change::Committed(job) | Change::Repaired(job, _) = change
        && let Some(set) = state.enforcer.reservations_mut(*job)
    {
        set.tested = false;
    }
    if let Some(kind) = kind {
        state.record(now, kind);
    }
}

fn started(
    commitment: &Commitment,
    observed: Option<&Observed>,
    evictions: &[Eviction],
    now: Time,
    state: &mut StoredState,
) -> EventKind {
    let job = observed.and_then(|observed| observed.job(commitment.job));
    let mut nodes = BTreeSet::from_iter(commitment.nodes());
    if let Some((observed, job)) = observed.zip(job)
        && job.all_are(JobState::Running)
    {
        nodes =
            nodes_of_job(job).iter().map(|id| observed.cluster.nodes[id as usize].name.as_str()).collect();
    }
    let blocked = commitment.components.iter().flat_map(|it| &it.blocked).map(String::as_str);
    let (used, times) = (nodes.iter().copied().chain(blocked).collect(), job.and_then(times_of));
    let end = times.map_or(now, |times| times.started_at.min(now));
    EventKind::Started {
        job: commitment.job.to_string(),
        nodes: hostlist::fold(nodes),
        waited_s: now - commitment.made_at,
        ordinary: commitment.components.len() == 1,
        user: Some(commitment.user.clone()),
        times,
        cost: Some(cost::close(commitment, observed, evictions, Some(&used), end, state)),
    }
}

/// The times of a job all of whose components have started, whether or not they have ended since.
pub fn times_of(job: &Job) -> Option<JobTimes> {
    let start = |it: &Component| it.run.as_ref().map(|run| run.start).or(it.ran.map(|(start, _)| start));
    let starts: Vec<Time> = job.components.iter().map(start).collect::<Option<_>>()?;
    Some(JobTimes { submitted_at: job.submit_time, started_at: starts.into_iter().max()? })
}

fn describe(commitment: &Commitment, now: Time) -> CommitmentRecord {
    CommitmentRecord {
        job: commitment.job.to_string(),
        user: commitment.user.clone(),
        nodes: hostlist::fold(commitment.nodes()),
        victims: commitment.victims.iter().map(|run| run.job.to_string()).collect(),
        deadline: commitment.deadline,
        snapshot: snapshot_name(now),
        ordinary: commitment.components.len() == 1,
    }
}
