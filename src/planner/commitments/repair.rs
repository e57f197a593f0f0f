//! Replaces the nodes that a commitment has lost, and keeps all else.

use super::pinned::{Pinned, holds_request, offer_within};
use super::review::{Review, Standing};
use crate::model::{Change, Commitment, Entry, Eviction, NodeSet, ReleaseCause, Time};
use crate::planner::board::Quest;
use crate::planner::demand::{Load, Part};
use crate::planner::meter::Meter;
use crate::planner::placement::Seat;
use crate::planner::victims;

const MAX_REPAIRS: u32 = 2;

struct Replacement {
    /// For each component that lost nodes, in order.
    seats: Vec<Vec<Seat>>,
    victims: Vec<usize>,
    clear_at: Time,
}

impl<'c> Review<'_, '_, 'c> {
    /// Returns the commitment's entry, or releases it.
    pub fn repair(
        &mut self,
        mut commitment: Commitment,
        mut pinned: Pinned<'c>,
        mut nodes: Standing,
    ) -> Option<Entry> {
        let lost_names = self.names(&nodes.lost);
        let kept: NodeSet = pinned
            .seats
            .iter()
            .flatten()
            .map(|seat| seat.node)
            .filter(|&node| !nodes.lost.contains(node))
            .collect();
        self.drop_victims(&mut commitment, |board, victim| {
            !board
                .lodgers
                .of(victim)
                .iter()
                .flat_map(|lodger| board.lodgers.seats(lodger))
                .any(|seat| kept.contains(seat.node))
        });
        let Some((victims, clear_at)) = self.mend(&commitment, &mut pinned, &nodes.lost) else {
            self.release(&commitment, ReleaseCause::BeyondRepair(lost_names));
            return None;
        };
        let now = self.board.grid.now;
        self.books.ledger.recent_fences.push((now, nodes.lost.len()));
        nodes.ready_at = nodes.ready_at.max(clear_at);
        if clear_at == now {
            nodes.busy -= &nodes.lost;
        }
        commitment.repairs += 1;
        commitment.expected_start = nodes.ready_at;
        self.books.changes.push(Change::Repaired(commitment.job, lost_names));
        Some(self.book(commitment, &pinned, &nodes, victims))
    }

    /// Puts new seats in the place of the lost ones. Returns their victims, and when they will be free.
    fn mend(
        &mut self,
        commitment: &Commitment,
        pinned: &mut Pinned<'c>,
        lost: &NodeSet,
    ) -> Option<(Vec<(usize, Eviction)>, Time)> {
        if commitment.repairs >= MAX_REPAIRS {
            return None;
        }
        let named = self.books.ledger.commitments.iter().flat_map(Commitment::nodes);
        let taken = named.filter_map(|name| self.directory.node(name)).collect::<NodeSet>() - lost;
        let is_lost = |seat: &Seat| lost.contains(seat.node);
        let damaged: Vec<usize> =
            pinned.waiting().filter(|&offset| pinned.seats[offset].iter().any(is_lost)).collect();
        let mut stand_ins = Vec::new();
        for &offset in &damaged {
            let (part, seats) = (&pinned.parts[offset], &pinned.seats[offset]);
            let loads = seats
                .iter()
                .filter(|seat| is_lost(seat))
                .filter_map(|seat| offer_within(self.board, part, seat));
            let most = |all: Load, each: Load| Load {
                tasks: all.tasks.max(each.tasks),
                dealt: all.dealt.max(each.dealt),
            };
            let load = loads.map(|offer| offer.load).fold(part.shape.least(), most);
            let count = seats.iter().filter(|seat| is_lost(seat)).count() as u32;
            stand_ins.push(self.board.surveyor().stand_in(part, count, load, &taken)?);
        }
        let replacement = self.replacement(commitment, &stand_ins.iter().collect::<Vec<_>>())?;
        for (&offset, new) in damaged.iter().zip(replacement.seats) {
            let seats = &mut pinned.seats[offset];
            seats.retain(|seat| !is_lost(seat));
            seats.extend(new);
            seats.sort_unstable_by_key(|seat| seat.node);
            holds_request(self.board, &pinned.parts[offset], seats).then_some(())?;
        }
        let victims = self.books.evictions_for(self.board, pinned.job, commitment.job, &replacement.victims);
        let within_caps = self.books.exceeded_cap(pinned.job, commitment.job, &victims, 0).is_none();
        within_caps.then_some((victims, replacement.clear_at))
    }

    fn replacement(&mut self, commitment: &Commitment, parts: &[&Part<'c>]) -> Option<Replacement> {
        let (now, kill_wait) = (self.board.grid.now, self.board.cluster.settings.kill_wait);
        let mut meter = Meter::unlimited();
        let extra = (commitment.expected_start - now).max(0);
        let quest = Quest { parts, prey: &[], claims: &[], extra, starts: now..=now };
        if let Some(found) = self.board.earliest(&quest, &mut meter).ok()? {
            return Some(Replacement { seats: found.seats, victims: Vec::new(), clear_at: now });
        }
        let prey: Vec<_> =
            parts.iter().map(|part| self.finder.of(self.board, self.books.policy, part)).collect();
        let in_time = |grace| now + grace + kill_wait <= commitment.deadline;
        let choice =
            victims::choose(self.board, &Quest { prey: &prey, ..quest }, in_time, &mut meter).ok()??;
        Some(Replacement { seats: choice.seats, victims: choice.victims, clear_at: choice.clear_at })
    }
}
