//! The earliest start of a whole job. Its components' starts leapfrog until they meet.

use std::ops::RangeInclusive;
use std::rc::Rc;

use super::{Board, Outlook};
use crate::model::{Seconds, Stop, Time};
use crate::planner::demand::Part;
use crate::planner::meter::Meter;
use crate::planner::placement::{Offer, Seat, Seating, seat_all};
use crate::planner::pools::Claim;
use crate::planner::prey::Prey;
use crate::planner::timeline::{Memo, Probe, Timeline, next_release, nodes_in};

#[derive(Clone)]
pub struct Quest<'a, 'c> {
    pub parts: &'a [&'a Part<'c>],
    /// For each part, the jobs that it takes to be gone. Empty for a start without preemption.
    pub prey: &'a [Option<Rc<Prey>>],
    pub claims: &'a [Claim],
    /// Added to each part's duration: the wait for victims, or less than nothing under `--time-min`.
    pub extra: Seconds,
    pub starts: RangeInclusive<Time>,
}

pub struct Found {
    pub start: Time,
    pub seats: Vec<Vec<Seat>>,
    /// No earlier start was passed over for want of a way to seat the components.
    pub optimal: bool,
    /// The claim that set the start, if nodes did not.
    pub held_by: Option<Claim>,
}

impl<'c> Quest<'_, 'c> {
    pub fn outlook(&self, part: usize) -> Outlook {
        Outlook {
            prey: self.prey.get(part).cloned().flatten(),
            reservation: self.parts[part].guest.reservation,
        }
    }

    pub fn duration(&self) -> Seconds {
        self.parts.iter().map(|part| part.duration).max().unwrap_or(0) + self.extra
    }

    /// The most nodes that a part could want to choose from among nodes that differ only in their name.
    fn enough_alike(&self, part: usize) -> usize {
        let part = self.parts[part];
        if !part.layout.is_free() || part.cluster.settings.backfill.busy_nodes {
            return usize::MAX;
        }
        let most = |other: &&Part| {
            if other.shape.is_fixed() && !other.shape.widens {
                other.shape.fewest_nodes
            } else {
                other.shape.most_nodes
            }
        };
        let rivals = self
            .parts
            .iter()
            .filter(|other| std::ptr::eq(**other, part) || other.field.overlaps(&part.field));
        rivals.map(|other| most(other) as usize).sum()
    }

    /// The starts that are open to every part.
    pub fn open_starts(&self) -> RangeInclusive<Time> {
        let narrow = |open: RangeInclusive<Time>, part: &&Part| {
            *open.start().max(part.starts.start())..=*open.end().min(part.starts.end())
        };
        self.parts.iter().fold(self.starts.clone(), narrow)
    }
}

impl<'c> Board<'c> {
    pub fn earliest(&mut self, quest: &Quest<'_, 'c>, meter: &mut Meter) -> Result<Option<Found>, Stop> {
        let (mut start, last) = quest.open_starts().into_inner();
        let (mut optimal, mut held_by) = (true, None);
        'starts: while let Some((opens, claim)) = self.opening(quest, start..=last) {
            held_by = if opens > start { claim } else { held_by };
            start = opens;
            let mut offers = Vec::with_capacity(quest.parts.len());
            for part in 0..quest.parts.len() {
                let (timeline, probe, memo) = self.probe(quest, part);
                let probe = Probe { enough: quest.enough_alike(part), ..probe };
                let Some((fits, offered)) = timeline.earliest(&probe, start..=last, memo, meter)? else {
                    break 'starts;
                };
                if fits > start {
                    (start, held_by) = (fits, None);
                    if quest.parts.len() > 1
                        || self.pools.delay(quest.claims, start, quest.duration()).is_some()
                    {
                        continue 'starts;
                    }
                }
                offers.push(offered);
            }
            let offered: Vec<usize> = offers.iter().map(Vec::len).collect();
            match seat_all(quest.parts, &self.inventory, offers) {
                Seating::Found(seats) => return Ok(Some(Found { start, seats, optimal, held_by })),
                Seating::GaveUp => optimal = false,
                Seating::Impossible => {}
            }
            (start, held_by) = (self.next_chance(quest, start, &offered), None);
        }
        Ok(None)
    }

    /// The next start that is worth a try, when each part had so many offers at `start` and yet they
    /// could not be seated together.
    fn next_chance(&mut self, quest: &Quest<'_, 'c>, start: Time, offered: &[usize]) -> Time {
        let mut usable_from = vec![Time::MAX; self.inventory.node_count()];
        let mut more_on_offer = Time::MAX;
        for (at, part) in quest.parts.iter().enumerate() {
            let (timeline, Probe { inventory, duration, .. }, _) = self.probe(quest, at);
            let mut usable_now = 0;
            for node in nodes_in(&part.field.words) {
                let time =
                    timeline.node(node).earliest(start, duration, &part.least(inventory, node).take.room);
                usable_from[node as usize] = usable_from[node as usize].min(time);
                if time == start { usable_now += 1 } else { more_on_offer = more_on_offer.min(time) }
            }
            // Otherwise a node may come to offer more without its room for the least load changing.
            if !part.shape.is_fixed() || usable_now > offered[at] {
                more_on_offer = start;
            }
        }
        let wanted: usize = quest.parts.iter().map(|part| part.shape.fewest_nodes as usize).sum();
        let last = wanted.min(usable_from.len()) - 1;
        let enough_nodes = *usable_from.select_nth_unstable(last).1;
        next_release(&self.releases, start.max(enough_nodes.max(more_on_offer) - 1))
    }

    /// The first of `starts` that neither a claim nor any part's index rules out, and the claim that set it.
    fn opening(
        &mut self,
        quest: &Quest<'_, 'c>,
        starts: RangeInclusive<Time>,
    ) -> Option<(Time, Option<Claim>)> {
        let ((mut start, last), count) = (starts.into_inner(), quest.parts.len());
        let (mut held_by, mut turn, mut agreed) = (None, 0, 0);
        while start <= last {
            if agreed < count && count > 1 {
                let (timeline, probe, memo) = self.probe(quest, turn);
                let opens = timeline.opening(&probe, start..=last, memo).time;
                if opens > start {
                    (start, held_by, agreed) = (opens, None, 0);
                }
                (turn, agreed) = ((turn + 1) % count, agreed + 1);
            } else if let Some((free, claim)) = self.pools.delay(quest.claims, start, quest.duration()) {
                (start, held_by, agreed) = (self.grid.round_up(free), Some(claim), 0);
            } else {
                return Some((start, held_by));
            }
        }
        None
    }

    /// The first of `starts` at which one part of the quest fits alone, and what all nodes offer it then.
    pub fn offers(
        &mut self,
        quest: &Quest<'_, 'c>,
        part: usize,
        starts: RangeInclusive<Time>,
        meter: &mut Meter,
    ) -> Result<Option<(Time, Vec<Offer>)>, Stop> {
        let (timeline, probe, memo) = self.probe(quest, part);
        timeline.earliest(&probe, starts, memo, meter)
    }

    fn probe<'a>(
        &'a mut self,
        quest: &Quest<'a, 'c>,
        part: usize,
    ) -> (&'a mut Timeline<'c>, Probe<'a, 'c>, &'a mut Memo) {
        let view = self.view(&quest.outlook(part));
        let Self { inventory, tenants, grid, releases, views, memo, .. } = self;
        let part = quest.parts[part];
        (
            views.get(view),
            Probe {
                part,
                duration: part.duration + quest.extra,
                enough: usize::MAX,
                inventory,
                tenants,
                grid,
                releases,
            },
            memo,
        )
    }
}
