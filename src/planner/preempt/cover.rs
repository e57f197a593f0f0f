//! The cheapest set of jobs on one node whose preemption frees enough resources there.

use super::problem::{CandidateNode, CandidateUse};
use crate::planner::request::NodeDemand;
use crate::planner::resources::{Amount, ResourceVec};

/// What a search has decided about a candidate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fixed {
    /// It may be preempted, at this price for each of its nodes.
    Undecided(i128),
    Evict,
    Keep,
}

#[derive(Clone, Default)]
pub struct Cover {
    pub cost: i128,
    pub candidates: Vec<usize>,
    /// No undecided candidate can stay on the node.
    pub is_forced: bool,
}

/// Keeps its buffers from one node to the next.
#[derive(Default)]
pub struct CoverSearch {
    /// The most steps for one node.
    pub step_limit: u64,
    pub steps: u64,
    pub gave_up: bool,
    /// The undecided candidates, equal ones together and the most expensive first.
    open: Vec<Open>,
    /// The free resources at each of the node's minima.
    free: Vec<ResourceVec>,
    staying: Vec<bool>,
    best: Option<i128>,
    best_staying: Vec<bool>,
    stop_at: u64,
}

#[derive(Clone, Copy)]
struct Open {
    candidate: usize,
    price: i128,
    resources: ResourceVec,
    minima_covered: usize,
}

impl CoverSearch {
    pub fn new(step_limit: u64) -> Self {
        Self { step_limit, ..Self::default() }
    }

    pub fn cheapest(&mut self, node: &CandidateNode, demand: &NodeDemand, fixed: &[Fixed]) -> Option<Cover> {
        self.steps += 1;
        self.free.clear();
        self.free.extend(node.minima());
        self.open.clear();
        for &CandidateUse { candidate, resources, minima_covered } in &node.uses {
            match fixed[candidate] {
                Fixed::Undecided(price) => {
                    self.open.push(Open { candidate, price, resources, minima_covered })
                }
                Fixed::Keep => self.shift(-resources, minima_covered),
                Fixed::Evict => {}
            }
        }
        if !self.fits(demand) {
            return None;
        }
        self.open.sort_unstable_by_key(|open| {
            std::cmp::Reverse((open.resources, open.minima_covered, open.price, open.candidate))
        });
        self.staying.clear();
        self.staying.resize(self.open.len(), false);
        (self.best, self.stop_at) = (None, self.steps + self.step_limit);
        self.decide(0, 0, demand);
        let going = self.open.iter().zip(&self.best_staying).filter(|(_, stays)| !**stays);
        let candidates: Vec<usize> = going.map(|(open, _)| open.candidate).collect();
        Some(Cover { cost: self.best?, is_forced: candidates.len() == self.open.len(), candidates })
    }

    fn shift(&mut self, resources: ResourceVec, minima_covered: usize) {
        self.free[..minima_covered].iter_mut().for_each(|free| *free = *free + resources);
    }

    fn fits(&self, demand: &NodeDemand) -> bool {
        self.free.iter().copied().reduce(ResourceVec::lesser).is_some_and(|free| demand.fits(&free))
    }

    /// Decides the candidates from `first` on. Among equal ones, only the number that stay is a choice.
    fn decide(&mut self, first: usize, cost: i128, demand: &NodeDemand) {
        let Some(&Open { resources, minima_covered, .. }) = self.open.get(first) else {
            self.best = Some(cost);
            self.best_staying.clone_from(&self.staying);
            return;
        };
        let is_alike = |open: &&Open| (open.resources, open.minima_covered) == (resources, minima_covered);
        let end = first + self.open[first..].iter().take_while(is_alike).count();
        let mut stay = first;
        while stay < end {
            self.shift(-resources, minima_covered);
            if !self.fits(demand) {
                self.shift(resources, minima_covered);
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
            self.shift(resources, minima_covered);
            cost += self.open[stay].price;
        }
    }
}
