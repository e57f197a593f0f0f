//! The state of the simulated cluster, with its event queue and its log.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::event::{SimEvent, Triggers};
use super::history::{History, LogEntry, LogKind};
use super::jobs::{ActiveJob, QueuedJob};
use super::usage::UsageTotals;
use super::waste::WasteTracker;
use super::whole_nodes::WholeNodes;
use crate::model::{Cluster, IndexVec, JobId, JobIdx, Ledger, NodeId, Seconds, Time};
use crate::simulate::setup::ReplaySetup;
use crate::simulate::workload::WorkloadIdx;

/// The replay gives up on the pending jobs when no job has arrived or finished for this long.
pub const STALL_LIMIT: Seconds = 7 * 86_400;

/// Which of Slurm's overheads a replay models.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fidelity {
    Slurm,
    /// As in the backfill literature: no cleanup, no requeue delay and no priorities.
    Idealized,
}

/// The state of the simulated cluster.
pub struct SimCluster<'a> {
    pub setup: ReplaySetup<'a>,
    /// Between cycles, its jobs are those that are running or cleaning up.
    pub cluster: Cluster,
    pub now: Time,
    /// The pending jobs, sorted by index.
    pub queue: Vec<QueuedJob>,
    pub triggers: Triggers,
    pub history: History,
    pub usage: UsageTotals,
    pub ledger: Ledger,
    /// The CPUs that commitments keep on each node.
    pub fences: Vec<(NodeId, u32)>,
    /// slurmctld's periodic work falls on multiples of its period from this time.
    pub clock_origin: Time,
    pub(super) fidelity: Fidelity,
    /// One for each of `cluster.jobs`.
    pub(super) active: IndexVec<JobIdx, ActiveJob>,
    /// It plans the cycles, where it can.
    pub(super) whole_nodes: Option<WholeNodes>,
    pub(super) waste: WasteTracker,
    pub(super) event_queue: BinaryHeap<Reverse<(Time, SimEvent)>>,
    /// How many of the workload's jobs have arrived.
    pub(super) arrived: usize,
    /// The index of each job of the snapshot.
    pub(super) present: FxHashMap<JobId, WorkloadIdx>,
    /// The number of each job of the trace that has arrived. As in Slurm, each component has one.
    pub(super) numbers: Vec<u32>,
    pub(super) next_number: u32,
    pub(super) has_dependencies: bool,
    pub(super) blocks_no_job: bool,
    pub(super) ranked_at: Time,
    pub(super) stall_deadline: Time,
    /// Jobs were preempted or rolled back after `stall_deadline`, so the replay is in a livelock.
    pub(super) livelocked: bool,
}

impl SimCluster<'_> {
    pub(super) fn is_idealized(&self) -> bool {
        self.fidelity == Fidelity::Idealized
    }

    #[cfg(test)]
    pub fn has_whole_nodes(&self) -> bool {
        self.whole_nodes.is_some()
    }

    pub fn index_of(&self, job: JobId) -> WorkloadIdx {
        let in_trace = || self.numbers.partition_point(|&number| number < job.number);
        self.present
            .get(&job)
            .copied()
            .unwrap_or_else(|| (self.setup.workload.present.len() + in_trace()).into())
    }

    /// The first time from `at` on when slurmctld does work with this period.
    pub fn next_tick(&self, at: Time, period: Seconds) -> Time {
        at + (self.clock_origin - at).rem_euclid(period.max(1))
    }

    /// Wakes the policy for something that happens by time alone, such as a begin time. slurmctld notices
    /// that only at its next periodic pass.
    pub fn wake_at(&mut self, at: Time) {
        let period = if self.is_idealized() { 1 } else { self.cluster.settings.backfill.main_interval };
        self.schedule(self.next_tick(at, period), SimEvent::Wake);
    }

    pub(super) fn schedule(&mut self, at: Time, event: SimEvent) {
        self.event_queue.push(Reverse((at.max(self.now), event)));
    }

    pub(super) fn note_progress(&mut self, at: Time) {
        self.stall_deadline = self.stall_deadline.max(at + STALL_LIMIT);
        self.livelocked = false;
    }

    /// `kind` is only worked out when there is a log.
    pub fn log(&mut self, job: Option<WorkloadIdx>, kind: impl FnOnce(&Cluster) -> LogKind) {
        if let Some(log) = &mut self.history.log {
            log.push(LogEntry { time: self.now, job, kind: kind(&self.cluster) });
        }
    }
}
