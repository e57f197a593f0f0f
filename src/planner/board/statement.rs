//! All that one decision does, as a value. Searches return one and only `apply` consumes it, so a
//! decision that fails or is interrupted leaves no trace, and none can be half made.

use super::{Board, Guest, Stay, Who};
use crate::model::{Eviction, NodeSet, Placement, Seconds, Share, Slot, Time};
use crate::planner::demand::Part;
use crate::planner::inventory::Inventory;
use crate::planner::placement::Seat;
use crate::planner::pools::Claim;
use crate::planner::room::Take;

#[must_use]
pub struct Statement<'c> {
    pub who: Who,
    pub held_from: Time,
    pub start: Time,
    pub bookings: Vec<Booking<'c>>,
    pub claims: Vec<Claim>,
    /// Each victim's index in `Cluster::jobs`, with its eviction.
    pub victims: Vec<(usize, Eviction)>,
    pub optimal: bool,
}

pub struct Booking<'c> {
    pub guest: Guest<'c>,
    pub duration: Seconds,
    /// By node.
    pub seats: Vec<Seat>,
}

impl<'c> Booking<'c> {
    pub fn all(parts: &[&Part<'c>], seats: Vec<Vec<Seat>>) -> Vec<Self> {
        parts
            .iter()
            .zip(seats)
            .map(|(part, seats)| Self { guest: part.guest, duration: part.duration, seats })
            .collect()
    }

    /// Its seats, with the nodes on which it takes the same gathered together.
    pub fn allocation(&self, inventory: &Inventory) -> Vec<Share> {
        let mut alike: Vec<(usize, Take, NodeSet)> = Vec::with_capacity(1);
        for &Seat { node, take } in &self.seats {
            let class = inventory.class_index(node);
            match alike.iter_mut().rev().find(|(other, same, _)| (*other, *same) == (class, take)) {
                Some((.., nodes)) => drop(nodes.insert(node)),
                None => alike.push((class, take, NodeSet::from([node]))),
            }
        }
        let mut shares: Vec<Share> = Vec::with_capacity(alike.len());
        for (class, take, nodes) in alike {
            let each = inventory.classes[class].resources(&take);
            match shares.iter_mut().find(|share| share.each == each) {
                Some(share) => share.nodes |= nodes,
                None => shares.push(Share { nodes, each }),
            }
        }
        shares
    }
}

impl Statement<'_> {
    pub fn duration(&self) -> Seconds {
        self.bookings.iter().map(|booking| booking.duration).max().unwrap_or(0)
    }

    pub fn seats(&self) -> impl Iterator<Item = &Seat> {
        self.bookings.iter().flat_map(|booking| &booking.seats)
    }
}

impl<'c> Board<'c> {
    /// Returns the slot, and the evictions of its victims.
    pub fn apply(&mut self, statement: Statement<'c>) -> (Slot, Vec<Eviction>) {
        let duration = statement.duration();
        if matches!(statement.who, Who::Fence(_)) {
            self.fenced.extend(statement.seats().map(|seat| seat.node));
        }
        let Statement { who, held_from, start, bookings, claims, victims, optimal } = statement;
        victims.iter().for_each(|(job, eviction)| self.doom(*job, eviction));
        self.pools.hold(&claims, held_from..start + duration);
        let place = |booking: Booking<'c>| {
            self.book(
                Stay { who, span: held_from..start + booking.duration, guest: Some(booking.guest) },
                &booking.seats,
            );
            Placement {
                partition: booking.guest.partition.into(),
                allocation: booking.allocation(&self.inventory),
            }
        };
        let placements = bookings.into_iter().map(place).collect();
        let evictions: Vec<Eviction> = victims.into_iter().map(|(_, eviction)| eviction).collect();
        let victims = evictions.iter().map(|eviction| eviction.run).collect();
        (Slot { held_from, start, duration, placements, deadline: None, victims, optimal }, evictions)
    }
}
