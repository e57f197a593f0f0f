//! The steps of revalidating a commitment: end it, book it unchanged, or release it.

use rustc_hash::FxHashSet;

use super::observe::{NameIndex, holds};
use super::resolved::ResolvedCommitment;
use super::update::{LedgerUpdate, release, stored_placements};
use crate::model::preempt_rules::{grace, may_preempt};
use crate::model::{
    Change, Commitment, Entry, Eviction, Job, JobIdx, JobState, NodeId, NodeSet, ReleaseCause, RunId, Stage,
    State, StuckNode, Time, Why,
};
use crate::planner::preempt::PreempteeCache;
use crate::planner::resources::NodeAssignment;
use crate::planner::state::{Caches, ClusterState, ComponentAlloc, Holder, JobBooking, ViewKey};

pub struct Revalidation<'a, 'p, 'c> {
    pub state: &'a mut ClusterState<'c>,
    pub caches: &'a mut Caches<'c>,
    pub update: &'a mut LedgerUpdate<'p>,
    pub names: &'a NameIndex<'c>,
    pub preemptee_cache: &'a mut PreempteeCache<'c>,
}

/// Which of a commitment's nodes are not free yet, and when they will be.
#[derive(Default)]
pub struct NodeReadiness {
    /// Not yet free for the job.
    pub busy: NodeSet,
    /// Of those, the ones that will not be by the deadline.
    pub lost: NodeSet,
    /// When the others will be.
    pub ready_at: Time,
}

impl<'c> Revalidation<'_, '_, 'c> {
    pub fn has_started(&self, commitment: &Commitment) -> bool {
        let Some(at) = self.names.job(self.state.cluster, commitment.job) else { return false };
        // A short job may have come and gone between two cycles.
        let has_run = |state| match state {
            JobState::Running | JobState::Suspended | JobState::Completed => true,
            JobState::Pending | JobState::Completing | JobState::Failed => false,
        };
        self.state.cluster.jobs[at].components.iter().all(|component| has_run(component.state))
    }

    pub fn finish(&mut self, commitment: Commitment) {
        self.update.ledger.commitments.retain(|other| other.job != commitment.job);
        self.restore_victims(&commitment.victims);
        self.update.changes.push(Change::Started(commitment));
    }

    pub fn release(&mut self, commitment: &Commitment, cause: ReleaseCause) {
        let (backfill, now) = (&self.state.cluster.settings.backfill, self.state.grid.now);
        self.update.changes.extend(release(&mut self.update.ledger, commitment.job, cause, backfill, now));
        self.restore_victims(&commitment.victims);
    }

    /// Restores the expected end of those `victims` that no longer have an eviction.
    pub fn restore_victims(&mut self, victims: &[RunId]) {
        self.update.drop_unneeded_evictions();
        for &run in victims.iter().filter(|&&run| self.update.eviction(run).is_none()) {
            if let Some(job) = self.names.run(self.state.cluster, run) {
                self.state.unmark_preempted(&mut self.caches.views, job);
            }
        }
    }

    /// Takes the victims for which `is_spared` holds off the commitment, unless they have been signalled.
    pub fn drop_victims(
        &mut self,
        commitment: &mut Commitment,
        is_spared: impl Fn(&ClusterState, JobIdx) -> bool,
    ) {
        let is_untouched =
            |eviction: &Eviction| eviction.stage == Stage::Chosen && eviction.signalled_at.is_none();
        let spared = commitment.victims.extract_if(.., |&mut run| {
            self.update.eviction(run).is_some_and(is_untouched)
                && self.names.run(self.state.cluster, run).is_some_and(|job| is_spared(self.state, job))
        });
        let spared: Vec<RunId> = spared.collect();
        if !spared.is_empty() {
            self.store(commitment);
            self.restore_victims(&spared);
        }
    }

    /// Drops the victims that the policy or Slurm's rules no longer let `job` preempt.
    pub fn drop_exempt_victims(&mut self, commitment: &mut Commitment, job: &Job) {
        let (policy, is_stale) = (self.update.policy, self.update.is_stale);
        let settings = &self.state.cluster.settings;
        self.drop_victims(commitment, |state, victim| {
            let victim = &state.cluster.jobs[victim];
            !is_stale
                && (policy.protected.contains(&victim.id)
                    || grace(state.cluster, victim) + settings.kill_wait > settings.backfill.sticky_timeout
                    || !may_preempt(state.cluster, job, victim, state.grid.now))
        });
    }

    pub fn store(&mut self, commitment: &Commitment) {
        let stored = self.update.ledger.commitments.iter_mut().filter(|stored| stored.job == commitment.job);
        stored.for_each(|stored| stored.clone_from(commitment));
    }

    /// The commitment's victims that still have an allocation.
    fn victims_left(&self, commitment: &Commitment) -> Vec<JobIdx> {
        commitment.victims.iter().filter_map(|&run| self.names.run(self.state.cluster, run)).collect()
    }

