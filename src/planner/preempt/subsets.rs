//! Tries the subsets of a few candidates, for requests that `branch` cannot solve exactly.

use super::problem::CandidateStatus;
use super::simulator::FitSimulator;
use crate::model::Stop;
use crate::planner::budget::Budget;

const MAX_CANDIDATES: usize = 64;
const MAX_STEPS: u64 = 1 << 17;

struct Subsets<'t, 'a, 'c> {
    simulator: &'t mut FitSimulator<'a, 'c>,
    /// The candidates to decide, the most expensive first.
    open: Vec<usize>,
    best: (i128, Vec<bool>),
    stop_at: u64,
}

/// Improves on `best`, a cost with its victims, among the candidates that `simulator` takes as gone.
/// Also says whether the search was exhaustive.
pub fn improve(
    simulator: &mut FitSimulator,
    best: (i128, Vec<bool>),
    budget: &mut Budget,
) -> Result<(Vec<bool>, bool), Stop> {
    let candidates = &simulator.problem.candidates;
    let mut open: Vec<usize> = (0..candidates.len())
        .filter(|&at| simulator.gone[at] && candidates[at].status == CandidateStatus::Running)
        .collect();
    if open.len() > MAX_CANDIDATES {
        return Ok((best.1, false));
    }
    open.sort_by_key(|&at| -candidates[at].cost);
    let mut search = Subsets { stop_at: simulator.steps + MAX_STEPS, simulator, open, best };
    let finished = search.decide(0, 0, budget)?;
    Ok((search.best.1, finished))
}

impl Subsets<'_, '_, '_> {
    fn decide(&mut self, next: usize, cost: i128, budget: &mut Budget) -> Result<bool, Stop> {
        if cost >= self.best.0 {
            return Ok(true);
        }
        let Some(&candidate) = self.open.get(next) else {
            self.best = (cost, self.simulator.gone.clone());
            return Ok(true);
        };
        if self.simulator.steps > self.stop_at {
            return Ok(false);
        }
        budget.poll()?;
        let mut finished = true;
        if self.simulator.try_reprieve(candidate) {
            finished = self.decide(next + 1, cost, budget)?;
            self.simulator.set(candidate, true);
        }
        Ok(self.decide(next + 1, cost + self.simulator.problem.candidates[candidate].cost, budget)?
            && finished)
    }
}
