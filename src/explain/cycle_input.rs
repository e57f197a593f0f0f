//! The inputs of a planning cycle, bundled so that an explanation can plan again with changes.

use crate::model::{Cluster, JobId, Ledger, Policy, Time};
use crate::planner::PausedCycle;

/// What a cycle starts from.
#[derive(Clone, Copy)]
pub struct CycleInput<'a> {
    pub cluster: &'a Cluster,
    pub policy: &'a Policy,
    pub ledger: &'a Ledger,
    pub now: Time,
}

impl<'a> CycleInput<'a> {
    pub fn plan_down_to(&self, job: JobId) -> PausedCycle<'a, 'a> {
        PausedCycle::before(job, self.cluster, self.policy, self.ledger, self.now)
    }
}
