//! Rebuilds the commitments from what the enforcer has left on a cluster, for a reader without the store.
//!
//! It trusts only reservations and `AdminComment`, which no ordinary user can write.

use std::collections::BTreeMap;

use super::footprint::{Footprint, Role};
use crate::model::{
    BackfillParams, Cluster, Commitment, Eviction, Job, JobId, JobState, Ledger, NodeSet, Policy,
    Reservation, Scope, Time, nodes_of, noted_message, noted_preemptor, preempt_rules,
};
use crate::planner;

/// A waiting job, with the newest set of pins that is whole.
struct Pinned<'a> {
    job: &'a Job,
    generation: Time,
    /// By the offset of the component.
    pins: Vec<&'a Reservation>,
}

/// The commitments that `footprint` stands for, and their victims that still hold resources.
pub fn ledger(cluster: &Cluster, footprint: &Footprint, policy: &Policy, now: Time) -> Ledger {
    let pinned = pinned_jobs(cluster, footprint);
    if pinned.is_empty() {
        return Ledger::default();
    }
    // A pin shows neither what its job takes on each node nor the victims that have yet to be told. The
    // planner finds both again.
    let confined = confined(cluster, &pinned);
    let policy = Policy {
        scope: Scope::EveryJob,
        protected: policy.protected.clone(),
        start_delay: policy.start_delay,
        patience: policy.patience,
        shares_nodes: true,
        ..Policy::default()
    };
    let evictions = confined.jobs.iter().filter_map(|job| told_victim(&confined, job, &pinned, now));
    let mut ledger = Ledger { evictions: evictions.collect(), ..Ledger::default() };
    let mut budget = planner::budget(&confined.settings.backfill, || false);
    let (plan, _) = planner::cycle(&confined, &policy, &ledger, now, &mut budget);
    for eviction in &plan.evictions {
        if ledger.eviction(eviction.run).is_none() {
            ledger.evictions.push(eviction.clone());
        }
    }
    for (age, &Pinned { job, generation, ref pins }) in pinned.iter().enumerate() {
        let entry = plan.entries.iter().find(|entry| entry.id == job.id);
        let Some(slot) = entry.and_then(|entry| entry.slot.as_ref()) else { continue };
        // On a shared node any told victim would do, but the enforcer could count only on those of older jobs.
        let is_for = |it: &Eviction, jobs: &[Pinned]| jobs.iter().any(|each| it.for_job == Some(each.job.id));
        let (older, younger) = (&pinned[..age], &pinned[age + 1..]);
        let is_chosen = |it: &Eviction| slot.victims.contains(&it.run);
        let needs_older = ledger.evictions.iter().any(|it| is_chosen(it) && is_for(it, younger));
        let is_on_pins = |it: &Eviction| {
            job_named(&confined, it.run.job)
                .is_some_and(|job| pins.iter().any(|pin| runs_on(job, &pin.nodes)))
        };
        let victims = ledger.evictions.iter().filter(|it| {
            it.for_job == Some(job.id)
                || (is_chosen(it) && !is_for(it, younger))
                || (needs_older && is_for(it, older) && is_on_pins(it))
        });
        // The enforcer keeps the pins ahead only while the commitment stands.
        let timeout = generation + cluster.settings.backfill.sticky_timeout;
        let deadline = pins.iter().map(|pin| pin.start).fold(timeout, Time::max);
        let commitment = Commitment {
            job: job.id,
            user: job.user.clone(),
            made_at: generation.min(now),
            expected_start: slot.start.min(deadline),
            start_delay: policy.start_delay,
            deadline,
            duration: slot.duration,
            components: planner::stored_placements(&confined, job, slot),
            victims: victims.map(|eviction| eviction.run).collect(),
            ..Commitment::default()
        };
        ledger.commitments.push(commitment);
    }
    ledger
}

