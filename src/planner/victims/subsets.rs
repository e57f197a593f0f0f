//! Tries the subsets of a few suspects, for shapes that the assignment cannot express.

use super::scene::Fate;
use super::trial::Trial;
use crate::model::Stop;
use crate::planner::meter::Meter;

const MAX_SUSPECTS: usize = 64;
const MAX_STEPS: u64 = 1 << 17;

struct Subsets<'t, 'a, 'c> {
    trial: &'t mut Trial<'a, 'c>,
    /// The dearest first.
    open: Vec<usize>,
    best: (i128, Vec<bool>),
    stop_at: u64,
}

/// Improves on `best`, a cost and the suspects that go. Only those that `trial` has as gone may go.
/// Also says whether every subset was accounted for.
pub fn improve(
    trial: &mut Trial,
    best: (i128, Vec<bool>),
    meter: &mut Meter,
) -> Result<(Vec<bool>, bool), Stop> {
    let suspects = &trial.scene.suspects;
    let mut open: Vec<usize> =
        (0..suspects.len()).filter(|&at| trial.gone[at] && suspects[at].fate == Fate::Open).collect();
    if open.len() > MAX_SUSPECTS {
        return Ok((best.1, false));
    }
    open.sort_by_key(|&at| -suspects[at].cost);
    let mut search = Subsets { stop_at: trial.steps + MAX_STEPS, trial, open, best };
    let finished = search.decide(0, 0, meter)?;
    Ok((search.best.1, finished))
}

impl Subsets<'_, '_, '_> {
    fn decide(&mut self, next: usize, cost: i128, meter: &mut Meter) -> Result<bool, Stop> {
        if cost >= self.best.0 {
            return Ok(true);
        }
        let Some(&suspect) = self.open.get(next) else {
            self.best = (cost, self.trial.gone.clone());
            return Ok(true);
        };
        if self.trial.steps > self.stop_at {
            return Ok(false);
        }
        meter.poll()?;
        let mut finished = true;
        if self.trial.try_to_spare(suspect) {
            finished = self.decide(next + 1, cost, meter)?;
            self.trial.set(suspect, true);
        }
        Ok(self.decide(next + 1, cost + self.trial.scene.suspects[suspect].cost, meter)? && finished)
    }
}
