//! Which pending jobs a cycle can leave out without changing the replay.
//!
//! Take a job that asks for more CPUs than are free, preemptible or being cleaned. It can neither start nor
//! preempt now. Nor can it be planned before the time limit of some job that is not preemptible, and the end of
//! that job brings a cycle in any case.

use super::history::SimJobState;
use super::jobs::QueuedJob;
use super::plan::Needed;
use super::state::SimCluster;
use crate::model::{JobState, preempt_rules};
use crate::simulate::faults::Fault;
use crate::simulate::setup::ReplaySetup;

/// Whether a job that has once had an estimate could never turn out to be blocked.
pub fn blocks_no_job(setup: ReplaySetup) -> bool {
    setup.workload.present.is_empty()
        && !setup.cluster.settings.enforces_limits
        && setup.conditions.faults.iter().all(|(_, fault)| matches!(fault, Fault::Cancel(_)))
}

impl SimCluster<'_> {
    /// `needed`, or all entries where fewer might not do.
    pub(super) fn safely(&self, needed: Needed) -> Needed {
        // A job beyond the window asks for a cycle after half of it, so an arrival must bring one sooner.
        let soon = self.now + self.cluster.settings.backfill.window / 2;
        let arrives_soon =
            self.setup.workload.records.get(self.arrived).is_some_and(|next| next.arrival <= soon);
        let is_safe = needed != Needed::Backfill || (self.blocks_no_job && arrives_soon);
        if is_safe && self.setup.conditions.shortcuts { needed } else { Needed::All }
    }

    pub(super) fn test_for(&self, needed: Needed) -> impl Fn(&QueuedJob) -> bool {
        let cleaning =
            self.cluster.jobs.iter().filter(|job| needed != Needed::All && !job.all_are(JobState::Running));
        let cleaning = cleaning.flat_map(|job| &job.components).map(preempt_rules::allocated_cpus_and_gpus);
        let cleaning: i64 = cleaning.map(|(cpus, _)| cpus as i64).sum();
        move |queued| {
            let (free, outcome) = (self.usage.free_cpus(queued.pool), &self.history.outcomes[queued.index]);
            let may_fit_soon = queued.cpus <= free + self.usage.preemptible_cpus(queued.pool) + cleaning;
            let lacks_estimate = outcome.starts == 0 && outcome.estimate.is_none();
            match needed {
                Needed::All => true,
                Needed::Backfill => may_fit_soon || lacks_estimate || outcome.state == SimJobState::Blocked,
                Needed::MainPass if queued.job.is_hetjob() => false,
                Needed::MainPass => queued.cpus <= free || (queued.preempts && may_fit_soon),
                Needed::Commitments => false,
            }
        }
    }
}
