//! What keeps a job from committing, whichever victims it would have.

use super::update::LedgerUpdate;
use crate::model::{JobId, PendingReason, PreemptionBlocker};
use crate::planner::alternatives::JobAlternative;
use crate::planner::node_classes::jobs_per_core;
use crate::planner::quotas::Quotas;
use crate::planner::request::Alternative;
use crate::planner::state::{ClusterState, JobBooking};

impl LedgerUpdate<'_> {
    pub fn blocker<'c>(
        &self,
        quotas: &mut Quotas<'c>,
        id: JobId,
        job_alts: &[JobAlternative<'_, 'c>],
    ) -> Option<PreemptionBlocker> {
        let job = job_alts[0].alts[0].job;
        let mut alts = job_alts.iter().flat_map(|job_alt| &job_alt.alts);
        let in_scope = self.policy.scope.includes(job, alts.clone().map(|alt| &alt.partition().name));
        let mut backoffs = self.ledger.backoffs.iter().filter(|backoff| backoff.job == id);
        let backoff = backoffs.find(|backoff| backoff.until.is_none_or(|until| until > self.now));
        if !in_scope {
            Some(PreemptionBlocker::OutOfScope)
        } else if let Some(unsupported_feature) = alts.find_map(|alt| unsupported_feature(quotas, alt)) {
            Some(PreemptionBlocker::Unsupported(unsupported_feature))
        } else if let Some(backoff) = backoff {
            Some(PreemptionBlocker::BackingOff(backoff.until))
        } else if self.ledger.paused {
            Some(PreemptionBlocker::Paused)
        } else {
            self.is_stale.then_some(PreemptionBlocker::StaleSnapshot)
        }
    }

    /// Whether a job that fits now may commit to the nodes of `booking`.
    pub fn may_fence<'c>(
        &self,
        state: &ClusterState,
        quotas: &mut Quotas<'c>,
        id: JobId,
        job_alts: &[JobAlternative<'_, 'c>],
        job_booking: &JobBooking,
    ) -> bool {
        let (job, nodes) = (job_alts[0].alts[0].job, job_booking.assignments().count() as u64);
        self.blocker(quotas, id, job_alts).is_none()
            && !job_booking.assignments().any(|on| state.fenced.contains(on.node))
            && self.exceeded_cap(job, id, &[], nodes).is_none()
    }
}

/// An unmodelled feature because of which Slurm might not start the job on resources that look free.
fn unsupported_feature<'c>(quotas: &mut Quotas<'c>, alt: &Alternative<'c>) -> Option<String> {
    let (Alternative { cluster, job, component, .. }, partition) = (alt, alt.partition());
    if job.is_hetjob() && !cluster.settings.backfill.enabled {
        return Some("backfill is off, so Slurm starts no heterogeneous job".to_owned());
    }
    if let Some(PendingReason::Limit(reason)) = &component.blocked_reason {
        return Some(format!("Slurm last held it back for {reason}"));
    }

    let limits = quotas.limits_for((job, component, Some(partition)));
    let lists = [&component.unmodelled, &partition.unmodelled, &cluster.settings.unmodelled];
    let in_lists = lists.into_iter().chain(alt.reservation().map(|own| &own.unmodelled)).flatten().next();
    let in_limits = || limits?.unmodelled.first().copied();
    let shares_cores = jobs_per_core(partition, component.request.sharing) > 1;
    let name = in_lists.map(String::as_str).or_else(in_limits);
    name.or(shares_cores.then_some("preemption for a job that shares cores (OverSubscribe)"))
        .map(|name| format!("{name} is not modelled"))
}
