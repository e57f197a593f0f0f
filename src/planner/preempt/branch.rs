//! The cheapest victims for components that take the same share on each of a fixed number of nodes.
//!
//! Each node has a cheapest cover, and an assignment picks the nodes. That is exact while every victim
//! has one node. A wider victim's cost is split over its nodes, which gives a lower bound, and the
//! search branches on whether that victim is preempted. A component with rules on its set of nodes picks
//! them through `node_set`.

use std::collections::BTreeSet;

use super::cover::{Cover, CoverSearch, Fixed};
use super::harm::COST_STEP;
use super::node_set::{PricedNode, SetSearch};
use super::problem::{CandidateStatus, UsableNode};
use super::simulator::FitSimulator;
use crate::model::{NodeId, NodeSet, Stop};
use crate::planner::budget::Budget;
use crate::planner::request::{Alternative, NodeDemand, NodeShare, has_features};
use crate::planner::select::{Rank, assign};

/// The steps for the covers of all nodes, and for the branching after them.
const COVER_STEPS: u64 = 1 << 20;
const BRANCH_STEPS: u64 = 1 << 17;
/// Rules on the set of nodes make each branch dearer.
const BRANCH_STEPS_WITH_RULES: u64 = 1 << 19;
/// How many orders are tried for components with rules that compete for nodes.
const MAX_ORDERS: usize = 4;
const MAX_DEPTH: usize = 1024;

/// A component's required nodes, those for one feature count, or the others. Equal components share one.
struct Demand {
    alt: usize,
    share: NodeShare,
    count: usize,
    /// It stands for the whole component, whose nodes are chosen as a set.
    as_set: bool,
    /// For each usable node of the component: what the share needs there, and the cheapest victims for it.
    needs: Vec<Option<NodeDemand>>,
    covers: Vec<Option<Cover>>,
    by_cost: BTreeSet<(i128, Rank, usize)>,
}

pub struct Branch<'a, 'c> {
    simulator: &'a FitSimulator<'a, 'c>,
    demands: Vec<Demand>,
    demands_of: Vec<Vec<usize>>,
    fixed: Vec<Fixed>,
    /// For each candidate, the most of its nodes that the job can use.
    widths: Vec<u32>,
    covers: CoverSearch,
    /// The orders in which to serve the demands that are sets, and (`None`) all others.
    orders: Vec<Vec<Option<usize>>>,
    stop_at: u64,
    best: Option<(i128, Vec<usize>)>,
    optimal: bool,
}

/// The victims that give each component the node count and share in `spread`, and whether that is optimal.
/// Only candidates that `simulator` takes as gone are considered.
pub fn cheapest(
    simulator: &FitSimulator,
    spread: &[(u32, NodeShare)],
    budget: &mut Budget,
) -> Result<Option<(Vec<bool>, bool)>, Stop> {
    let mut search = Branch::new(simulator, spread);
    for demand in 0..search.demands.len() {
        for place in 0..search.demands[demand].needs.len() {
            if place % 64 == 0 {
                budget.poll()?;
            }
            search.update_cover(demand, place);
        }
    }
    let has_sets = search.demands.iter().any(|demand| demand.as_set);
    search.stop_at = search.covers.steps + if has_sets { BRANCH_STEPS_WITH_RULES } else { BRANCH_STEPS };
    search.explore(0, 0, budget)?;
    let optimal = search.optimal && !search.covers.gave_up;
    Ok(search.best.map(|(_, victims)| {
        let mut gone: Vec<bool> = search.fixed.iter().map(|value| *value == Fixed::Evict).collect();
        victims.into_iter().for_each(|candidate| gone[candidate] = true);
        (gone, optimal)
    }))
}

type NodeTest<'a> = Box<dyn Fn(NodeId) -> bool + 'a>;

fn any_node<'a>() -> NodeTest<'a> {
    Box::new(|_| true)
}

