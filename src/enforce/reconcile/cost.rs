//! Measures what a commitment costs besides its victims' work: idle resources, and preemptions in vain.

use std::collections::{BTreeMap, BTreeSet};

use super::reservations::FENCE_OVERLAP;
use crate::enforce::observed::Observed;
use crate::model::preempt_rules::preempt_time;
use crate::model::{Commitment, Eviction, NodeId, NodeSet, Resources, Time};
use crate::store::{CommitmentCost, IdleMeter, ReservationSet, StoredState};

/// Books the idle resources since the last pass, and notes those that are idle now. A node under several fences
/// counts for the oldest.
pub fn sample_idle(observed: &Observed, state: &mut StoredState) {
    if state.ledger.commitments.is_empty() {
        return;
    }
    let fenced = BTreeSet::from_iter(state.ledger.commitments.iter().flat_map(Commitment::fenced_nodes));
    let mut idle = idle_on(observed, &fenced);
    for commitment in &state.ledger.commitments {
        let Some(set) = state.enforcer.reservations_mut(commitment.job) else { continue };
        let (cpus, gpus) = sum(commitment.fenced_nodes().filter_map(|name| idle.remove(name)));
        set.idle = Some(IdleMeter { cpus, gpus, ..metered_until(set, observed.now) });
    }
}

/// The CPU and GPU seconds that a new commitment would leave idle, if nothing changed until its expected start.
pub fn expected_idle(observed: &Observed, commitment: &Commitment) -> (u64, u64) {
    let (cpus, gpus) = sum(idle_on(observed, &commitment.fenced_nodes().collect()).into_values());
    let seconds = u64::try_from(commitment.expected_start - observed.now).unwrap_or(0);
    (cpus.saturating_mul(seconds), gpus.saturating_mul(seconds))
}

fn sum(amounts: impl Iterator<Item = (u64, u64)>) -> (u64, u64) {
    amounts.fold((0, 0), |all, (cpus, gpus)| (all.0.saturating_add(cpus), all.1.saturating_add(gpus)))
}

/// The unallocated CPUs and GPUs of each of the named nodes that is in service.
fn idle_on<'a>(observed: &'a Observed, names: &BTreeSet<&str>) -> BTreeMap<&'a str, (u64, u64)> {
    let less = |(cpus, gpus): (u64, u64), used: &Resources| {
        (cpus.saturating_sub(used.cpus.into()), gpus.saturating_sub(used.gpus()))
    };
    let nodes = &observed.cluster.nodes;
    let named =
        (0..).zip(nodes).filter(|(_, it)| it.state.outage.is_none() && names.contains(it.name.as_str()));
    let mut idle: BTreeMap<NodeId, _> = named
        .map(|(id, it)| (id, less((it.capacity.cpus.into(), it.capacity.gpus()), &it.unexplained)))
        .collect();
    let ids = NodeSet::from_iter(idle.keys());
    let runs = observed.cluster.jobs.iter().flat_map(|job| &job.components).filter_map(|it| it.run.as_ref());
    for share in runs.flat_map(|run| &run.allocation) {
        for id in &share.nodes & &ids {
            idle.entry(id).and_modify(|left| *left = less(*left, &share.each));
        }
    }
    idle.into_iter().map(|(id, left)| (nodes[id as usize].name.as_str(), left)).collect()
}

/// The set's meter, with the time up to `now` booked. While the enforcer is down, a fence ends by itself.
fn metered_until(set: &ReservationSet, now: Time) -> IdleMeter {
    let Some(meter) = set.idle else { return IdleMeter { at: now, ..IdleMeter::default() } };
    let end = if set.open { now } else { now.min(set.pins_start_at.saturating_add(FENCE_OVERLAP)) };
    let seconds = u64::try_from(end.saturating_sub(meter.at)).unwrap_or(0);
    IdleMeter {
        at: now.max(meter.at),
        cpu_s: meter.cpu_s.saturating_add(meter.cpus.saturating_mul(seconds)),
        gpu_s: meter.gpu_s.saturating_add(meter.gpus.saturating_mul(seconds)),
        ..meter
    }
}

/// The cost of a commitment that has left the ledger at `end`. `evictions` are those from before it left, and
/// `used` are the nodes on which its job has started, if it has.
pub fn close(
    commitment: &Commitment,
    observed: Option<&Observed>,
    evictions: &[Eviction],
    used: Option<&BTreeSet<&str>>,
    end: Time,
    state: &mut StoredState,
) -> CommitmentCost {
    let wasted = wasted_victims(commitment, observed, evictions, used, state);
    // The job may commit again in the same cycle, and then keeps its set.
    let meter = state.enforcer.reservations_mut(commitment.job).map(|set| {
        let meter = metered_until(set, end);
        set.idle = None;
        meter
    });
    let IdleMeter { cpu_s, gpu_s, .. } = meter.unwrap_or_default();
    CommitmentCost { wasted, idle_cpu_s: cpu_s, idle_gpu_s: gpu_s }
}

/// A victim that several commitments list is judged once: by the first to use its nodes, or else by the last.
fn wasted_victims(
    commitment: &Commitment,
    observed: Option<&Observed>,
    evictions: &[Eviction],
    used: Option<&BTreeSet<&str>>,
    state: &mut StoredState,
) -> Vec<String> {
    let (own, known) =
        (BTreeSet::from_iter(&commitment.victims), BTreeSet::from_iter(evictions.iter().map(|it| it.run)));
    let others = state.ledger.commitments.iter().filter(|other| other.job != commitment.job);
    let still_needed = BTreeSet::from_iter(others.flat_map(|other| &other.victims));
    let (mut judged, mut wasted) = (&state.enforcer.judged_victims & &known, Vec::new());
    for eviction in evictions.iter().filter(|it| own.contains(&it.run) && it.for_job.is_some()) {
        let is_used = used.is_some_and(|used| eviction.nodes.iter().any(|node| used.contains(node.as_str())));
        let is_due = is_used || !still_needed.contains(&eviction.run);
        if is_due && is_signalled(eviction, observed, state) && judged.insert(eviction.run) && !is_used {
            wasted.push(eviction.run.job.to_string());
        }
    }
    state.enforcer.judged_victims = judged;
    wasted
}

/// The ledger learns that Slurm has preempted a victim only after the cycle that may end its commitment.
fn is_signalled(eviction: &Eviction, observed: Option<&Observed>, state: &StoredState) -> bool {
    let was_tried = || state.enforcer.preemption(eviction.run).is_some_and(|it| it.signal_tried_at.is_some());
    let running = observed.and_then(|observed| observed.running(eviction.run));
    eviction.signalled_at.is_some() || running.map_or_else(was_tried, |job| preempt_time(job).is_some())
}
