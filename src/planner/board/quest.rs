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
use crate::planner::timeline::Probe;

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
    pub proved: bool,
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
        let mut offers = vec![Vec::new(); quest.parts.len()];
        let (mut proved, mut held_by) = (true, None);
        let (mut turn, mut agreed) = (0, 0);
        while start <= last {
            if agreed <= 1
                && let Some((free, claim)) = self.pools.delay(quest.claims, start, quest.duration())
            {
                (start, held_by, agreed) = (self.grid.round_up(free), Some(claim), 0);
                continue;
            }
            if agreed == quest.parts.len() {
                match seat_all(quest.parts, &self.inventory, std::mem::take(&mut offers)) {
                    Seating::Found(seats) => return Ok(Some(Found { start, seats, proved, held_by })),
                    Seating::GaveUp => proved = false,
                    Seating::Impossible => {}
                }
                let later = self.releases.iter().find(|&&time| time > start);
                (start, held_by, agreed) = (later.copied().unwrap_or(Time::MAX), None, 0);
                offers.resize(quest.parts.len(), Vec::new());
                continue;
            }
            let Some((fits, offered)) = self.offers(quest, turn, start..=last, meter)? else { break };
            if fits > start {
                (start, held_by, agreed) = (fits, None, 0);
            }
            offers[turn] = offered;
            (turn, agreed) = ((turn + 1) % quest.parts.len(), agreed + 1);
        }
        Ok(None)
    }

    /// The first of `starts` at which one part of the quest fits alone, and what the nodes offer it then.
    pub fn offers(
        &mut self,
        quest: &Quest<'_, 'c>,
        part: usize,
        starts: RangeInclusive<Time>,
        meter: &mut Meter,
    ) -> Result<Option<(Time, Vec<Offer>)>, Stop> {
        let view = self.view(&quest.outlook(part));
        let Self { inventory, tenants, grid, releases, views, memo, .. } = self;
        let part = quest.parts[part];
        let probe = Probe { part, duration: part.duration + quest.extra, inventory, tenants, grid, releases };
        views.get(view).earliest(&probe, starts, memo, meter)
    }
}