/// How many of its `nodes` must pass each test. No node counts twice.
fn kinds_of_node<'a>(alt: &'a Alternative, nodes: u32) -> Vec<(usize, NodeTest<'a>)> {
    let rules = &alt.set_rules;
    let mut kinds: Vec<(usize, NodeTest)> =
        vec![(rules.required.len(), Box::new(|node| rules.is_required(node)))];
    for &(count, feature) in &rules.counts {
        let has = move |node: NodeId| has_features(&alt.cluster.nodes[node as usize].features, feature);
        let given = rules.kept.iter().chain(rules.required.iter().copied()).filter(|&node| has(node)).count();
        kinds.push((
            (count as usize).saturating_sub(given),
            Box::new(move |node| has(node) && !rules.is_required(node)),
        ));
    }
    let others = (nodes as usize).saturating_sub(kinds.iter().map(|(count, _)| count).sum());
    kinds.push((others, Box::new(|node| !rules.is_required(node))));
    kinds
}

/// One order is enough unless a demand that is a set competes with another for nodes.
fn orders(simulator: &FitSimulator, demands: &[Demand]) -> Vec<Vec<Option<usize>>> {
    let mut order: Vec<_> = (0..demands.len()).filter(|&at| demands[at].as_set).map(Some).collect();
    let claims = |demand: &Demand| {
        let (rules, usable) = (&simulator.alts[demand.alt].set_rules, &simulator.problem.usable[demand.alt]);
        usable.iter().flat_map(|each| rules.claimed_with(each.offer.node())).collect::<NodeSet>()
    };
    let claims: Vec<NodeSet> = demands.iter().filter(|_| !order.is_empty()).map(claims).collect();
    let competes =
        |&at: &usize| (0..claims.len()).any(|other| other != at && !claims[at].is_disjoint(&claims[other]));
    let any_competes = order.iter().flatten().any(competes);
    order.extend(demands.iter().any(|demand| !demand.as_set).then_some(None));
    let rotated = |first: usize| [&order[first..], &order[..first]].concat();
    (0..if any_competes { order.len().min(MAX_ORDERS) } else { 1 }).map(rotated).collect()
}

fn demands(simulator: &FitSimulator, spread: &[(u32, NodeShare)]) -> Vec<Demand> {
    let mut demands: Vec<Demand> = Vec::new();
    for (at, (alt, &(nodes, share))) in simulator.alts.iter().zip(spread).enumerate() {
        let usable = &simulator.problem.usable[at];
        let is_alike = |demand: &&mut Demand| {
            let (other, other_usable) = (simulator.alts[demand.alt], &simulator.problem.usable[demand.alt]);
            (demand.share, &other.geometry.node_request, other.sharing, other_usable.len())
                == (share, &alt.geometry.node_request, alt.sharing, usable.len())
                && !other.set_rules.is_binding()
                && !alt.set_rules.is_binding()
                && other_usable.iter().zip(usable).all(|(theirs, ours)| theirs.node_idx == ours.node_idx)
        };
        if let Some(alike) = demands.iter_mut().find(is_alike) {
            alike.count += nodes as usize;
            continue;
        }
        let rules = &alt.set_rules;
        let as_set = rules.contiguous || rules.topology_binds() || rules.whole_units.is_some();
        for (count, serves) in
            if as_set { vec![(nodes as usize, any_node())] } else { kinds_of_node(alt, nodes) }
        {
            let need = |usable: &UsableNode| {
                let node = usable.offer.node();
                let serves = serves(node);
                let need = alt.demand(simulator.classes, node, share);
                need.filter(|need| serves && need.alloc.cpus <= usable.open_cpus)
            };
            if count > 0 {
                let (needs, covers) = (usable.iter().map(need).collect(), vec![None; usable.len()]);
                demands.push(Demand {
                    alt: at,
                    share,
                    count,
                    as_set,
                    needs,
                    covers,
                    by_cost: BTreeSet::new(),
                });
            }
        }
    }
    demands
}

