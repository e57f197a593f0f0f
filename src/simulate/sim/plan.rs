//! A cycle's plan, with its jobs identified by their place in the workload.
//!
//! The planner's `JobIdx` is valid for one cycle only, because pending jobs are lent to the cluster for it.

use crate::model::{Change, Eviction, JobId, Slot, State, Time, Why};
use crate::simulate::workload::WorkloadIdx;

/// What a policy needs of a `Plan`.
pub struct SimPlan {
    pub entries: Vec<SimEntry>,
    pub changes: Vec<Change>,
    pub evictions: Vec<Eviction>,
}

/// What a policy needs of an `Entry`.
pub struct SimEntry {
    pub job: WorkloadIdx,
    pub id: JobId,
    pub state: State,
    pub slot: Option<Slot>,
    pub why: Why,
}

impl SimEntry {
    pub fn start(&self) -> Option<Time> {
        self.slot.as_ref().map(|slot| slot.start)
    }
}
