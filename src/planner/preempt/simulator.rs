//! Answers whether the job fits with a given set of candidates gone, as that set changes by one at a time.

use rustc_hash::FxHashMap;

use super::problem::{Candidate, CandidateStatus, PreemptionProblem};
use crate::model::{NodeId, Stop};
use crate::planner::budget::Budget;
use crate::planner::node_classes::NodeClasses;
use crate::planner::request::Alternative;
use crate::planner::resources::{Amount, ResourceVec};
use crate::planner::select::{Offer, SelectFailure, Selection, select_nodes};
use crate::planner::state::{ClusterState, Leaving};

pub struct FitSimulator<'a, 'c> {
    pub problem: &'a PreemptionProblem,
    pub alts: &'a [&'a Alternative<'c>],
    pub classes: &'a NodeClasses<'c>,
    state: &'a ClusterState<'c>,
    /// Whether more than free resources decides what a node offers.
    has_rules: bool,
    pub gone: Vec<bool>,
    /// For each component, the offer of each of its usable nodes.
    offers: Vec<Vec<Option<Offer>>>,
    /// For each node, the components that can use it, and its position among their usable nodes.
    pub components_on: Vec<Vec<(usize, usize)>>,
    /// For each component, the sums of its offers: nodes, tasks and per-job GRES.
    totals: Vec<[u64; 3]>,
    /// For each node, how many components it makes an offer to.
    offer_count: Vec<u32>,
    nodes_on_offer: u64,
    /// Nodes on which the job fits with the present set gone, if any are known.
    known_fit: Option<FxHashMap<NodeId, ResourceVec>>,
    pub steps: u64,
    pub gave_up: bool,
}

impl<'a, 'c> FitSimulator<'a, 'c> {
    /// Begins with every candidate gone.
    pub fn new(
        problem: &'a PreemptionProblem,
        alts: &'a [&'a Alternative<'c>],
        state: &'a ClusterState<'c>,
    ) -> Self {
        let classes = &state.classes;
        let mut simulator = Self {
            problem,
            alts,
            classes,
            state,
            has_rules: alts.iter().any(|alt| state.restricts(alt)),
            gone: vec![true; problem.candidates.len()],
            offers: problem.usable.iter().map(|usable| vec![None; usable.len()]).collect(),
            components_on: vec![Vec::new(); problem.nodes.len()],
            totals: vec![[0; 3]; alts.len()],
            offer_count: vec![0; classes.node_count()],
            nodes_on_offer: 0,
            known_fit: None,
            steps: 0,
            gave_up: false,
        };
        for (alt, usable) in problem.usable.iter().enumerate() {
            for (at, usable) in usable.iter().enumerate() {
                simulator.components_on[usable.node_idx].push((alt, at));
                simulator.replace(alt, at, Some(usable.offer));
            }
        }
        simulator
    }

    pub fn set(&mut self, candidate: usize, gone: bool) {
        if std::mem::replace(&mut self.gone[candidate], gone) != gone {
            self.problem.candidates[candidate].nodes.iter().for_each(|&at| self.refresh(at));
        }
    }

    pub fn set_all(&mut self, gone: Vec<bool>) {
        let mut changed = vec![false; self.problem.nodes.len()];
        for at in (0..gone.len()).filter(|&at| gone[at] != self.gone[at]) {
            self.problem.candidates[at].nodes.iter().for_each(|&node| changed[node] = true);
        }
        self.gone = gone;
        (0..changed.len()).filter(|&at| changed[at]).for_each(|at| self.refresh(at));
    }

    fn refresh(&mut self, at: usize) {
        let on_node = &self.problem.nodes[at];
        let free = on_node.free(|candidate| self.gone[candidate]);
        let taken = self.known_fit.as_ref().and_then(|fit| fit.get(&on_node.node));
        if taken.is_some_and(|taken| self.has_rules || !free.covers(taken)) {
            self.known_fit = None;
        }
        for position in 0..self.components_on[at].len() {
            let (alt, place) = self.components_on[at][position];
            let gone = on_node.uses.iter().map(|each| each.candidate).filter(|&each| self.gone[each]);
            let is_gone = |job| gone.clone().any(|each| self.problem.candidates[each].job == job);
            let may_go =
                |job| on_node.uses.iter().any(|each| self.problem.candidates[each.candidate].job == job);
            let leaving = Leaving { may_go: &may_go, is_gone: &is_gone };
            let span = self.problem.spans[alt].clone();
            let offer = Offer::during(self.state, self.alts[alt], on_node.node, free, span, Some(leaving));
            self.replace(alt, place, offer);
            self.steps += 1;
        }
    }

