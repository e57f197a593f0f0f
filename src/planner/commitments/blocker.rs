//! What keeps a job from committing, whichever victims it would have.

use super::Books;
use crate::model::{Job, JobId, PendingReason, PreemptionBlocker};
use crate::planner::board::{Board, Statement};
use crate::planner::demand::Part;
use crate::planner::inventory::jobs_per_core;
use crate::planner::options::JobOption;

impl Books<'_> {
    pub fn blocker<'c>(
        &self,
        board: &mut Board<'c>,
        job: &'c Job,
        id: JobId,
        options: &[JobOption<'_, 'c>],
    ) -> Option<PreemptionBlocker> {
        let mut parts = options.iter().flat_map(|option| &option.parts);
        let in_scope = self.policy.scope.includes(job, parts.clone().map(|part| &part.partition().name));
        let rest = self
            .ledger
            .backoffs
            .iter()
            .find(|rest| rest.job == id && rest.until.is_none_or(|until| until > self.now));
        if !in_scope {
            Some(PreemptionBlocker::OutOfScope)
        } else if let Some(doubt) = parts.find_map(|part| doubt(board, job, part)) {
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
        board: &mut Board<'c>,
        job: &'c Job,
        id: JobId,
        options: &[JobOption<'_, 'c>],
        statement: &Statement,
    ) -> bool {
        self.blocker(board, job, id, options).is_none()
            && !statement.seats().any(|seat| board.fenced.contains(seat.node))
            && self.exceeded_cap(job, id, &[], statement.seats().count() as u64).is_none()
    }
}

/// Something about the part by which Slurm might not start it on room that looks free.
fn doubt<'c>(board: &mut Board<'c>, job: &'c Job, part: &Part<'c>) -> Option<String> {
    let (cluster, component, partition) = (board.cluster, part.component, part.partition());
    if job.is_hetjob() && !cluster.settings.backfill.enabled {
        return Some("backfill is off, so Slurm starts no heterogeneous job".to_owned());
    }
    if let Some(PendingReason::Limit(reason)) = &component.blocked_reason {
        return Some(format!("Slurm last held it back for {reason}"));
    }
    let reservation = part.guest.reservation.map(|own| &cluster.reservations[own]);
    let rules = board.pools.rules_for(job, component, Some(partition));
    let lists = [&component.unmodelled, &partition.unmodelled, &cluster.settings.unmodelled];
    let mut unmodelled = lists
        .into_iter()
        .chain(reservation.map(|own| &own.unmodelled))
        .flatten()
        .map(String::as_str)
        .chain(rules.iter().flat_map(|rules| rules.unmodelled.iter().copied()))
        .chain(
            (jobs_per_core(partition, component.request.sharing) > 1).then_some("preemption on shared cores"),
        );
    unmodelled.next().map(|name| format!("{name} is not modelled"))
}
