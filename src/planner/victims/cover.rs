//! The cheapest set of one node's occupants whose eviction makes room there.

use super::scene::Site;
use crate::planner::demand::Need;
use crate::planner::room::{Amount, Room};

/// What a search has decided about a suspect.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// It may go, at this price for each of its nodes.
    Undecided(i128),
    Goes,
    Stays,
}

#[derive(Clone, Default)]
pub struct Cover {
    pub cost: i128,
    pub suspects: Vec<u32>,
}

/// Keeps its buffers from one node to the next.
#[derive(Default)]
pub struct CoverSearch {
    /// The most steps for one node.
    pub step_limit: u64,
    pub steps: u64,
    pub gave_up: bool,
    /// The undecided occupants, alike ones together and the dearest first.
    open: Vec<Open>,
    /// The free room at each of the site's lows.
    free: Vec<Room>,
    staying: Vec<bool>,
    best: Option<i128>,
    best_staying: Vec<bool>,
    stop_at: u64,
}

#[derive(Clone, Copy)]
struct Open {
    suspect: u32,
    price: i128,
    room: Room,
    lasts: usize,
}

impl CoverSearch {
    pub fn new(step_limit: u64) -> Self {
        Self { step_limit, ..Self::default() }
    }

    pub fn cheapest(&mut self, site: &Site, need: &Need, verdicts: &[Verdict]) -> Option<Cover> {
        self.steps += 1;
        self.free.clear();
        self.free.extend(site.lows());
        self.open.clear();
        for occupant in &site.occupants {
            let (suspect, room, lasts) = (occupant.suspect, occupant.room, occupant.lasts);
            match verdicts[suspect as usize] {
                Verdict::Undecided(price) => self.open.push(Open { suspect, price, room, lasts }),
                Verdict::Stays => self.shift(-room, lasts),
                Verdict::Goes => {}
            }
        }
        if !self.fits(need) {
            return None;
        }
        self.open.sort_unstable_by_key(|open| {
            std::cmp::Reverse((open.room, open.lasts, open.price, open.suspect))
        });
        self.staying.clear();
        self.staying.resize(self.open.len(), false);
        (self.best, self.stop_at) = (None, self.steps + self.step_limit);
        self.decide(0, 0, need);
        let going = self.open.iter().zip(&self.best_staying).filter(|(_, stays)| !**stays);
        Some(Cover { cost: self.best?, suspects: going.map(|(open, _)| open.suspect).collect() })
    }

    fn shift(&mut self, room: Room, lasts: usize) {
        self.free[..lasts].iter_mut().for_each(|free| *free = *free + room);
    }

    fn fits(&self, need: &Need) -> bool {
        self.free.iter().copied().reduce(Room::lesser).is_some_and(|free| need.fits(&free))
    }

    /// Decides the occupants from `first` on. Of alike ones only the number that stay is a choice.
    fn decide(&mut self, first: usize, cost: i128, need: &Need) {
        let Some(&Open { room, lasts, .. }) = self.open.get(first) else {
            self.best = Some(cost);
            self.best_staying.clone_from(&self.staying);
            return;
        };
        let end = first
            + self.open[first..].iter().take_while(|open| (open.room, open.lasts) == (room, lasts)).count();
        let mut stay = first;
        while stay < end {
            self.shift(-room, lasts);
            if !self.fits(need) {
                self.shift(room, lasts);
                break;
            }
            self.staying[stay] = true;
            stay += 1;
        }
        let mut cost = cost + self.open[stay..end].iter().map(|open| open.price).sum::<i128>();
        loop {
            self.steps += 1;
            if self.best.is_none_or(|best| cost < best) {
                if self.best.is_none() || self.steps < self.stop_at {
                    self.decide(end, cost, need);
                } else {
                    self.gave_up = true;
                }
            }
            if stay == first {
                return;
            }
            stay -= 1;
            self.staying[stay] = false;
            self.shift(room, lasts);
            cost += self.open[stay].price;
        }
    }
}