    fn replace(&mut self, alt: usize, place: usize, offer: Option<Offer>) {
        let old = std::mem::replace(&mut self.offers[alt][place], offer);
        let figures = |offer: Option<Offer>| {
            offer.map_or([0; 3], |each| [1, each.share.tasks.into(), each.share.job_gres.into()])
        };
        let (before, after) = (figures(old), figures(offer));
        (0..3).for_each(|at| self.totals[alt][at] = self.totals[alt][at] + after[at] - before[at]);
        let offer_count = &mut self.offer_count[self.problem.usable[alt][place].offer.node() as usize];
        self.nodes_on_offer -= u64::from(*offer_count > 0);
        *offer_count = *offer_count + after[0] as u32 - before[0] as u32;
        self.nodes_on_offer += u64::from(*offer_count > 0);
    }

    pub fn assignments(&mut self) -> Option<Selection> {
        let wanted = |alt: &Alternative| {
            [alt.geometry.min_nodes, alt.geometry.tasks.total, alt.geometry.job_gres.total].map(u64::from)
        };
        let has_enough = |(alt, has): (&&Alternative, &[u64; 3])| {
            wanted(alt).iter().zip(has).all(|(wanted, has)| wanted <= has)
        };
        let nodes_wanted = self.alts.iter().map(|alt| wanted(alt)[0]).sum::<u64>();
        if nodes_wanted > self.nodes_on_offer || !self.alts.iter().zip(&self.totals).all(has_enough) {
            return None;
        }
        self.steps += self.offers.iter().map(|offers| offers.len() as u64).sum::<u64>();
        let offers = self.offers.iter().map(|offers| offers.iter().flatten().copied().collect()).collect();
        let selection = select_nodes(self.alts, self.classes, offers);
        self.gave_up |= matches!(selection, Err(SelectFailure::GaveUp));
        selection.ok()
    }

    pub fn fits(&mut self) -> bool {
        if self.known_fit.is_none() {
            let by_node =
                |all: Selection| all.iter().flatten().map(|on| (on.node, on.alloc.resources)).collect();
            self.known_fit = self.assignments().map(by_node);
        }
        self.known_fit.is_some()
    }

    /// Lets the candidate stay if the job still fits then.
    pub fn try_reprieve(&mut self, candidate: usize) -> bool {
        let before = self.known_fit.take();
        self.set(candidate, false);
        let nodes = self.problem.candidates[candidate].nodes.iter().map(|&at| &self.problem.nodes[at]);
        let mut taken = nodes.filter_map(|each| Some((each, before.as_ref()?.get(&each.node)?)));
        if before.is_some()
            && taken.all(|(each, taken)| !self.has_rules && each.free(|at| self.gone[at]).covers(taken))
        {
            self.known_fit = before;
        } else if !self.fits() {
            self.set(candidate, true);
            self.known_fit = before;
        }
        !self.gone[candidate]
    }

    /// Drops each needless victim whose status is `from` or later, the most harmful first.
    pub fn reprieve(&mut self, from: CandidateStatus, budget: &mut Budget) -> Result<(), Stop> {
        let candidates = &self.problem.candidates;
        let mut gone: Vec<usize> =
            (0..candidates.len()).filter(|&at| self.gone[at] && candidates[at].status >= from).collect();
        gone.sort_by_key(|&at| (candidates[at].status, -candidates[at].cost));
        for candidate in gone {
            budget.poll()?;
            self.try_reprieve(candidate);
        }
        Ok(())
    }

    /// The candidates that are taken as gone.
    pub fn victims(&self) -> impl Iterator<Item = &Candidate> {
        self.problem.candidates.iter().zip(&self.gone).filter_map(|(each, gone)| gone.then_some(each))
    }

    pub fn cost(&self) -> i128 {
        self.victims().map(|candidate| candidate.cost).sum()
    }
}
