//! A cycle that is stopped at one job's turn, so that many versions of the job are tried for the price of one plan.

use super::budget::Budget;
use super::cycle::{Cycle, Readiness, readiness};
use super::order;
use crate::model::{Cluster, Diagnosis, Entry, Job, JobId, JobIdx, Ledger, Plan, Policy, Time};

/// The queue, planned down to one job without regard to the budget and the `bf_max_job_*` limits.
pub struct PausedCycle<'a, 'c> {
    cluster: &'c Cluster,
    ledger: &'a Ledger,
    cycle: Cycle<'a, 'c>,
    /// The job's record. `None` if the job has its entry already, from a commitment or a circle of dependencies.
    next: Option<(JobIdx, Readiness)>,
}

impl<'a, 'c> PausedCycle<'a, 'c> {
    pub fn before(
        job: JobId,
        cluster: &'c Cluster,
        policy: &'a Policy,
        ledger: &'a Ledger,
        now: Time,
    ) -> Self {
        let mut cycle = Cycle::begin(cluster, policy, ledger, now, Budget::unlimited());
        cycle.focus_on(job);
        let next = cycle.plan_queue(&|_| true);
        Self { cluster, ledger, cycle, next }
    }

    /// Decides the job. If it is pending, its entry is the last of the plan.
    pub fn diagnose(&self) -> (Plan, Diagnosis) {
        let mut cycle = self.cycle.fork();
        cycle.plan.entries.clone_from(&self.cycle.plan.entries);
        if let Some((at, ready)) = self.next.clone() {
            cycle.plan_job_or_array((at, &self.cluster.jobs[at]), ready);
        }
        let diagnosis = cycle.diagnosis.take().unwrap_or_default();
        (cycle.end(self.ledger).0, diagnosis)
    }

    /// The entry that the job would get as `edited`. `None` if the edit bears on what is planned before the job,
    /// so that only a new cycle can tell.
    pub fn entry_as(&self, edited: &Job) -> Option<Entry> {
        let at = self.next.as_ref()?.0;
        let job = &self.cluster.jobs[at];
        let mut pairs = job.components.iter().zip(&edited.components);
        let keeps_turn = order::keeps_place(self.cluster, job, edited)
            && pairs.all(|(old, new)| old.dependency == new.dependency)
            && self.ledger.commitments.iter().all(|commitment| commitment.job.number != job.id.number);
        let mut cycle: Cycle = keeps_turn.then(|| self.cycle.fork())?;
        let ready = readiness(cycle.eligibility(edited)).ok()?;
        cycle.plan_job_or_array((at, edited), ready);
        cycle.plan.entries.pop()
    }
}
