//! The cheapest victims for components that take the same load on each of a fixed number of nodes.
//!
//! Each node has a cheapest cover, and an assignment picks the nodes. That is exact while every victim
//! has one node. A wider victim's cost is split over its nodes, which gives a lower bound, and the
//! search branches on whether it goes.

use std::collections::BTreeSet;

use super::cover::{Cover, CoverSearch, Fixed};
use super::harm::COST_STEP;
use super::problem::{CandidateStatus, UsableNode};
use super::simulator::FitSimulator;
use crate::model::Stop;
use crate::planner::budget::Budget;
use crate::planner::request::{NodeDemand, NodeShare};
use crate::planner::select::{Rank, assign};

/// The steps for the covers of all nodes, and for the branching after them.
const COVER_STEPS: u64 = 1 << 20;
const BRANCH_STEPS: u64 = 1 << 17;
const MAX_DEPTH: usize = 1024;

/// Some of a part's nodes: the required ones, or the others. Alike parts are one taker.
struct Demand {
    alt: usize,
    share: NodeShare,
    count: usize,
    /// In the order of the part's reach: what the load takes, and the cover for it.
    demands: Vec<Option<NodeDemand>>,
    covers: Vec<Option<Cover>>,
    by_cost: BTreeSet<(i128, Rank, u32)>,
}

pub struct Branch<'a, 'c> {
    simulator: &'a FitSimulator<'a, 'c>,
    takers: Vec<Demand>,
    takers_of: Vec<Vec<usize>>,
    verdicts: Vec<Fixed>,
    /// For each suspect, the most of its nodes that a seating can use.
    widths: Vec<u32>,
    covers: CoverSearch,
    stop_at: u64,
    best: Option<(i128, Vec<u32>)>,
    optimal: bool,
}

/// The suspects that must go for `spread[alt]` nodes and load, and whether none cost less.
/// Only those that `simulator` has as gone may go.
pub fn cheapest(
    simulator: &FitSimulator,
    spread: &[(u32, NodeShare)],
    budget: &mut Budget,
) -> Result<Option<(Vec<bool>, bool)>, Stop> {
    let mut search = Branch::new(simulator, spread);
    for taker in 0..search.takers.len() {
        for place in 0..search.takers[taker].demands.len() {
            if place % 64 == 0 {
                budget.poll()?;
            }
            search.update_cover(taker, place);
        }
    }
    search.stop_at = search.covers.steps + BRANCH_STEPS;
    search.explore(0, 0, budget)?;
    let optimal = search.optimal && !search.covers.gave_up;
    Ok(search.best.map(|(_, victims)| {
        let mut gone: Vec<bool> = search.verdicts.iter().map(|verdict| *verdict == Fixed::Evict).collect();
        victims.into_iter().for_each(|candidate| gone[candidate as usize] = true);
        (gone, optimal)
    }))
}

fn takers(simulator: &FitSimulator, spread: &[(u32, NodeShare)]) -> Vec<Demand> {
    let mut takers: Vec<Demand> = Vec::new();
    for (at, (alt, &(nodes, share))) in simulator.alts.iter().zip(spread).enumerate() {
        let reach = &simulator.problem.reach[at];
        let is_alike = |taker: &&mut Demand| {
            let (other, other_reach) = (simulator.alts[taker.alt], &simulator.problem.reach[taker.alt]);
            (taker.share, &other.geometry.node_request, other.sharing, other_reach.len())
                == (share, &alt.geometry.node_request, alt.sharing, reach.len())
                && other.set_rules.required.is_empty()
                && alt.set_rules.required.is_empty()
                && other_reach.iter().zip(reach).all(|(theirs, ours)| theirs.site == ours.site)
        };
        if let Some(alike) = takers.iter_mut().find(is_alike) {
            alike.count += nodes as usize;
            continue;
        }
        let required = alt.set_rules.required.len();
        for (count, is_required) in [(required, true), ((nodes as usize).saturating_sub(required), false)] {
            let demand = |reach: &UsableNode| {
                let node = reach.offer.node();
                let serves = alt.set_rules.is_required(reach.offer.node()) == is_required;
                let demand = match share == alt.geometry.min_share() {
                    true => Some(*alt.min_demand(simulator.classes, node)),
                    false => alt.geometry.demand(simulator.classes.of(node), share),
                };
                demand.filter(|demand| serves && demand.alloc.cpus <= reach.open_cpus)
            };
            if count > 0 {
                let (demands, covers) = (reach.iter().map(demand).collect(), vec![None; reach.len()]);
                takers.push(Demand { alt: at, share, count, demands, covers, by_cost: BTreeSet::new() });
            }
        }
    }
    takers
}

