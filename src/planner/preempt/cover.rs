//! The cheapest set of one node's occupants whose eviction makes room there.

use super::problem::{CandidateNode, CandidateUse};
use crate::planner::request::NodeDemand;
use crate::planner::resources::{Amount, ResourceVec};

/// What a search has decided about a suspect.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fixed {
    /// It may go, at this price for each of its nodes.
    Undecided(i128),
    Evict,
    Keep,
}

#[derive(Clone, Default)]
pub struct Cover {
    pub cost: i128,
    pub candidates: Vec<u32>,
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
    free: Vec<ResourceVec>,
    staying: Vec<bool>,
    best: Option<i128>,
    best_staying: Vec<bool>,
    stop_at: u64,
}

#[derive(Clone, Copy)]
struct Open {
    candidate: u32,
    price: i128,
    resources: ResourceVec,
    lasts: usize,
}

impl CoverSearch {
    pub fn new(step_limit: u64) -> Self {
        Self { step_limit, ..Self::default() }
    }

    pub fn cheapest(
        &mut self,
        site: &CandidateNode,
        demand: &NodeDemand,
        verdicts: &[Fixed],
    ) -> Option<Cover> {
        self.steps += 1;
        self.free.clear();
        self.free.extend(site.minima());
        self.open.clear();
        for &CandidateUse { candidate, resources, lasts } in &site.occupants {
            match verdicts[candidate as usize] {
                Fixed::Undecided(price) => self.open.push(Open { candidate, price, resources, lasts }),
                Fixed::Keep => self.shift(-resources, lasts),
                Fixed::Evict => {}
            }
        }
        if !self.fits(demand) {
            return None;
        }
        self.open.sort_unstable_by_key(|open| {
            std::cmp::Reverse((open.resources, open.lasts, open.price, open.candidate))
        });
        self.staying.clear();
        self.staying.resize(self.open.len(), false);
        (self.best, self.stop_at) = (None, self.steps + self.step_limit);
        self.decide(0, 0, demand);
        let going = self.open.iter().zip(&self.best_staying).filter(|(_, stays)| !**stays);
        Some(Cover { cost: self.best?, candidates: going.map(|(open, _)| open.candidate).collect() })
    }

    fn shift(&mut self, resources: ResourceVec, lasts: usize) {
        self.free[..lasts].iter_mut().for_each(|free| *free = *free + resources);
    }

    fn fits(&self, demand: &NodeDemand) -> bool {
        self.free.iter().copied().reduce(ResourceVec::lesser).is_some_and(|free| demand.fits(&free))
    }

    /// Decides the occupants from `first` on. Of alike ones only the number that stay is a choice.
    fn decide(&mut self, first: usize, cost: i128, demand: &NodeDemand) {
        let Some(&Open { resources, lasts, .. }) = self.open.get(first) else {
            self.best = Some(cost);
            self.best_staying.clone_from(&self.staying);
            return;
        };
        let is_alike = |open: &&Open| (open.resources, open.lasts) == (resources, lasts);
        let end = first + self.open[first..].iter().take_while(is_alike).count();
        let mut stay = first;
        while stay < end {
            self.shift(-resources, lasts);
            if !self.fits(demand) {
                self.shift(resources, lasts);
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
                    self.decide(end, cost, demand);
                } else {
                    self.gave_up = true;
                }
            }
            if stay == first {
                return;
            }
            stay -= 1;
            self.staying[stay] = false;
            self.shift(resources, lasts);
            cost += self.open[stay].price;
        }
    }
}