    pub fn readiness(&mut self, commitment: &Commitment, resolved: &ResolvedCommitment) -> NodeReadiness {
        let now = self.state.grid.now;
        let mut nodes = NodeReadiness { ready_at: now, ..NodeReadiness::default() };
        let mut in_time = commitment.deadline.max(now + 1);
        let mut victim_nodes = NodeSet::new();
        for victim in self.victims_left(commitment) {
            let running = &self.state.running;
            in_time = in_time.max(running.end_of(victim).unwrap_or(now));
            let is_ending =
                self.state.cluster.jobs[victim].run_id().and_then(|run| self.update.eviction(run));
            if is_ending.is_none_or(|eviction| eviction.stage != Stage::Chosen) {
                victim_nodes.extend(running.nodes_of(victim));
            }
        }
        for offset in resolved.waiting() {
            let alt = &resolved.alts[offset];
            let state = &*self.state;
            let (timeline, _) = self.caches.views.get(state, &ViewKey::without_preemption(alt));
            for &NodeAssignment { node, alloc } in &resolved.assignments[offset] {
                let is_out =
                    state.cluster.nodes[node as usize].state.outage.is_some() || state.stuck.contains(node);
                let free_at = timeline.node(node).earliest(now, alt.duration, &alloc.resources);
                let unit_free_at = state.unit_busy_until(alt, node, &(now..now + alt.duration), |_| false);
                let free_at = free_at.max(unit_free_at.unwrap_or(now));
                let free_at = state.open_from(alt, &NodeAssignment { node, alloc }, free_at);
                if is_out || free_at > in_time {
                    nodes.lost.insert(node);
                } else if free_at > now || victim_nodes.contains(node) {
                    nodes.busy.insert(node);
                    nodes.ready_at = nodes.ready_at.max(free_at).max(now + 1);
                }
            }
        }
        nodes.busy |= &nodes.lost;
        nodes
    }

    pub fn names(&self, nodes: &NodeSet) -> Vec<String> {
        self.state.cluster.node_names(nodes).map(str::to_owned).collect()
    }

    pub fn time_out(&mut self, commitment: &Commitment, busy: &NodeSet) {
        let (cluster, victims) = (self.state.cluster, self.victims_left(commitment));
        let was_signalled =
            |run: &RunId| self.update.eviction(*run).is_none_or(|eviction| eviction.stage != Stage::Chosen);
        let stuck = |node: NodeId| {
            let holders = victims.iter().map(|&at| &cluster.jobs[at]).filter(|victim| holds(victim, node));
            let run = holders.filter_map(|victim| victim.run_id()).find(was_signalled);
            let details = &cluster.nodes[node as usize];
            (run.is_some() || details.state.completing)
                .then(|| (node, StuckNode { node: details.name.clone(), run }))
        };
        let (nodes, stuck): (NodeSet, Vec<StuckNode>) = busy.iter().filter_map(stuck).unzip();
        self.state.stuck |= nodes;
        self.update.ledger.stuck_nodes.extend(stuck);
        self.release(commitment, ReleaseCause::TimedOut(self.names(busy)));
    }

    /// Books the commitment's nodes, marks `new_victims` as preempted, and stores the commitment.
    /// Releases it instead if a license or a limit is no longer there for it.
    pub fn book(
        &mut self,
        mut commitment: Commitment,
        resolved: &ResolvedCommitment<'c>,
        nodes: &NodeReadiness,
        new_victims: Vec<(JobIdx, Eviction)>,
    ) -> Option<Entry> {
        let now = self.state.grid.now;
        let is_clear = nodes.busy.is_empty();
        if is_clear {
            self.drop_victims(&mut commitment, |_, _| true);
        }

        let at_the_soonest = if is_clear { now } else { commitment.clear_at().max(now + 1) };
        // An older snapshot shows victims running on that the ledger knows to be gone.
        let ready_at = if now < self.update.ledger.as_of { now } else { nodes.ready_at };
        let start = ready_at.max(resolved.job.begin_time().unwrap_or(now)).max(at_the_soonest);
        let (claims, start) = match self.recheck_claims(&commitment, resolved, start) {
            Ok((claims, start)) if start > now => (claims, start + commitment.start_delay),
            Ok(at_once) => at_once,
            Err(cause) => {
                self.release(&commitment, cause);
                return None;
            }
        };
        let alts: Vec<_> = resolved.alts.iter().collect();
        let mut components = ComponentAlloc::all(&alts, resolved.assignments.clone());
        // A component that runs is on the timeline already.
        for (alloc, component) in components.iter_mut().zip(&resolved.job.components) {
            if component.state == JobState::Running {
                alloc.duration = now - start;
            }
        }
        let (holder, optimal) = (Holder::Committed(commitment.job), commitment.optimal);
        let job_booking =
            JobBooking { holder, held_from: now, start, components, claims, victims: new_victims, optimal };
        if self.update.policy.lets_share(resolved.job, job_booking.assignments().count()) {
            self.state.shared_fences.extend(job_booking.assignments().map(|on| on.node));
        }
        let (mut slot, evictions) = self.state.apply(&mut self.caches.views, job_booking);
        self.update.record(evictions);
        let known: FxHashSet<RunId> = commitment.victims.iter().copied().collect();
        commitment.victims.extend(slot.victims.iter().filter(|run| !known.contains(run)));
        (slot.victims, slot.deadline) = (commitment.victims.clone(), Some(commitment.deadline));
        commitment.components = stored_placements(self.state.cluster, resolved.job, &slot);
        commitment.duration = commitment.duration.max(slot.duration);
        commitment.clear_since = (start == now).then(|| commitment.clear_since.unwrap_or(now));
        self.store(&commitment);
        let (outcome, why) = match start == now {
            true => (State::Start, Why::NodesClear),
            false => (State::Preempting, Why::Victims { left: self.victims_left(&commitment).len() }),
        };
        Some(Entry {
            job: resolved.at,
            id: commitment.job,
            tasks: None,
            state: outcome,
            why,
            slot: Some(slot),
        })
    }
}
