//! Books what is there before any planning: jobs, cleanup, hidden use and reservations.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Board, Stay, Who};
use crate::model::{Ledger, NEVER, NodeId, Recurrence, Reservation, Resources, Seconds, Stage, Time};
use crate::planner::inventory::Inventory;
use crate::planner::placement::Seat;
use crate::planner::room::Take;

const DAY: Seconds = 86_400;
/// A recurring reservation is booked so many times, which is over a month of an hourly one.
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

fn whole(inventory: &Inventory, node: NodeId) -> Seat {
    Seat { node, take: Take { room: inventory.class(node).capacity, ..Take::default() } }
}

/// What a reservation keeps from the jobs outside it.
pub fn reserved_seats(reservation: &Reservation, inventory: &Inventory) -> Vec<Seat> {
    if reservation.cores.is_empty() {
        return reservation.nodes.iter().map(|node| whole(inventory, node)).collect();
    }
    let seat = |&(node, cores): &(NodeId, u32)| {
        let class = inventory.class(node);
        let held = Resources { cpus: cores.saturating_mul(class.node.cpus_per_core), ..Resources::default() };
        Seat { node, take: class.take(&held, inventory.cpu_scale) }
    };
    reservation.cores.iter().map(seat).collect()
}

impl Board<'_> {
    /// A job cannot start on a node on which another is cleaning up.
    pub(super) fn completing_seats(&self) -> Vec<Seat> {
        let completing = (0..).zip(&self.cluster.nodes).filter(|(_, node)| node.state.completing);
        completing.map(|(node, _)| whole(&self.inventory, node)).collect()
    }

    pub(super) fn occupy(&mut self, ledger: &Ledger) {
        let (cluster, now) = (self.cluster, self.grid.now);
        let open = ledger.evictions.iter().filter(|eviction| eviction.stage != Stage::Gone);
        let evictions: FxHashMap<_, _> = open.map(|eviction| (eviction.run, eviction)).collect();
        for (at, job) in cluster.jobs.iter().enumerate() {
            for component in &job.components {
                if let Some(run) = &component.run {
                    self.lodge(at, component, run);
                }
            }
            if !evictions.is_empty()
                && let Some(eviction) = job.run_id().and_then(|run| evictions.get(&run))
            {
                self.doom(at, eviction);
            }
        }
        self.book_for(Who::Cleanup, now..now + 1, &self.completing_seats());
        let hidden = (0..).zip(&cluster.nodes).filter(|(_, node)| node.unexplained != Resources::default());
        let take = |node, held| self.inventory.class(node).take(held, self.inventory.cpu_scale);
        let hidden: Vec<Seat> =
            hidden.map(|(node, has)| Seat { node, take: take(node, &has.unexplained) }).collect();
        self.book_for(Who::Hidden, now..NEVER, &hidden);
        for (at, reservation) in cluster.reservations.iter().enumerate() {
            let seats = reserved_seats(reservation, &self.inventory);
            for span in occurrences(reservation, now, self.grid.horizon) {
                self.pools.hold_for_reservation(reservation, span.clone());
                self.book_for(Who::Reservation(at), span, &seats);
            }
        }
    }

    fn book_for(&mut self, who: Who, span: Range<Time>, seats: &[Seat]) {
        if !seats.is_empty() {
            self.book(Stay { who, span, guest: None }, seats);
        }
    }
}