impl<'a, 'c> Branch<'a, 'c> {
    fn new(simulator: &'a FitSimulator<'a, 'c>, spread: &[(u32, NodeShare)]) -> Self {
        let demands = demands(simulator, spread);
        let mut demands_of = vec![Vec::new(); simulator.alts.len()];
        demands.iter().enumerate().for_each(|(at, demand)| demands_of[demand.alt].push(at));
        let mut reached = vec![0; demands.len()];
        let mut width = |nodes: &[usize]| {
            reached.fill(0);
            let users = nodes.iter().flat_map(|&node_idx| &simulator.components_on[node_idx]);
            users.flat_map(|&(alt, _)| &demands_of[alt]).for_each(|&demand| reached[demand] += 1);
            // A set may pay for more nodes than it takes.
            let most = |demand: &Demand| if demand.as_set { usize::MAX } else { demand.count };
            let usable = reached.iter().zip(&demands).map(|(reached, demand)| most(demand).min(*reached));
            usable.sum::<usize>().min(nodes.len())
        };
        let candidates = &simulator.problem.candidates;
        let widths: Vec<u32> =
            candidates.iter().map(|candidate| width(&candidate.nodes).max(1) as u32).collect();
        let initial = |at: usize| match candidates[at].status {
            _ if !simulator.gone[at] => Fixed::Keep,
            CandidateStatus::Running => Fixed::Undecided(candidates[at].cost / i128::from(widths[at])),
            CandidateStatus::Preempted | CandidateStatus::EndingSoon => Fixed::Evict,
        };
        let fixed = (0..candidates.len()).map(initial).collect();
        let places = demands.iter().map(|demand| demand.needs.len() as u64).sum::<u64>();
        let covers = CoverSearch::new((COVER_STEPS / places.max(1)).clamp(32, 1 << 14));
        let orders = orders(simulator, &demands);
        let optimal = orders.len() == 1;
        Self {
            simulator,
            demands,
            demands_of,
            fixed,
            widths,
            covers,
            orders,
            stop_at: 0,
            best: None,
            optimal,
        }
    }

    fn update_cover(&mut self, demand: usize, place: usize) {
        let (problem, demand) = (self.simulator.problem, &mut self.demands[demand]);
        let (Some(need), usable) = (&demand.needs[place], &problem.usable[demand.alt][place]) else { return };
        let cover = self.covers.cheapest(&problem.nodes[usable.node_idx], need, &self.fixed);
        let entry = |cover: &Cover| (cover.cost, usable.offer.rank, place);
        let (old, new) = (demand.covers[place].as_ref().map(entry), cover.as_ref().map(entry));
        if old != new {
            old.map(|old| demand.by_cost.remove(&old));
            demand.by_cost.extend(new);
        }
        demand.covers[place] = cover;
    }

    fn fix(&mut self, candidate: usize, value: Fixed) {
        self.fixed[candidate] = value;
        let simulator = self.simulator;
        for &node_idx in &simulator.problem.candidates[candidate].nodes {
            for &(alt, place) in &simulator.components_on[node_idx] {
                for at in 0..self.demands_of[alt].len() {
                    self.update_cover(self.demands_of[alt][at], place);
                }
            }
        }
    }

    /// The cheapest nodes at the split prices: their cost, and each victim once for each of those nodes.
    fn relax(&mut self) -> Option<(i128, Vec<usize>)> {
        let mut search = SetSearch::default();
        let price = |covers: &Vec<&Cover>| covers.iter().map(|cover| cover.cost).sum::<i128>();
        let covers = self.orders.iter().filter_map(|order| self.serve(order, &mut search)).min_by_key(price);
        let relaxed = covers.map(|covers| {
            let mut mentions: Vec<usize> =
                covers.iter().flat_map(|cover| &cover.candidates).copied().collect();
            mentions.sort_unstable();
            (price(&covers), mentions)
        });
        self.covers.steps += search.steps;
        self.optimal &= !search.gave_up;
        relaxed
    }

