//! Brings the ledger up to date with what the snapshot shows, before anything is decided.

use rustc_hash::FxHashMap;

use super::update::LedgerUpdate;
use crate::model::{
    Cluster, Job, JobId, JobIdx, JobState, Ledger, NodeId, NodeSet, RunId, Stage, preempt_rules,
};

/// Finds the jobs and nodes that the ledger names. It is left empty when the ledger names none.
#[derive(Default)]
pub struct NameIndex<'c> {
    jobs: FxHashMap<JobId, JobIdx>,
    nodes: FxHashMap<&'c str, NodeId>,
}

impl<'c> NameIndex<'c> {
    pub fn new(cluster: &'c Cluster, ledger: &Ledger) -> Self {
        let Ledger { commitments, evictions, backoffs, stuck_nodes, .. } = ledger;
        let is_open = evictions.iter().any(|eviction| eviction.stage != Stage::Gone);
        if commitments.is_empty() && !is_open && backoffs.is_empty() && stuck_nodes.is_empty() {
            return Self::default();
        }
        Self {
            jobs: cluster.jobs.iter_enumerated().map(|(at, job)| (job.id, at)).collect(),
            nodes: (0..).zip(&cluster.nodes).map(|(at, node)| (node.name.as_str(), at)).collect(),
        }
    }

    pub fn node(&self, name: &str) -> Option<NodeId> {
        self.nodes.get(name).copied()
    }

    /// The job's own record, or that of the array in which it is still pending.
    pub fn job(&self, cluster: &Cluster, id: JobId) -> Option<JobIdx> {
        let in_array = || {
            let at = *self.jobs.get(&id.number.into())?;
            cluster.jobs[at].pending_tasks.as_ref()?.contains(id.task?).then_some(at)
        };
        self.jobs.get(&id).copied().or_else(in_array)
    }

    /// The job whose run this is, while the run holds anything.
    pub fn run(&self, cluster: &Cluster, run: RunId) -> Option<JobIdx> {
        self.jobs.get(&run.job).copied().filter(|&at| is_run(&cluster.jobs[at], run))
    }
}

/// A requeued job shows its next run's count, and no start, while the last one still cleans up.
fn is_run(job: &Job, run: RunId) -> bool {
    let cleans_up = || {
        let mut holding = job.components.iter().filter(|component| component.run.is_some());
        holding.all(|each| {
            each.state == JobState::Completing && (run.restarts..=run.restarts + 1).contains(&each.restarts)
        })
    };
    job.run_id().is_some_and(|present| present == run || cleans_up())
}

impl LedgerUpdate<'_> {
    /// Returns the nodes that are still stuck.
    pub fn observe(&mut self, cluster: &Cluster, names: &NameIndex) -> NodeSet {
        let ledger = &mut self.ledger;
        if !self.is_stale {
            for eviction in ledger.evictions.iter_mut().filter(|eviction| eviction.stage != Stage::Gone) {
                let Some(victim) = names.run(cluster, eviction.run).map(|at| &cluster.jobs[at]) else {
                    eviction.stage = Stage::Gone;
                    continue;
                };
                if let (None, Some(time)) = (eviction.signalled_at, preempt_rules::preempt_time(victim)) {
                    (eviction.signalled_at, eviction.preempted_by_slurm) = (Some(time), true);
                }
                if eviction.signalled_at.is_none()
                    && eviction.for_job.is_some()
                    && let Some(terms) = preempt_rules::eviction_of(cluster, victim, self.now)
                {
                    (eviction.grace, eviction.action) = (terms.grace, terms.action);
                }
                let by_signal = if eviction.signalled_at.is_some() { Stage::InGrace } else { Stage::Chosen };
                eviction.stage = preempt_rules::stage(victim).max(by_signal);
            }
            let is_waiting = |id| names.job(cluster, id).is_some_and(|at| may_yet_start(&cluster.jobs[at]));
            ledger.backoffs.retain(|backoff| is_waiting(backoff.job));
            ledger.stuck_nodes.retain(|stuck| {
                let Some(node) = names.node(&stuck.node) else { return false };
                let holder = stuck.run.and_then(|run| names.run(cluster, run));
                cluster.nodes[node as usize].state.completing
                    || holder.is_some_and(|at| holds(&cluster.jobs[at], node))
            });
        }
        ledger.stuck_nodes.iter().filter_map(|stuck| names.node(&stuck.node)).collect()
    }
}

/// A hetjob that Slurm has rolled back shows as completing before it is pending again.
fn may_yet_start(job: &Job) -> bool {
    job.is_pending() || job.all_are(JobState::Completing)
}

pub fn holds(job: &Job, node: NodeId) -> bool {
    let runs = job.components.iter().filter_map(|component| component.run.as_ref());
    runs.flat_map(|run| &run.allocation).any(|share| share.nodes.contains(node))
}
