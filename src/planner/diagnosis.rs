//! Looks at one job's turn in the cycle closely enough to explain it.

use super::board::{Board, Outlook, Quest, Who};
use super::decision::{Decision, Terms};
use super::demand::{Part, tally};
use super::meter::Meter;
use super::options::JobOption;
use super::timeline::Timeline;
use crate::model::{
    ComponentDiagnosis, Diagnosis, FilterReason, NodeId, NodeSet, Obstacle, Slot, Time, Wait, Why, nodes_of,
};

/// Must come before the decision is applied.
pub fn of_decision<'c>(
    board: &mut Board<'c>,
    options: &[JobOption<'_, 'c>],
    decision: &Decision<'c>,
    ready: &Terms,
) -> Diagnosis {
    let statement = match decision {
        Decision::Book(statement, ..) => Some(statement),
        Decision::Leave(..) => None,
    };
    let is_taken = |option: &&JobOption| {
        let guests = option.parts.iter().map(|part| part.guest);
        statement.is_none_or(|statement| guests.eq(statement.bookings.iter().map(|booking| booking.guest)))
    };
    let parts = options.iter().rfind(is_taken).map_or(&[][..], |option| &option.parts);
    // The plainest option has given up on `--switches`, so the rules are those of the first.
    let rules = |offset: usize| options[0].parts[offset].layout.rules().collect();
    let components: Vec<_> =
        parts.iter().enumerate().map(|(offset, part)| component(board, part, rules(offset))).collect();
    let lateness = |at: &usize| components[*at].earliest_alone.unwrap_or(Time::MAX);
    // Of components that could each start as soon, none is to blame for a still later start.
    let is_to_blame = |at: &usize| {
        let is_alone = (0..components.len()).filter(|other| lateness(other) == lateness(at)).count() == 1;
        lateness(at) > board.grid.now && (is_alone || statement.is_none_or(|own| own.start <= lateness(at)))
    };
    let held_up_by = (0..components.len()).rev().max_by_key(lateness).filter(is_to_blame);
    Diagnosis { components, held_up_by, waits: all_waits(board, decision, ready) }
}

/// What holds the job up apart from nodes, and what is on its nodes for longer than that.
fn all_waits(board: &Board, decision: &Decision, ready: &Terms) -> Vec<Wait> {
    use Obstacle::{ArrayThrottle, License, Limit, OwnReservation, Switches};
    let Decision::Book(statement, _, why) = decision else { return Vec::new() };
    let wait = |obstacle: &Obstacle, until| Wait { obstacle: obstacle.clone(), until, nodes: NodeSet::new() };
    let mut others = Vec::new();
    if let Why::Waits { obstacle, .. } = why
        && matches!(obstacle, ArrayThrottle(_) | License(_) | Limit(_) | OwnReservation(_) | Switches)
    {
        others.push(wait(obstacle, statement.held_from));
    }
    others.extend(ready.cause.iter().map(|cause| wait(cause, ready.not_before)));
    let mut all = waits(board, statement.seats().map(|seat| seat.node), statement.start);
    all.retain(|on_nodes| others.iter().all(|other| on_nodes.until > other.until));
    [all, others].concat()
}

/// For a job that holds a commitment, and so is not searched for again.
pub fn of_slot(board: &Board, slot: Option<&Slot>) -> Diagnosis {
    let nodes = |slot: &Slot| {
        slot.placements.iter().flat_map(|placement| nodes_of(&placement.allocation)).collect::<Vec<_>>()
    };
    let waits = slot.map(|slot| waits(board, nodes(slot).into_iter(), slot.start));
    Diagnosis { waits: waits.unwrap_or_default(), ..Diagnosis::default() }
}

fn component<'c>(board: &mut Board<'c>, part: &Part<'c>, set_rules: Vec<&'static str>) -> ComponentDiagnosis {
    let partition = part.partition();
    let for_good: Vec<_> =
        partition.nodes.iter().map(|node| board.surveyor().rules_out(part, node)).collect();
    let outlook = Outlook { prey: None, reservation: part.guest.reservation };
    let filtered = board.with_timeline(&outlook, |board, timeline| {
        let verdicts = partition.nodes.iter().zip(for_good);
        tally(
            verdicts.filter_map(|(node, for_good)| for_good.or_else(|| for_now(board, timeline, part, node))),
        )
    });
    let alone = Quest {
        parts: &[part],
        prey: &[],
        claims: &[],
        extra: 0,
        starts: board.grid.now..=board.grid.horizon,
    };
    let partition_nodes = partition.nodes.len() as u32;
    ComponentDiagnosis {
        partition: partition.name.clone(),
        partition_nodes,
        wanted: part.shape.fewest_nodes,
        free_now: partition_nodes - filtered.iter().map(|(_, count)| count).sum::<u32>(),
        filtered,
        set_rules,
        earliest_alone: board
            .earliest(&alone, &mut Meter::unlimited())
            .ok()
            .flatten()
            .map(|found| found.start),
    }
}

/// Why a node that could serve the part cannot do so from now on.
fn for_now(board: &Board, timeline: &Timeline, part: &Part, node: NodeId) -> Option<FilterReason> {
    let (now, need) = (board.grid.now, &part.least(&board.inventory, node).take.room);
    let span = now..now + part.duration;
    let free = timeline.node(node).fit(span.clone(), need).ok();
    if free.is_some_and(|free| part.offer_among(&board.tenants, &board.inventory, node, free, span).is_some())
    {
        return None;
    }
    let short_at = if free.is_some() { now } else { timeline.node(node).lasts_until(now, need) };
    let present = board.tenants.on(node).filter(|(stay, _)| stay.span.contains(&short_at));
    let blame = |who| match who {
        Who::Reservation(at) if Some(at) == part.guest.reservation => None,
        Who::Reservation(_) => Some((0, FilterReason::Reserved)),
        Who::Fence(_) => Some((1, FilterReason::Fenced)),
        Who::Planned(_) if short_at > now => Some((2, FilterReason::Promised)),
        Who::Hidden => Some((3, FilterReason::HiddenJobs)),
        Who::Running(_) | Who::Planned(_) | Who::Cleanup => Some((4, FilterReason::Busy)),
    };
    let blamed = present.filter_map(|(stay, _)| blame(stay.who)).min_by_key(|(rank, _)| *rank);
    Some(blamed.map_or(FilterReason::Busy, |(_, condition)| condition))
}

/// What is on these nodes between now and `start`, and gone by then.
fn waits(board: &Board, nodes: impl Iterator<Item = NodeId>, start: Time) -> Vec<Wait> {
    let mut waits: Vec<Wait> = Vec::new();
    for node in nodes {
        for (stay, _) in board.tenants.on(node).filter(|(stay, _)| stay.span.end <= start) {
            let (obstacle, until) = (stay.who.obstacle(board.cluster), stay.span.end);
            match waits.iter_mut().rev().find(|wait| wait.until == until && wait.obstacle == obstacle) {
                Some(wait) => drop(wait.nodes.insert(node)),
                None => waits.push(Wait { obstacle, until, nodes: [node].into() }),
            }
        }
    }
    waits.sort_by_key(|wait| std::cmp::Reverse(wait.until));
    waits
}
