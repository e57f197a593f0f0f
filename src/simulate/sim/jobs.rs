//! What the simulated cluster keeps about a job besides its Slurm record.

use super::usage::UsageTotals;
use crate::model::{Job, PreemptAction, Time};
use crate::simulate::workload::WorkloadIdx;

/// A pending job.
pub struct QueuedJob {
    pub index: WorkloadIdx,
    /// A lower bound on the CPUs that it needs.
    pub cpus: i64,
    /// No cycle has planned it yet.
    pub is_new: bool,
    pub job: Job,
    pub(super) pool: usize,
    pub(super) preempts: bool,
}

impl QueuedJob {
    /// False only when too few CPUs are free or preemptible for it.
    pub fn may_fit(&self, usage: &UsageTotals) -> bool {
        let preemptible = if self.preempts { usage.preemptible_cpus(self.pool) } else { 0 };
        self.cpus <= usage.free_cpus(self.pool) + preemptible
    }
}

/// One component of a pending hetjob as a job of its own, which is how stock Slurm queues it.
#[derive(Clone)]
pub struct ComponentJob {
    pub index: WorkloadIdx,
    pub offset: usize,
    pub job: Job,
}

/// A job that is running or cleaning up.
#[derive(Default)]
pub struct ActiveJob {
    pub index: WorkloadIdx,
    pub signalled: Option<Signalled>,
    pub requeue: bool,
    /// By offset, the partitions of each component that asked for several. A requeue restores them.
    pub requested_partitions: Vec<(usize, Vec<String>)>,
}

/// The preemption of a job that has been signalled.
#[derive(Clone, Copy)]
pub struct Signalled {
    pub grace_end: Time,
    pub action: PreemptAction,
}
