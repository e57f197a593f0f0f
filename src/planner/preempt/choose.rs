//! Chooses the victims: for each grace time, the cheapest set at the lowest preemption priority that fits.

use std::collections::BTreeSet;

use super::harm::Harm;
use super::preemptees::PreempteeCache;
use super::problem::{CandidateStatus, PreemptionProblem};
use super::simulator::FitSimulator;
use super::{branch, subsets};
use crate::model::{JobIdx, Seconds, Stop, Time};
use crate::planner::budget::Budget;
use crate::planner::request::{Alternative, NodeShare};
use crate::planner::resources::NodeAssignment;
use crate::planner::search::StartQuery;
use crate::planner::state::{Caches, ClusterState};

/// The jobs to preempt, and the nodes that the preemptor then gets.
#[derive(Default)]
pub struct VictimSet {
    pub harm: Harm,
    /// This includes jobs that are being preempted already.
    pub victims: Vec<JobIdx>,
    pub assignments: Vec<Vec<NodeAssignment>>,
    /// The longest grace time among the victims that are not being preempted yet.
    pub grace: Seconds,
    /// When the last job in the way will be gone.
    pub clear_at: Time,
    pub optimal: bool,
}

/// The best victims among those whose grace is in `graces`, for a job that must fit from now until
/// they are gone and it has run. The query's `duration_offset` is the least that it waits in any case.
pub fn choose_victims<'c>(
    state: &ClusterState<'c>,
    caches: &mut Caches<'c>,
    preemptee_cache: &mut PreempteeCache,
    query: &StartQuery<'_, 'c>,
    graces: impl Fn(Seconds) -> bool,
    budget: &mut Budget,
) -> Result<Option<VictimSet>, Stop> {
    let now = state.grid.now;
    let mut all_graces: BTreeSet<Seconds> =
        query.preemptees.iter().flatten().flat_map(|preemptees| preemptees.graces.clone()).collect();
    all_graces.retain(|&grace| graces(grace));
    let mut best: Option<VictimSet> = None;
    // A longer grace opens more victims but needs the nodes for longer, so each is a search of its own.
    for grace in all_graces {
        let query = StartQuery {
            duration_offset: query.duration_offset.max(grace + state.cluster.settings.kill_wait).max(1)
                + query.start_delay,
            ..query.clone()
        };
        if !query.allowed_starts().contains(&now) || query.quota_delay(state, now).is_some() {
            continue;
        }
        let Some(problem) = PreemptionProblem::new(state, caches, preemptee_cache, &query, budget)? else {
            continue;
        };
        let mut simulator = FitSimulator::new(&problem, query.alts, state);
        let Some(found) = search(&mut simulator, grace, budget)?
            .and_then(|optimal| victim_set(state, &mut simulator, optimal))
        else {
            continue;
        };
        let optimal = found.optimal && best.as_ref().is_none_or(|best| best.optimal);
        let least_harm = best.filter(|best| best.harm <= found.harm).unwrap_or(found);
        best = Some(VictimSet { optimal, ..least_harm });
    }
    Ok(best)
}

/// Leaves `simulator` at a set with no needless victim, and says whether it is optimal. `None` if none fits.
fn search(simulator: &mut FitSimulator, grace: Seconds, budget: &mut Budget) -> Result<Option<bool>, Stop> {
    let candidates = &simulator.problem.candidates;
    let levels: BTreeSet<Option<u32>> =
        candidates.iter().map(|candidate| candidate.harm.level).chain([None]).collect();
    for ceiling in levels {
        budget.poll()?;
        let may_go: Vec<bool> =
            candidates.iter().map(|each| each.harm.level <= ceiling && each.grace <= grace).collect();
        simulator.set_all(may_go.clone());
        if simulator.fits() {
            let optimal = ceiling.is_none() || cheapest(simulator, &may_go, budget)?;
            // This finds the fit from which `reprieve` starts.
            simulator.fits();
            // An optimal set has no needless victim among those with a cost, so only the others are checked.
            let reprieve_from = if optimal { CandidateStatus::Preempted } else { CandidateStatus::Running };
            simulator.reprieve(reprieve_from, budget)?;
            return Ok(Some(optimal && !simulator.gave_up));
        }
    }
    Ok(None)
}

