//! The cluster as one pass sees it, with the enforcer's own reservations set apart.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::client::{ClusterSnapshot, own_user};
use super::footprint::Footprint;
use crate::model::{
    Cluster, Component, Job, JobId, JobIdx, JobState, NodeId, NodeSet, RunId, Time, nodes_of,
};
use crate::slurm::Zone;

/// How many passes in a row may repeat a command that has no effect.
pub const MAX_TRIES: u32 = 3;

/// A snapshot, ready to be compared with the stored state.
pub struct Observed {
    /// The cluster as it would be without our reservations.
    pub cluster: Cluster,
    pub footprint: Footprint,
    pub now: Time,
    /// When the reading ended.
    pub read_by: Time,
    /// When the last backfill cycle ran. It is asked for only while a committed job could start.
    pub last_backfill: Option<Time>,
    pub zone: Zone,
    /// The user as whom we speak to Slurm.
    pub user: String,
    /// Since when every pass has succeeded. It is `None` in the first pass after a start or an outage.
    pub steady_since: Option<Time>,
    positions: BTreeMap<JobId, JobIdx>,
}

impl Observed {
    /// Takes the cluster out of `snapshot`.
    pub fn new(snapshot: &mut ClusterSnapshot, steady_since: Option<Time>) -> Self {
        let mut cluster = std::mem::take(&mut snapshot.cluster);
        let footprint = Footprint::take_from(&mut cluster, snapshot.now);
        Self { steady_since, ..Self::of(cluster, footprint, snapshot.now, snapshot.zone, own_user()) }
    }

    /// `footprint` has been taken out of `cluster` already.
    pub fn of(cluster: Cluster, footprint: Footprint, now: Time, zone: Zone, user: &str) -> Self {
        let positions = cluster.jobs.iter_enumerated().map(|(position, job)| (job.id, position)).collect();
        Self {
            cluster,
            footprint,
            now,
            read_by: now,
            last_backfill: None,
            zone,
            user: user.to_owned(),
            steady_since: None,
            positions,
        }
    }

    pub fn job(&self, id: JobId) -> Option<&Job> {
        self.positions.get(&id).map(|&position| &self.cluster.jobs[position])
    }

    /// The job, also if it is a task that still shares the record of its array. An update by its id splits it off.
    pub fn job_or_task(&self, id: JobId) -> Option<Cow<'_, Job>> {
        self.job(id).map(Cow::Borrowed).or_else(|| {
            let array = self.job(id.number.into())?;
            array
                .pending_tasks
                .as_ref()?
                .contains(id.task?)
                .then(|| Cow::Owned(Job { id, pending_tasks: None, ..array.clone() }))
        })
    }

    pub fn running(&self, run: RunId) -> Option<&Job> {
        self.job(run.job).filter(|job| is_running(job, run))
    }

    /// What this pass adds to a count of tries. The first after an outage adds nothing, because the command
    /// was not at fault.
    pub fn one_try(&self) -> u32 {
        self.steady_since.is_some().into()
    }
}

/// Whether this very run of the job is still running or suspended.
pub fn is_running(job: &Job, run: RunId) -> bool {
    let runs = |state| matches!(state, JobState::Running | JobState::Suspended);
    job.run_id() == Some(run) && job.components.iter().any(|component| runs(component.state))
}

pub fn nodes_held(component: &Component) -> NodeSet {
    component.run.as_ref().map(|run| nodes_of(&run.allocation)).unwrap_or_default()
}

pub fn nodes_of_job(job: &Job) -> NodeSet {
    job.components.iter().fold(NodeSet::new(), |all, component| all | nodes_held(component))
}

/// Slurm gives no allocation, and so preempts nobody, on a node that is out of service or completing.
pub fn can_allocate(observed: &Observed, node: NodeId) -> bool {
    let state = observed.cluster.nodes[node as usize].state;
    state.outage.is_none() && !state.completing
}