impl<'a, 'c> Branch<'a, 'c> {
    fn new(simulator: &'a FitSimulator<'a, 'c>, spread: &[(u32, NodeShare)]) -> Self {
        let takers = takers(simulator, spread);
        let mut takers_of = vec![Vec::new(); simulator.alts.len()];
        takers.iter().enumerate().for_each(|(at, taker)| takers_of[taker.alt].push(at));
        let mut reached = vec![0; takers.len()];
        let mut width = |sites: &[u32]| {
            reached.fill(0);
            let visits = sites.iter().flat_map(|&site| &simulator.components_on[site as usize]);
            visits.flat_map(|&(alt, _)| &takers_of[alt as usize]).for_each(|&taker| reached[taker] += 1);
            let usable = reached.iter().zip(&takers).map(|(reached, taker)| taker.count.min(*reached));
            usable.sum::<usize>().min(sites.len())
        };
        let candidates = &simulator.problem.candidates;
        let widths: Vec<u32> =
            candidates.iter().map(|candidate| width(&candidate.sites).max(1) as u32).collect();
        let verdicts =
            candidates.iter().zip(&simulator.gone).zip(&widths).map(|((candidate, may_go), &width)| {
                match candidate.status {
                    _ if !may_go => Fixed::Keep,
                    CandidateStatus::Running => Fixed::Undecided(candidate.cost / i128::from(width)),
                    CandidateStatus::Preempted | CandidateStatus::EndingSoon => Fixed::Evict,
                }
            });
        let verdicts = verdicts.collect();
        let places = takers.iter().map(|taker| taker.demands.len() as u64).sum::<u64>();
        let covers = CoverSearch::new((COVER_STEPS / places.max(1)).clamp(32, 1 << 14));
        Self { simulator, takers, takers_of, verdicts, widths, covers, stop_at: 0, best: None, optimal: true }
    }

    fn update_cover(&mut self, taker: usize, place: usize) {
        let (problem, taker) = (self.simulator.problem, &mut self.takers[taker]);
        let (Some(demand), reach) = (&taker.demands[place], &problem.reach[taker.alt][place]) else { return };
        let cover = self.covers.cheapest(&problem.sites[reach.site as usize], demand, &self.verdicts);
        let entry = |cover: &Cover| (cover.cost, reach.offer.rank, place as u32);
        let (old, new) = (taker.covers[place].as_ref().map(entry), cover.as_ref().map(entry));
        if old != new {
            old.map(|old| taker.by_cost.remove(&old));
            taker.by_cost.extend(new);
        }
        taker.covers[place] = cover;
    }

    fn rule(&mut self, candidate: u32, verdict: Fixed) {
        self.verdicts[candidate as usize] = verdict;
        let simulator = self.simulator;
        for &site in &simulator.problem.candidates[candidate as usize].sites {
            for &(alt, place) in &simulator.components_on[site as usize] {
                for at in 0..self.takers_of[alt as usize].len() {
                    self.update_cover(self.takers_of[alt as usize][at], place as usize);
                }
            }
        }
    }

    /// The cheapest seating at the split prices: its cost, and a mention of each suspect for each node.
    fn relax(&mut self) -> Option<(i128, Vec<u32>)> {
        let wanted: Vec<usize> = self.takers.iter().map(|taker| taker.count).collect();
        let enough = wanted.iter().sum();
        let cheapest = |taker: &Demand| taker.by_cost.iter().take(enough).copied().collect::<Vec<_>>();
        let lists: Vec<_> = self.takers.iter().map(cheapest).collect();
        let choice = |&(cost, rank, _): &(i128, Rank, u32)| (cost, rank.node);
        let choices: Vec<Vec<_>> = lists.iter().map(|list| list.iter().map(choice).collect()).collect();
        self.covers.steps += choices.iter().map(|list| list.len() as u64 / 4).sum::<u64>();
        let held = assign(&wanted, &choices, &mut self.covers.steps)?;
        let (mut cost, mut mentions) = (0, Vec::new());
        for ((taker, list), positions) in self.takers.iter().zip(&lists).zip(held) {
            for cover in positions.into_iter().filter_map(|at| taker.covers[list[at].2 as usize].as_ref()) {
                cost += cover.cost;
                mentions.extend(&cover.candidates);
            }
        }
        mentions.sort_unstable();
        Some((cost, mentions))
    }

    fn explore(&mut self, paid: i128, depth: usize, budget: &mut Budget) -> Result<(), Stop> {
        budget.poll()?;
        let Some((split_cost, mentions)) = self.relax() else { return Ok(()) };
        let candidates = &self.simulator.problem.candidates;
        let used = || mentions.chunk_by(u32::eq).map(|same| (same[0], same.len() as u32));
        let whole_cost =
            paid + used().map(|(candidate, _)| candidates[candidate as usize].cost).sum::<i128>();
        if self.best.as_ref().is_none_or(|(best, _)| whole_cost < *best) {
            let paid_for = (0..).zip(&self.verdicts).filter(|(_, verdict)| **verdict == Fixed::Evict);
            let victims =
                paid_for.map(|(candidate, _)| candidate).chain(used().map(|(candidate, _)| candidate));
            self.best = Some((whole_cost, victims.collect()));
        }
        let underpaid = |&(candidate, uses): &(u32, u32)| {
            let width = self.widths[candidate as usize];
            candidates[candidate as usize].cost / i128::from(width) * i128::from(width.saturating_sub(uses))
        };
        let Some((candidate, uses)) = used().filter(|used| underpaid(used) > 0).max_by_key(underpaid) else {
            return Ok(());
        };
        let (undecided, cost) = (self.verdicts[candidate as usize], candidates[candidate as usize].cost);
        let mut branches = [(Fixed::Keep, paid), (Fixed::Evict, paid + cost)];
        if uses * 2 > self.widths[candidate as usize] {
            branches.reverse();
        }
        for (verdict, paid_then) in branches {
            let bound = (paid + split_cost).max(paid_then);
            if self.best.as_ref().is_some_and(|(best, _)| bound > best - COST_STEP) {
                continue;
            }
            if self.covers.steps > self.stop_at || depth == MAX_DEPTH {
                self.optimal = false;
                break;
            }
            self.rule(candidate, verdict);
            self.explore(paid_then, depth + 1, budget)?;
        }
        if self.verdicts[candidate as usize] != undecided {
            self.rule(candidate, undecided);
        }
        Ok(())
    }
}
