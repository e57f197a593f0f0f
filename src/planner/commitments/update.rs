//! Edits the ledger: new commitments, their evictions, and releases.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::preempt_rules::eviction_of;
use crate::model::{
    BackfillParams, Backoff, Change, Cluster, Commitment, Component, Eviction, Job, JobId, JobIdx, Ledger,
    Placement, Policy, ReleaseCause, RunId, Seconds, Slot, Stage, StoredPlacement, Time, nodes_of,
    who_and_why,
};
use crate::planner::state::ClusterState;

pub(super) const HOUR: Seconds = 3600;
/// After this many releases that followed a signal, a job waits for an operator.
const MAX_RELEASES: u32 = 3;
/// The first back-off of a job whose commitment could not be enforced, and cost nobody anything.
const SHORT_BACKOFF: Seconds = 10;

/// The ledger that a cycle is editing, and the changes made so far.
#[derive(Clone)]
pub struct LedgerUpdate<'a> {
    pub policy: &'a Policy,
    pub ledger: Ledger,
    pub changes: Vec<Change>,
    /// The snapshot is older than the ledger or has no job list, so nothing may change.
    pub is_stale: bool,
    eviction_positions: FxHashMap<RunId, usize>,
    pub(super) now: Time,
}

impl<'a> LedgerUpdate<'a> {
    pub fn open(cluster: &Cluster, policy: &'a Policy, ledger: &Ledger, now: Time) -> Self {
        let mut ledger = ledger.clone();
        let is_stale = cluster.jobs_unknown || now < ledger.as_of;
        if cluster.settings.backfill.sticky_timeout == 0 {
            ledger.commitments.clear();
            ledger.backoffs.clear();
        }
        let (changes, eviction_positions) = Default::default();
        let mut update = Self { policy, ledger, changes, is_stale, eviction_positions, now };
        update.drop_unneeded_evictions();
        update
    }

    pub fn eviction(&self, run: RunId) -> Option<&Eviction> {
        self.eviction_positions.get(&run).map(|&at| &self.ledger.evictions[at])
    }

    /// The eviction of each victim: the one that it has already, else a new one on behalf of `job`.
    pub fn evictions_for(
        &self,
        state: &ClusterState,
        job: &Job,
        id: JobId,
        victims: &[JobIdx],
    ) -> Vec<(JobIdx, Eviction)> {
        let cluster = state.cluster;
        let message = message(cluster, id, &job.user, job.is_hetjob());
        let eviction = |&at: &JobIdx| {
            let known = self.eviction(cluster.jobs[at].run_id()?).cloned();
            let (for_job, asked_by) = (Some(id), job.user.clone());
            let new = || {
                let blank = eviction_of(cluster, &cluster.jobs[at], self.now)?;
                Some(Eviction { for_job, asked_by, message: message.clone(), ..blank })
            };
            Some((at, known.or_else(new)?))
        };
        victims.iter().filter_map(eviction).collect()
    }

    pub(super) fn record(&mut self, evictions: Vec<Eviction>) {
        for eviction in evictions {
            self.eviction_positions.entry(eviction.run).or_insert_with(|| {
                self.ledger.evictions.push(eviction);
                self.ledger.evictions.len() - 1
            });
        }
    }

    /// Stores the plan that `slot` stands for, and gives the slot its deadline.
    pub fn commit(
        &mut self,
        cluster: &Cluster,
        job: &Job,
        id: JobId,
        slot: &mut Slot,
        evictions: Vec<Eviction>,
    ) {
        let timeout = cluster.settings.backfill.sticky_timeout;
        let start_delay = if slot.start > self.now { self.policy.start_delay } else { 0 };
        // The timeout does not run while the job waits, under `Patience`, for others to end by themselves.
        let graces = evictions.iter().map(|eviction| eviction.grace + cluster.settings.kill_wait);
        let waits = slot.start - start_delay - self.now - graces.max().unwrap_or(0);
        let deadline = self.now + timeout + waits.min(self.policy.patience).max(0);
        slot.deadline = (timeout > 0).then_some(deadline);
        self.record(evictions);
        let commitment = Commitment {
            job: id,
            user: job.user.clone(),
            made_at: self.now,
            expected_start: slot.start,
            start_delay,
            deadline,
            duration: slot.duration,
            components: stored_placements(cluster, job, slot),
            victims: slot.victims.clone(),
            optimal: slot.optimal,
            repairs: 0,
            clear_since: (slot.start == self.now).then_some(self.now),
        };
        self.ledger.recent_fences.push((self.now, commitment.nodes().count() as u64));
        self.ledger.commitments.push(commitment);
        self.changes.push(Change::Committed(id));
    }

    pub(super) fn drop_unneeded_evictions(&mut self) {
        drop_unneeded_evictions(&mut self.ledger, self.now);
        self.eviction_positions =
            self.ledger.evictions.iter().enumerate().map(|(at, each)| (each.run, at)).collect();
    }

