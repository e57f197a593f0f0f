//! Checks again all that let a job commit, apart from its nodes.

use super::resolved::ResolvedCommitment;
use super::revalidation::Revalidation;
use crate::model::{Commitment, JobState, Obstacle, PreemptionBlocker, ReleaseCause, Time, Why};
use crate::planner::alternatives::{JobAlternative, blocked_reason};
use crate::planner::dependencies::{Dependencies, Eligibility};
use crate::planner::quotas::Claim;

impl<'c> Revalidation<'_, '_, 'c> {
    /// Once Slurm has started a component, the job's own use would count against it.
    fn may_recheck(&self, resolved: &ResolvedCommitment) -> bool {
        !self.update.is_stale && resolved.job.all_are(JobState::Pending)
    }

    /// Fails if Slurm would not start the job on free nodes, or hetplan can no longer tell.
    pub fn recheck_job(
        &mut self,
        dependencies: &mut Dependencies,
        commitment: &Commitment,
        resolved: &ResolvedCommitment<'c>,
    ) -> Result<(), ReleaseCause> {
        if !self.may_recheck(resolved) {
            return Ok(());
        }
        let (quotas, now) = (&mut self.caches.quotas, self.state.grid.now);
        let job_alt = JobAlternative { alts: resolved.alts.iter().collect(), claims: Vec::new() };
        match self.update.blocker(quotas, commitment.job, &[job_alt]) {
            Some(PreemptionBlocker::Unsupported(what)) => return Err(ReleaseCause::Unsupported(what)),
            Some(PreemptionBlocker::OutOfScope) if !self.update.ledger.has_signalled(commitment) => {
                return Err(ReleaseCause::OutOfScope);
            }
            _ => {}
        }
        let parent = match dependencies.eligibility(self.state, resolved.job) {
            Eligibility::From(time, _) if time <= now => {
                let reason = blocked_reason(self.state.cluster, quotas, resolved.job);
                return reason.map_or(Ok(()), |_| Err(ReleaseCause::JobHeld));
            }
            Eligibility::From(_, cause) => cause,
            Eligibility::After(parent) => Some(Obstacle::Dependency(self.state.cluster.jobs[parent].id)),
            Eligibility::Never(_, Why::Dependency { on, .. }) => on.map(Obstacle::Dependency),
            Eligibility::Never(..) => None,
        };
        Err(parent.map_or(ReleaseCause::JobHeld, ReleaseCause::WaitsFor))
    }

    /// What the job claims of licenses and limits, and its start, given that its nodes are clear at `clear_at`.
    /// Once victims have paid for the commitment, it waits for a claim until its deadline.
    pub fn recheck_claims(
        &mut self,
        commitment: &Commitment,
        resolved: &ResolvedCommitment<'c>,
        clear_at: Time,
    ) -> Result<(Vec<Claim>, Time), ReleaseCause> {
        let alts: Vec<_> = resolved.alts.iter().collect();
        let (claims, broken) =
            self.caches.quotas.claims_of(&self.state.classes, &alts, &resolved.assignments);
        if !self.may_recheck(resolved) {
            return Ok((claims, clear_at));
        }
        if let Some((_, cause)) = broken {
            return Err(ReleaseCause::Infeasible(cause));
        }
        let runs_out = self.state.quota_usage.runs_out(&claims, self.state.grid.now);
        if let Some(limit) = runs_out.and_then(|claim| self.caches.quotas.limit_of(claim))
            && !commitment.victims.is_empty()
            && !self.update.ledger.has_signalled(commitment)
        {
            return Err(ReleaseCause::NearLimit(limit));
        }
        let duration = alts.iter().map(|alt| alt.duration).max().unwrap_or(0);
        let may_wait = |until| until <= commitment.deadline && self.update.ledger.has_signalled(commitment);
        let mut start = clear_at;
        while let Some((free_at, claim)) = self.state.quota_usage.delay(&claims, start, duration) {
            if !may_wait(free_at) {
                return Err(ReleaseCause::WaitsFor(self.caches.quotas.obstacle(&claim)));
            }
            start = free_at;
        }
        match alts.iter().any(|alt| alt.component.deadline.is_some_and(|end| start + alt.duration > end)) {
            true => Err(ReleaseCause::MissesDeadline),
            false => Ok((claims, start)),
        }
    }
}
