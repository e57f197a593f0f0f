//! One call of the planner, and its plan with the jobs identified by their place in the workload.
//!
//! The planner's `JobIdx` is valid for one cycle only, because pending jobs are lent to the cluster for it.

use crate::model::{
    Change, Cluster, Entry, Eviction, Job, JobId, JobIdx, Ledger, Obstacle, Plan, Policy, Slot, State, Time,
    Why,
};
use crate::planner;
use crate::simulate::workload::WorkloadIdx;

/// Which entries of a plan a policy will look at. A job cannot delay one before it, so the cycle ends with the
/// last of them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Needed {
    All,
    /// Those that start or preempt now, that give a job its first estimate, or that may set the time of the next
    /// cycle.
    Backfill,
    /// Those of commitments, and of the ordinary jobs that start or preempt before one must wait.
    MainPass,
    Commitments,
}

/// The input of one cycle.
pub struct SimCycle<'a> {
    /// Its last jobs are the `pending` ones.
    pub cluster: &'a Cluster,
    pub policy: &'a Policy,
    pub ledger: &'a Ledger,
    pub now: Time,
    pub pending: &'a [PendingJob],
    pub needed: Needed,
}

/// A job or a component that a cycle plans.
#[derive(Clone, Copy)]
pub struct PendingJob {
    pub index: WorkloadIdx,
    pub is_needed: bool,
}

/// What a policy needs of a `Plan`.
#[derive(Default)]
pub struct SimPlan {
    pub entries: Vec<SimEntry>,
    pub changes: Vec<Change>,
    pub evictions: Vec<Eviction>,
    /// `None` if the cycle left the ledger alone.
    pub(super) ledger: Option<Ledger>,
}

/// What a policy needs of an `Entry`.
pub struct SimEntry {
    pub job: WorkloadIdx,
    pub id: JobId,
    pub state: State,
    /// Its placements and victims may be incomplete, unless the job starts or chooses victims in this cycle.
    pub slot: Option<Slot>,
    pub wait: Wait,
}

/// What a policy needs of a `Why`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    /// If it waits, then for nodes.
    Nodes,
    /// It waits for nodes until after `bf_window`.
    BeyondWindow,
    /// For a dependency, a limit, a license or its reservation.
    Other,
}

impl SimEntry {
    pub fn start(&self) -> Option<Time> {
        self.slot.as_ref().map(|slot| slot.start)
    }
}

impl Wait {
    fn of(why: &Why) -> Self {
        use Obstacle::{ArrayThrottle, Dependency, License, Limit, OwnReservation};
        match why {
            Why::BeyondWindow => Self::BeyondWindow,
            Why::Waits {
                obstacle: Dependency(_) | Limit(_) | License(_) | ArrayThrottle(_) | OwnReservation(_),
                ..
            } => Self::Other,
            _ => Self::Nodes,
        }
    }
}

impl SimCycle<'_> {
    /// How many of the cluster's jobs are running or cleaning up.
    pub fn active_jobs(&self) -> usize {
        self.cluster.jobs.len() - self.pending.len()
    }

    /// The job at this position of `pending`.
    pub fn job(&self, position: usize) -> &Job {
        &self.cluster.jobs.raw[self.active_jobs() + position]
    }

    pub fn run(&self) -> SimPlan {
        self.run_until(|position| self.pending[position].is_needed)
    }

    /// Plans down to the last job for whose position in `pending` `is_needed` holds.
    pub fn run_until(&self, is_needed: impl Fn(usize) -> bool) -> SimPlan {
        let Self { cluster, policy, ledger, now, pending, .. } = *self;
        // A hetjob that runs in part has an entry too, which is left out.
        let position = |job: JobIdx| job.index().checked_sub(self.active_jobs());
        let is_needed = |job| position(job).is_some_and(&is_needed);
        let mut budget = planner::budget(&cluster.settings.backfill, || false);
        let (Plan { entries, changes, evictions, .. }, ledger) =
            planner::partial_cycle(cluster, policy, ledger, now, &mut budget, &is_needed);
        let convert = |Entry { job, id, state, slot, why, .. }| {
            Some(SimEntry { job: pending[position(job)?].index, id, state, slot, wait: Wait::of(&why) })
        };
        let entries = entries.into_iter().filter_map(convert).collect();
        SimPlan { entries, changes, evictions, ledger: Some(ledger) }
    }
}
