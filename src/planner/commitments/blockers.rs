//! What keeps a job from committing, whichever victims it would have.

use super::update::LedgerUpdate;
use crate::model::{JobId, PendingReason, PreemptionBlocker};
use crate::planner::alternatives::JobAlternative;
use crate::planner::node_classes::jobs_per_core;
use crate::planner::quotas::Quotas;
use crate::planner::request::Alternative;
use crate::planner::state::{ClusterState, Statement};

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
        let rest = self
            .ledger
            .backoffs
            .iter()
            .find(|rest| rest.job == id && rest.until.is_none_or(|until| until > self.now));
        if !in_scope {
            Some(PreemptionBlocker::OutOfScope)
        } else if let Some(doubt) = alts.find_map(|alt| doubt(quotas, alt)) {
            Some(PreemptionBlocker::Unsupported(doubt))
        } else if let Some(rest) = rest {
            Some(PreemptionBlocker::BackingOff(rest.until))
        } else if self.ledger.paused {
            Some(PreemptionBlocker::Paused)
        } else {
            self.is_stale.then_some(PreemptionBlocker::StaleSnapshot)
        }
    }

    /// Whether a job that fits now may commit to the nodes of `statement`.
    pub fn may_fence<'c>(
        &self,
        state: &ClusterState,
        quotas: &mut Quotas<'c>,
        id: JobId,
        job_alts: &[JobAlternative<'_, 'c>],
        statement: &Statement,
    ) -> bool {
        self.blocker(quotas, id, job_alts).is_none()
            && !statement.assignments().any(|assignment| state.fenced.contains(assignment.node))
            && self
                .exceeded_cap(job_alts[0].alts[0].job, id, &[], statement.assignments().count() as u64)
                .is_none()
    }
}

/// Something about the part by which Slurm might not start it on room that looks free.
fn doubt<'c>(quotas: &mut Quotas<'c>, alt: &Alternative<'c>) -> Option<String> {
    let (Alternative { cluster, job, component, .. }, partition) = (alt, alt.partition());
    if job.is_hetjob() && !cluster.settings.backfill.enabled {
        return Some("backfill is off, so Slurm starts no heterogeneous job".to_owned());
    }
    if let Some(PendingReason::Limit(reason)) = &component.blocked_reason {
        return Some(format!("Slurm last held it back for {reason}"));
    }

    let rules = quotas.limits_for(job, component, Some(partition));
    let lists = [&component.unmodelled, &partition.unmodelled, &cluster.settings.unmodelled];
    let mut unmodelled = lists
        .into_iter()
        .chain(alt.reservation().map(|own| &own.unmodelled))
        .flatten()
        .map(String::as_str)
        .chain(rules.iter().flat_map(|rules| rules.unmodelled.iter().copied()))
        .chain(
            (jobs_per_core(partition, component.request.sharing) > 1).then_some("preemption on shared cores"),
        );
    unmodelled.next().map(|name| format!("{name} is not modelled"))
}
