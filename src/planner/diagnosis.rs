//! Collects the details behind one job's decision, for `hetplan explain`.

use super::alternatives::JobAlternative;
use super::budget::Budget;
use super::decide::{Decision, StartBounds};
use super::request::{Alternative, tally};
use super::search::StartQuery;
use super::select::Offer;
use super::state::{Caches, ClusterState, Holder, ViewKey};
use super::timeline::Timeline;
use crate::model::{
    ComponentDiagnosis, Diagnosis, FilterReason, NodeId, NodeSet, Obstacle, Slot, Time, Wait, Why, nodes_of,
};

/// Explains a decision. Call it before the decision is applied to the state.
pub fn of_decision<'c>(
    state: &ClusterState<'c>,
    caches: &mut Caches<'c>,
    job_alts: &[JobAlternative<'_, 'c>],
    decision: &Decision<'c>,
    ready: &StartBounds,
) -> Diagnosis {
    let job_booking = match decision {
        Decision::Schedule(job_booking, ..) => Some(job_booking),
        Decision::Skip(..) => None,
    };
    let is_taken = |job_alt: &&JobAlternative| {
        let keys = job_alt.alts.iter().map(|alt| alt.sharing);
        job_booking.is_none_or(|own| keys.eq(own.components.iter().map(|component| component.sharing)))
    };
    let alts = job_alts.iter().rfind(is_taken).map_or(&[][..], |job_alt| &job_alt.alts);
    // The last alternative drops `--switches`, so the rules are taken from the first.
    let rules = |offset: usize| job_alts[0].alts[offset].set_rules.rules().collect();
    let components: Vec<_> =
        alts.iter().enumerate().map(|(offset, alt)| component(state, caches, alt, rules(offset))).collect();
    let lateness = |at: &usize| components[*at].earliest_alone.unwrap_or(Time::MAX);
    // Of components that could each start as soon, none is to blame for a still later start.
    let is_to_blame = |at: &usize| {
        let is_alone = (0..components.len()).filter(|other| lateness(other) == lateness(at)).count() == 1;
        lateness(at) > state.grid.now && (is_alone || job_booking.is_none_or(|own| own.start <= lateness(at)))
    };
    let held_up_by = (0..components.len()).rev().max_by_key(lateness).filter(is_to_blame);
    Diagnosis { components, held_up_by, waits: all_waits(state, decision, ready) }
}

/// What holds the job up apart from nodes, and what is on its nodes for longer than that.
fn all_waits(state: &ClusterState, decision: &Decision, ready: &StartBounds) -> Vec<Wait> {
    use Obstacle::{ArrayThrottle, License, Limit, OwnReservation, Switches};
    let Decision::Schedule(job_booking, _, why) = decision else { return Vec::new() };
    let wait = |obstacle: &Obstacle, until| Wait { obstacle: obstacle.clone(), until, nodes: NodeSet::new() };
    let mut others = Vec::new();
    if let Why::Waits { obstacle, .. } = why
        && matches!(obstacle, ArrayThrottle(_) | License(_) | Limit(_) | OwnReservation(_) | Switches)
    {
        others.push(wait(obstacle, job_booking.held_from));
    }
    others.extend(ready.cause.iter().map(|cause| wait(cause, ready.not_before)));
    let mut all =
        waits(state, job_booking.assignments().map(|assignment| assignment.node), job_booking.start);
    all.retain(|on_nodes| others.iter().all(|other| on_nodes.until > other.until));
    [all, others].concat()
}

/// Explains the start of a job with a commitment, for which no search runs.
pub fn of_slot(state: &ClusterState, slot: Option<&Slot>) -> Diagnosis {
    let Some(slot) = slot else { return Diagnosis::default() };
    let nodes = slot.placements.iter().flat_map(|placement| nodes_of(&placement.allocation));
    Diagnosis { waits: waits(state, nodes, slot.start), ..Diagnosis::default() }
}

fn component<'c>(
    state: &ClusterState<'c>,
    caches: &mut Caches<'c>,
    alt: &Alternative<'c>,
    set_rules: Vec<&'static str>,
) -> ComponentDiagnosis {
    let partition = alt.partition();
    let (timeline, _) = caches.views.get(state, &ViewKey::without_preemption(alt));
    let reason = |node| {
        alt.rules_out(&state.classes, &state.stuck, node).or_else(|| for_now(state, timeline, alt, node))
    };
    let (filtered, free_now) = tally(&partition.nodes, reason);
    let starts = state.grid.now..=state.grid.horizon;
    let alone = StartQuery::new(&[alt], starts).earliest(state, caches, &mut Budget::unlimited());

    ComponentDiagnosis {
        partition: partition.name.clone(),
        partition_nodes: partition.nodes.len() as u32,
        wanted: alt.geometry.min_nodes,
        free_now,
        filtered,
        set_rules,
        earliest_alone: alone.ok().flatten().map(|fit| fit.start),
    }
}

/// Why an eligible node cannot run the component now.
fn for_now(
    state: &ClusterState,
    timeline: &Timeline,
    alt: &Alternative,
    node: NodeId,
) -> Option<FilterReason> {
    let (now, demand) = (state.grid.now, &alt.min_demand(&state.classes, node).alloc.resources);
    let span = now..now + alt.duration;
    let free = timeline.node(node).fit(span.clone(), demand).ok();
    if free.is_some_and(|free| Offer::during(state, alt, node, free, span, None).is_some()) {
        return None;
    }
    let short_at = if free.is_some() { now } else { timeline.node(node).lasts_until(now, demand) };
    let present = state.occupancy.on(node).filter(|(booking, _)| booking.span.contains(&short_at));
    let blame = |holder| match holder {
        Holder::Reservation(at) if Some(at) == alt.sharing.reservation => None,
        Holder::Reservation(_) => Some((0, FilterReason::Reserved)),
        Holder::Committed(_) => Some((1, FilterReason::Fenced)),
        Holder::Planned(_) if short_at > now => Some((2, FilterReason::Promised)),
        Holder::UnexplainedUse => Some((3, FilterReason::HiddenJobs)),
        Holder::Running(_) | Holder::Planned(_) | Holder::Completing => Some((4, FilterReason::Busy)),
    };
    let blamed = present.filter_map(|(booking, _)| blame(booking.holder)).min_by_key(|(rank, _)| *rank);
    Some(blamed.map_or(FilterReason::Busy, |(_, condition)| condition))
}

/// What is on these nodes between now and `start`, and gone by then.
fn waits(state: &ClusterState, nodes: impl Iterator<Item = NodeId>, start: Time) -> Vec<Wait> {
    let mut waits: Vec<Wait> = Vec::new();
    for node in nodes {
        for (booking, _) in state.occupancy.on(node).filter(|(booking, _)| booking.span.end <= start) {
            let (obstacle, until) = (booking.holder.obstacle(state.cluster), booking.span.end);
            match waits.iter_mut().rev().find(|wait| wait.until == until && wait.obstacle == obstacle) {
                Some(wait) => drop(wait.nodes.insert(node)),
                None => waits.push(Wait { obstacle, until, nodes: [node].into() }),
            }
        }
    }
    waits.sort_by_key(|wait| std::cmp::Reverse(wait.until));
    waits
}
