//! Records the planner's changes to the ledger as events.

use crate::enforce::observed::nodes_of_job;
use crate::explain::reason;
use crate::hostlist;
use crate::model::{BackfillParams, Change, Cluster, Commitment, JobId, ReleaseCause, Time};
use crate::planner;
use crate::store::{CommitmentRecord, EventKind, StoredState, snapshot_name};

pub fn release(job: JobId, cause: ReleaseCause, params: &BackfillParams, now: Time, state: &mut StoredState) {
    if let Some(change) = planner::release(&mut state.ledger, job, cause, params, now) {
        record_change(&change, None, now, state);
    }
}

/// `cluster` shows the nodes on which Slurm has started a job.
pub fn record_change(change: &Change, cluster: Option<&Cluster>, now: Time, state: &mut StoredState) {
    let nodes_used = |id: JobId| {
        let nodes = nodes_of_job(cluster?.jobs.iter().find(|job| job.id == id)?);
        (!nodes.is_empty()).then_some(hostlist::fold(cluster?.node_names(&nodes)))
    };
    let decision = |job: &JobId| state.ledger.commitment(*job).map(|commitment| describe(commitment, now));
    let kind = match change {
        Change::Committed(job) => decision(job).map(EventKind::Committed),
        Change::Repaired(job, _) => decision(job).map(EventKind::Repaired),
        Change::Started(commitment) => Some(EventKind::Started {
            job: commitment.job.to_string(),
            nodes: nodes_used(commitment.job).unwrap_or_else(|| hostlist::fold(commitment.nodes())),
            waited_s: now - commitment.made_at,
            ordinary: commitment.components.len() == 1,
        }),
        Change::Released(commitment, cause) => Some(EventKind::Released {
            job: commitment.job.to_string(),
            cause: reason::release_cause(cause),
            ordinary: commitment.components.len() == 1,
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