/// Leaves `simulator` at the cheapest set found within `may_go`, and says whether it is optimal.
fn cheapest(simulator: &mut FitSimulator, may_go: &[bool], budget: &mut Budget) -> Result<bool, Stop> {
    let is_even = simulator.alts.iter().all(|alt| alt.geometry.is_fixed());
    let has_rules = simulator.alts.iter().any(|alt| !alt.set_rules.only_requires());
    let mut best: Option<(i128, Vec<bool>)> = None;
    for &stretch in if is_even { &[1][..] } else { &[1, 2, 4][..] } {
        let spread: Vec<_> = simulator.alts.iter().map(|alt| even_spread(alt, stretch)).collect();
        simulator.set_all(may_go.to_vec());
        let Some((gone, optimal)) = branch::cheapest(simulator, &spread, budget)? else { continue };
        simulator.set_all(gone);
        if simulator.fits() {
            if is_even && (optimal || !has_rules) {
                return Ok(optimal && simulator.problem.costs_are_exact);
            }
            simulator.reprieve(CandidateStatus::Running, budget)?;
            let cost = simulator.cost();
            if best.as_ref().is_none_or(|(least, _)| cost < *least) {
                best = Some((cost, simulator.gone.clone()));
            }
        }
    }
    simulator.set_all(may_go.to_vec());
    let best = match best {
        Some(best) => best,
        None => {
            simulator.reprieve(CandidateStatus::Running, budget)?;
            let greedy = (simulator.cost(), simulator.gone.clone());
            simulator.set_all(may_go.to_vec());
            greedy
        }
    };
    let (mut gone, optimal) = subsets::improve(simulator, best, budget)?;
    // The caller reprieves the candidates without a cost last.
    (0..gone.len()).for_each(|at| {
        gone[at] |= may_go[at] && simulator.problem.candidates[at].status != CandidateStatus::Running
    });
    simulator.set_all(gone);
    let is_heuristic = simulator.alts.iter().any(|alt| alt.geometry.varies_twice());
    Ok(optimal && simulator.problem.costs_are_exact && !is_heuristic)
}

/// A node count, `stretch` times the minimum if the request allows, and the even share of each node.
fn even_spread(alt: &Alternative, stretch: u32) -> (u32, NodeShare) {
    let geometry = &alt.geometry;
    let nodes =
        if geometry.is_fixed() { geometry.min_nodes } else { geometry.min_nodes.saturating_mul(stretch) };
    let nodes = nodes.min(geometry.max_nodes);
    (nodes, geometry.even_share(nodes))
}

fn victim_set(state: &ClusterState, simulator: &mut FitSimulator, optimal: bool) -> Option<VictimSet> {
    let (now, assignments) = (state.grid.now, simulator.assignments()?);
    let mut set = VictimSet { assignments, clear_at: now + 1, optimal, ..VictimSet::default() };
    for candidate in simulator.victims() {
        let mut gone_at = state.running.end_of(candidate.job)?;
        if candidate.status == CandidateStatus::Running {
            set.grace = set.grace.max(candidate.grace);
            gone_at = gone_at.min(now + candidate.grace + state.cluster.settings.kill_wait);
        }
        set.victims.extend((candidate.status != CandidateStatus::EndingSoon).then_some(candidate.job));
        set.harm = set.harm.and(candidate.harm);
        set.clear_at = set.clear_at.max(gone_at);
    }
    set.victims.sort_by_key(|&job| state.cluster.jobs[job].id);
    Some(set)
}
