//! The jobs that have an allocation now, and when each is expected to give it up.

use std::cell::OnceCell;
use std::ops::Range;

use bitvec::vec::BitVec;

use super::occupancy::BookingIdx;
use crate::model::{Component, JobIdx, JobState, NodeId, Seconds, Time};
use crate::planner::resources::{NodeAssignment, ResourceVec};

/// A job that has been completing for longer than this is not expected to finish soon.
const LONGEST_CLEANUP: Seconds = 600;

/// One Slurm job record with an allocation. A hetjob has one for each component.
#[derive(Clone)]
pub struct RunningRecord {
    pub job: JobIdx,
    pub end: Time,
    /// When it would end if hetplan did not preempt it.
    pub(super) own_end: Time,
    /// Whether it is being preempted, by Slurm or under the ledger.
    pub preempted: bool,
    pub(super) preempted_by_slurm: bool,
    /// Its range of `RunningJobs::assignments`.
    pub(super) assignments: Range<usize>,
    pub(super) booking: BookingIdx,
}

/// All running records, to be looked up by job or by node.
#[derive(Clone, Default)]
pub struct RunningJobs {
    /// Sorted by job.
    pub records: Vec<RunningRecord>,
    pub(super) assignments: Vec<NodeAssignment>,
    /// Only preemption needs this, so it is built on first use.
    by_node: OnceCell<Vec<Vec<(u32, ResourceVec)>>>,
}

/// The running jobs that a component may treat as gone: those it may preempt, and those that are completing.
pub struct Preemptees {
    /// Identifies the set in cache keys.
    pub id: u32,
    /// A bit for each `JobIdx`.
    pub jobs: BitVec,
    /// The distinct grace times of the jobs, ascending.
    pub graces: Vec<Seconds>,
    /// Those of `jobs` that end by themselves within this time are waited for.
    pub patience: Seconds,
    /// Further jobs, ascending, each with the time at which its exempt time runs out.
    pub exempt: Vec<(JobIdx, Time)>,
}

impl Preemptees {
    pub fn contains(&self, job: JobIdx) -> bool {
        self.jobs[job.index()]
    }

    /// Whether the job may be preempted at `time`.
    pub fn contains_at(&self, job: JobIdx, time: Time) -> bool {
        self.contains(job) || self.exempt_until(job).is_some_and(|until| until <= time)
    }

    pub fn exempt_until(&self, job: JobIdx) -> Option<Time> {
        self.exempt.binary_search_by_key(&job, |&(job, _)| job).ok().map(|at| self.exempt[at].1)
    }
}

pub fn is_freshly_completing(component: &Component, now: Time) -> bool {
    component.state == JobState::Completing
        && component.run.as_ref().is_none_or(|run| now - run.end < LONGEST_CLEANUP)
}

impl RunningJobs {
    pub(super) fn positions(&self, job: JobIdx) -> Range<usize> {
        let first = self.records.partition_point(|record| record.job < job);
        first..first + self.records[first..].iter().take_while(|record| record.job == job).count()
    }

    pub fn end_of(&self, job: JobIdx) -> Option<Time> {
        self.records[self.positions(job)].iter().map(|record| record.end).max()
    }

    pub fn nodes_of(&self, job: JobIdx) -> impl Iterator<Item = NodeId> {
        let records = self.records[self.positions(job)].iter();
        records.flat_map(|record| self.assignments(record)).map(|each| each.node)
    }

    pub fn assignments(&self, record: &RunningRecord) -> &[NodeAssignment] {
        &self.assignments[record.assignments.clone()]
    }

    /// The records on a node, each with the resources that it uses there.
    pub fn on(&self, node: NodeId) -> impl Iterator<Item = (&RunningRecord, ResourceVec)> {
        let by_node = self.by_node.get_or_init(|| {
            let nodes = self.assignments.iter().map(|each| each.node as usize + 1).max().unwrap_or(0);
            let mut by_node = vec![Vec::new(); nodes];
            for (at, record) in (0..).zip(&self.records) {
                for each in self.assignments(record) {
                    by_node[each.node as usize].push((at, each.alloc.resources));
                }
            }
            by_node
        });
        by_node.get(node as usize).into_iter().flatten().map(|&(at, used)| (&self.records[at as usize], used))
    }
}