/// Our reservations that keep jobs off nodes although `ledger` has no commitment for them: the fences, and
/// the pins of a job that may be hidden from the reader.
pub fn unexplained(cluster: &Cluster, footprint: Footprint, ledger: &Ledger) -> Vec<Reservation> {
    let left = footprint.reservations.into_iter().filter(|(name, _)| {
        let job = job_named(cluster, name.job);
        match (job, &name.role) {
            (Some(job), Role::Fence) => job.is_pending() && ledger.commitment(job.id).is_none(),
            (None, Role::Fence) => true,
            (None, Role::Pin { .. }) => cluster.partial_view,
            _ => false,
        }
    });
    left.map(|(_, reservation)| reservation).collect()
}

fn job_named(cluster: &Cluster, id: JobId) -> Option<&Job> {
    cluster.jobs.iter().find(|job| job.id == id)
}

/// Oldest first.
fn pinned_jobs<'a>(cluster: &'a Cluster, footprint: &'a Footprint) -> Vec<Pinned<'a>> {
    let mut sets = BTreeMap::<_, BTreeMap<usize, &Reservation>>::new();
    for (name, pin) in &footprint.reservations {
        if let Role::Pin { component, .. } = name.role {
            sets.entry((name.generation, name.job)).or_default().insert(component, pin);
        }
    }
    let mut pinned: Vec<Pinned> = Vec::new();
    for ((generation, id), pins) in sets {
        let is_whole = |job: &&Job| pins.keys().copied().eq(0..job.components.len());
        if let Some(job) =
            job_named(cluster, id).filter(is_whole).filter(|job| job.all_are(JobState::Pending))
        {
            pinned.retain(|older| older.job.id != job.id);
            pinned.push(Pinned { job, generation, pins: pins.into_values().collect() });
        }
    }
    pinned
}

fn runs_on(job: &Job, nodes: &NodeSet) -> bool {
    let mut runs = job.components.iter().filter_map(|component| component.run.as_ref());
    runs.any(|run| !nodes_of(&run.allocation).is_disjoint(nodes))
}

/// The cluster with only the pinned jobs, each bound to its pins, and the jobs that run there.
fn confined(cluster: &Cluster, pinned: &[Pinned]) -> Cluster {
    let nodes = pinned.iter().flat_map(|it| &it.pins).fold(NodeSet::new(), |all, pin| all | &pin.nodes);
    let every_node: NodeSet = (0..).zip(&cluster.nodes).map(|(id, _)| id).collect();
    let mut confined = cluster.clone();
    confined.jobs.retain(|job| runs_on(job, &nodes));
    for (younger, Pinned { job, pins, .. }) in (1..).zip(pinned.iter().rev()) {
        let mut job = (*job).clone();
        for (component, pin) in job.components.iter_mut().zip(pins) {
            component.request.excluded_nodes = &every_node - &pin.nodes;
            component.request.required_nodes.clone_from(&pin.nodes);
            (component.priority, component.dependency) = (younger, Default::default());
        }
        confined.jobs.push(job);
    }
    let BackfillParams { enabled, sticky_timeout, .. } = cluster.settings.backfill;
    confined.settings.backfill =
        BackfillParams { enabled, sticky_timeout, max_job_test: u32::MAX, ..BackfillParams::default() };
    confined
}

/// The eviction of a job whose comment names a job that is pinned to its nodes.
fn told_victim(cluster: &Cluster, job: &Job, pinned: &[Pinned], now: Time) -> Option<Eviction> {
    let message = noted_message(&job.leader().admin_comment)?;
    let preemptor = noted_preemptor(message)?;
    let pinned = pinned.iter().find(|it| it.job.id == preemptor)?;
    let terms = preempt_rules::eviction_of(cluster, job, now)?;
    pinned.pins.iter().any(|pin| runs_on(job, &pin.nodes)).then(|| Eviction {
        for_job: Some(preemptor),
        asked_by: pinned.job.user.clone(),
        message: message.to_owned(),
        // Our own signal leaves no time in the job's record, but it follows the pins within a pass or two.
        signalled_at: terms.signalled_at.or(Some(pinned.generation.min(now))),
        ..terms
    })
}