    /// Gives each victim that has outlived its commitment to the oldest one that now counts on it.
    pub fn hand_over_victims(&mut self, cluster: &Cluster) {
        let Ledger { commitments, evictions, .. } = &mut self.ledger;
        let listed = commitments.iter().flat_map(|each| each.victims.iter().map(move |&run| (each, run)));
        let served: FxHashSet<_> = listed.clone().map(|(each, run)| (each.job, run)).collect();
        for (heir, run) in listed {
            let Some(eviction) = self.eviction_positions.get(&run).map(|&at| &mut evictions[at]) else {
                continue;
            };
            if eviction.stage != Stage::Gone
                && eviction.for_job.is_some_and(|job| !served.contains(&(job, run)))
            {
                (eviction.for_job, eviction.asked_by) = (Some(heir.job), heir.user.clone());
                eviction.message = message(cluster, heir.job, &heir.user, heir.components.len() > 1);
            }
        }
    }

    /// The ledger for the next cycle, given the one that this cycle began with.
    pub fn close(mut self, cluster: &Cluster, before: &Ledger) -> (Ledger, Vec<Change>) {
        if self.is_stale || cluster.settings.backfill.sticky_timeout == 0 {
            return (before.clone(), Vec::new());
        }
        self.ledger.as_of = self.now;
        self.ledger.recent_fences.retain(|(time, _)| *time > self.now - HOUR);
        (self.ledger, self.changes)
    }
}

/// What the victims of a job are told.
fn message(cluster: &Cluster, id: JobId, user: &str, is_hetjob: bool) -> String {
    let reason = format!("making room for {} {id}", if is_hetjob { "heterogeneous job" } else { "job" });
    who_and_why((!cluster.settings.private_jobs).then_some(user), Some(&reason))
}

pub fn stored_placements(cluster: &Cluster, job: &Job, slot: &Slot) -> Vec<StoredPlacement> {
    let stored = |(component, placement): (&Component, &Placement)| {
        let names = |nodes| cluster.node_names(nodes).map(str::to_owned).collect();
        let shares = placement.allocation.iter().map(|share| (names(&share.nodes), share.each.clone()));
        let partition = cluster.partitions[placement.partition].name.clone();
        let (own, sharing) = (&cluster.partitions[placement.partition], component.request.sharing);
        let blocked = cluster.blocked_nodes(own, sharing, || nodes_of(&placement.allocation));
        let blocked = cluster.node_names(&blocked.unwrap_or_default()).map(str::to_owned).collect();
        StoredPlacement { number: component.number, partition, shares: shares.collect(), blocked }
    };
    job.components.iter().zip(&slot.placements).map(stored).collect()
}

/// Drops the evictions that nothing needs: unsignalled ones without a commitment, and old finished ones.
fn drop_unneeded_evictions(ledger: &mut Ledger, now: Time) {
    let listed: FxHashSet<RunId> =
        ledger.commitments.iter().flat_map(|each| each.victims.iter().copied()).collect();
    ledger.evictions.retain(|eviction| {
        let must_finish = eviction.signalled_at.is_some() || eviction.for_job.is_none();
        let is_recent = eviction.signalled_at.unwrap_or(eviction.decided_at) > now - HOUR;
        listed.contains(&eviction.run) || (must_finish && (eviction.stage != Stage::Gone || is_recent))
    });
}

/// Drops a job's commitment and its unsignalled victims. The job backs off for the retry delay
/// if any was signalled, and until `resume` if an operator asked.
pub fn release(
    ledger: &mut Ledger,
    job: JobId,
    cause: ReleaseCause,
    backfill: &BackfillParams,
    now: Time,
) -> Option<Change> {
    let commitment = ledger.commitments.remove(ledger.commitments.iter().position(|each| each.job == job)?);
    // A victim that hangs in its cleanup may have been signalled by whoever acts on the plan.
    let hangs = |&run: &RunId| ledger.eviction(run).is_some_and(|it| it.stage == Stage::Completing);
    let follows_a_signal = ledger.has_signalled(&commitment)
        || (matches!(cause, ReleaseCause::TimedOut(_)) && commitment.victims.iter().any(hangs));
    // Without a back-off, a plan that cannot be enforced would be made again at once.
    if follows_a_signal || matches!(cause, ReleaseCause::Operator | ReleaseCause::NotEnforced(_)) {
        let earlier = ledger.backoffs.extract_if(.., |backoff| backoff.job == job).last().unwrap_or_default();
        let releases = earlier.releases + u32::from(follows_a_signal);
        let failures = earlier.failures.saturating_add(u32::from(!follows_a_signal));
        let by_itself = releases < MAX_RELEASES && cause != ReleaseCause::Operator;
        let delay = || match follows_a_signal {
            true => backfill.sticky_retry_delay << (releases - 1),
            false => (SHORT_BACKOFF << earlier.failures.min(16)).min(backfill.sticky_retry_delay),
        };
        ledger.backoffs.push(Backoff { job, releases, failures, until: by_itself.then(|| now + delay()) });
    }
    drop_unneeded_evictions(ledger, now);
    Some(Change::Released(commitment, cause))
}
