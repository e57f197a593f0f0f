//! The policy's caps on what is evicted and fenced.

use super::update::{HOUR, LedgerUpdate};
use crate::model::{Caps, Commitment, Eviction, Job, JobId, JobIdx, PreemptionBlocker};

impl LedgerUpdate<'_> {
    /// The cap on open commitments, if one more would break it. A hetjob is never held to it, so that a burst of
    /// small jobs cannot crowd it out.
    pub fn too_many_commitments(&self, job: &Job) -> Option<PreemptionBlocker> {
        let (allowed, wanted) = (
            self.policy.max_commitments.filter(|_| !job.is_hetjob())?,
            self.ledger.commitments.len() as u64 + 1,
        );
        let (what, over) = ("open commitments", "the cluster");
        (wanted > allowed).then_some(PreemptionBlocker::Cap { what, over, allowed, wanted })
    }

    /// The first cap that the job would break with these victims and `nodes` more fenced nodes.
    pub fn exceeded_cap(
        &self,
        job: &Job,
        id: JobId,
        victims: &[(JobIdx, Eviction)],
        nodes: u64,
    ) -> Option<PreemptionBlocker> {
        let (policy, ledger) = (self.policy, &self.ledger);
        let new = victims.iter().map(|(_, each)| each).filter(|each| self.eviction(each.run).is_none());
        let check = |caps: &Caps, over, counts: &dyn Fn(&Eviction) -> bool, fenced: &dyn Fn() -> u64| {
            let counted = ledger.evictions.iter().filter(|each| counts(each)).chain(new.clone());
            let evicted = counted.filter(|each| !each.preempted_by_slurm);
            let jobs = || evicted.clone().map(|each| each.records.len() as u64).sum();
            let gpus = || evicted.clone().map(|each| each.gpus).sum();
            let exceeded = |what, cap: Option<u64>, wanted: &dyn Fn() -> u64| {
                let (allowed, wanted) = (cap?, wanted());
                (wanted > allowed).then_some(PreemptionBlocker::Cap { what, over, allowed, wanted })
            };
            exceeded("evicted jobs", caps.evicted_jobs, &jobs)
                .or_else(|| exceeded("evicted GPUs", caps.evicted_gpus, &gpus))
                .or_else(|| exceeded("fenced nodes", caps.fenced_nodes, &|| fenced() + nodes))
        };
        let open = |caps, over, belongs: &dyn Fn(&Commitment) -> bool| {
            let commitments = || ledger.commitments.iter().filter(|each| belongs(each));
            let counts = |eviction: &Eviction| {
                commitments()
                    .any(|each| eviction.for_job == Some(each.job) && eviction.decided_at >= each.made_at)
            };
            check(caps, over, &counts, &|| commitments().map(|each| each.nodes().count() as u64).sum())
        };
        let since = self.now - HOUR;
        let is_recent = |each: &Eviction| each.for_job.is_some() && each.decided_at > since;
        let fences = || ledger.recent_fences.iter().filter(|(time, _)| *time > since);
        let recently_fenced = || fences().map(|(_, nodes)| nodes).sum();
        open(&policy.per_plan, "one plan", &|each| each.job == id)
            .or_else(|| open(&policy.per_owner, "one owner", &|each| each.user == job.user))
            .or_else(|| check(&policy.per_hour, "one hour", &is_recent, &recently_fenced))
    }
}