    /// The covers that are paid for if the demands take their nodes in this order.
    fn serve(&self, order: &[Option<usize>], search: &mut SetSearch) -> Option<Vec<&Cover>> {
        let (mut taken, mut paid) = (NodeSet::new(), Vec::new());
        for turn in order {
            let Some(demand) = turn.map(|at| &self.demands[at]) else {
                self.assign_nodes(&mut taken, &mut paid, &mut search.steps)?;
                continue;
            };
            let alt = self.simulator.alts[demand.alt];
            let priced = demand.by_cost.iter().map(|&(_, Rank { node, .. }, place)| PricedNode {
                node,
                cover: demand.covers[place].as_ref(),
                is_required: alt.set_rules.is_required(node),
            });
            let claimed = |node| alt.set_rules.claimed_with(node);
            let open = priced
                .filter(|each| taken.is_empty() || !claimed(each.node).any(|node| taken.contains(node)));
            let set = search.cheapest(alt, demand.count, open.collect())?;
            taken.extend(set.taken.iter().flat_map(claimed));
            paid.extend(set.paid.iter().filter_map(|each| each.cover));
        }
        Some(paid)
    }

    /// Serves all demands that are not sets, from the nodes that are not `taken`.
    fn assign_nodes<'s>(
        &'s self,
        taken: &mut NodeSet,
        paid: &mut Vec<&'s Cover>,
        steps: &mut u64,
    ) -> Option<()> {
        let demands = || self.demands.iter().filter(|demand| !demand.as_set);
        let wanted: Vec<usize> = demands().map(|demand| demand.count).collect();
        let enough = wanted.iter().sum();
        let cheapest = |demand: &Demand| {
            let open = demand.by_cost.iter().filter(|(_, rank, _)| !taken.contains(rank.node));
            open.take(enough).copied().collect::<Vec<_>>()
        };
        let lists: Vec<_> = demands().map(cheapest).collect();
        let choice = |&(cost, rank, _): &(i128, Rank, usize)| (cost, rank.node);
        let choices: Vec<Vec<_>> = lists.iter().map(|list| list.iter().map(choice).collect()).collect();
        *steps += choices.iter().map(|list| list.len() as u64 / 4).sum::<u64>();
        for ((demand, list), positions) in demands().zip(&lists).zip(assign(&wanted, &choices, steps)?) {
            paid.extend(positions.iter().filter_map(|&at| demand.covers[list[at].2].as_ref()));
            if self.orders.len() > 1 {
                taken.extend(positions.iter().map(|&at| list[at].1.node));
            }
        }
        Some(())
    }

    fn explore(&mut self, paid: i128, depth: usize, budget: &mut Budget) -> Result<(), Stop> {
        budget.poll()?;
        let Some((split_cost, mentions)) = self.relax() else { return Ok(()) };
        let candidates = &self.simulator.problem.candidates;
        let used = || mentions.chunk_by(usize::eq).map(|same| (same[0], same.len() as u32));
        let whole_cost = paid + used().map(|(candidate, _)| candidates[candidate].cost).sum::<i128>();
        if self.best.as_ref().is_none_or(|(best, _)| whole_cost < *best) {
            let paid_for = (0..candidates.len()).filter(|&at| self.fixed[at] == Fixed::Evict);
            self.best = Some((whole_cost, paid_for.chain(used().map(|(at, _)| at)).collect()));
        }
        let underpaid = |&(candidate, uses): &(usize, u32)| {
            let width = self.widths[candidate];
            candidates[candidate].cost / i128::from(width) * i128::from(width.saturating_sub(uses))
        };
        let Some((candidate, uses)) = used().filter(|used| underpaid(used) > 0).max_by_key(underpaid) else {
            return Ok(());
        };
        let (undecided, cost) = (self.fixed[candidate], candidates[candidate].cost);
        let mut branches = [(Fixed::Keep, paid), (Fixed::Evict, paid + cost)];
        if uses * 2 > self.widths[candidate] {
            branches.reverse();
        }
        for (value, paid_then) in branches {
            let bound = (paid + split_cost).max(paid_then);
            if self.best.as_ref().is_some_and(|(best, _)| bound > best - COST_STEP) {
                continue;
            }
            if self.covers.steps > self.stop_at || depth == MAX_DEPTH {
                self.optimal = false;
                break;
            }
            self.fix(candidate, value);
            self.explore(paid_then, depth + 1, budget)?;
        }
        if self.fixed[candidate] != undecided {
            self.fix(candidate, undecided);
        }
        Ok(())
    }
}
