//! When Slurm's reservations are in effect, what they take, and whose jobs may use it.

use std::ops::Range;

use crate::model::{NodeId, Recurrence, Reservation, Resources, Seconds, Time};
use crate::planner::node_classes::NodeClasses;
use crate::planner::resources::NodeAssignment;

const DAY: Seconds = 86_400;
/// A recurring reservation is booked this many times, which is over a month of an hourly one.
const MAX_OCCURRENCES: usize = 800;
/// How far past the window a recurring reservation is booked, for jobs that run on beyond it.
const PAST_THE_WINDOW: Seconds = 8 * DAY;

/// The times at which a reservation holds, from `now` until `last`.
pub fn occurrences(reservation: &Reservation, now: Time, last: Time) -> impl Iterator<Item = Range<Time>> {
    let (period, times) = match reservation.recurrence {
        None => (0, 1),
        Some(Recurrence::Every(period)) => (period.max(1), MAX_OCCURRENCES),
        Some(_) => (DAY, MAX_OCCURRENCES),
    };
    // Day 0 of Unix time was a Thursday.
    let is_weekend = |time: Time| matches!(time.div_euclid(DAY).rem_euclid(7), 2 | 3);
    let happens = move |&(turn, start): &(i64, Time)| match reservation.recurrence {
        Some(Recurrence::Weekdays { utc_offset }) if turn > 0 => !is_weekend(start + utc_offset),
        Some(Recurrence::Weekends { utc_offset }) if turn > 0 => is_weekend(start + utc_offset),
        _ => true,
    };
    (0..times as i64)
        .map(move |turn| (turn, reservation.start + turn * period))
        .take_while(move |&(turn, start)| turn == 0 || start <= last + PAST_THE_WINDOW)
        .filter(happens)
        .map(move |(_, start)| {
            let change = reservation.clock_changes.iter().rfind(|&&(from, _)| from <= start);
            start + change.map_or(0, |&(_, shift)| shift)
        })
        .map(move |start| start.max(now)..start + (reservation.end - reservation.start))
        .filter(|span| !span.is_empty() && !reservation.flags.floating)
}

/// What a reservation keeps from the jobs outside it.
pub fn reserved_resources(reservation: &Reservation, classes: &NodeClasses) -> Vec<NodeAssignment> {
    if reservation.cores.is_empty() {
        return reservation.nodes.iter().map(|node| classes.whole_node(node)).collect();
    }
    let assignment = |&(node, cores): &(NodeId, u32)| {
        let class = classes.of(node);
        let held = Resources { cpus: cores.saturating_mul(class.node.cpus_per_core), ..Resources::default() };
        classes.assign(node, &held, classes.cpu_scale)
    };
    reservation.cores.iter().map(assignment).collect()
}

/// Whether the jobs of the reservation `own` may use the whole nodes that `other` reserves.
pub fn opens_nodes_of(own: &Reservation, other: &Reservation) -> bool {
    let overrides = own.flags.maintenance || (own.flags.overlap && !other.flags.maintenance);
    (std::ptr::eq(own, other) || overrides) && !other.confines_to_cores()
}
