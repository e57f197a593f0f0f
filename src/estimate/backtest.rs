//! Checks the estimates against the starts that a site has recorded.

use fastrand::Rng;

use super::correction::{COVERAGE, Correction, Likely, pinball};
use super::forecast::forecast;
use super::history::{DAY, History};
use super::likely::EFFORT;
use super::past::{PROMPT, PastForecasts, PastMoment};
use super::play::{start_at_once, start_by_limits};
use super::site::Site;
use crate::model::{Cluster, Plan, Seconds, Time};
use crate::planner;

/// The first quarter of the dump, up to this long, only serves as history.
const WARM_UP: Seconds = 30 * DAY;

/// The estimates for a sample of past jobs.
pub struct Backtest {
    /// By submission.
    pub jobs: Vec<TestedJob>,
    /// How many jobs after the warm-up had to wait.
    pub waited: usize,
    /// How many of those that were drawn are left out, because a plan would have started them at once.
    pub had_room: usize,
    /// How many are left out because they do not fit the cluster, or start in too few plays.
    pub without_estimate: usize,
}

/// What was said of one job at its submission, and what happened.
pub struct TestedJob {
    pub submit: Time,
    pub start: Time,
    pub by_limits: Time,
    /// Straight from the plays.
    pub uncorrected: Likely,
    pub likely: Likely,
}

/// How good one way of estimating was.
pub struct Score {
    /// The absolute errors of the start, ascending.
    pub errors: Vec<Seconds>,
    /// The share of jobs that started by the bound.
    pub covered: f64,
    /// The mean pinball loss of the bound, which grows both if it is too early and if it is too late.
    pub bound_loss: f64,
}

/// Estimates up to `samples` jobs that had to wait, each from what was known at its submission.
pub fn backtest(cluster: &Cluster, history: &History, samples: usize, seed: u64) -> Backtest {
    let [first, last] = history.span.unwrap_or_default();
    let demands = planner::demands(cluster, &Plan { now: first, ..Plan::default() }, &history.owners);
    let site = Site::new(cluster, history, &demands);
    let later = history.arrived_before(first + ((last - first) / 4).min(WARM_UP))..history.jobs.len();
    let mut waited: Vec<_> =
        later.filter(|&at| history.jobs[at].start - history.jobs[at].arrival > PROMPT).collect();
    Rng::with_seed(seed).shuffle(&mut waited);
    let mut result = Backtest { jobs: Vec::new(), waited: waited.len(), had_room: 0, without_estimate: 0 };
    let mut past = PastForecasts::new(&site, seed);
    for at in waited {
        if result.jobs.len() == samples {
            break;
        }
        let moment = PastMoment::of(&site, at, false).and_then(|it| Some((it.moment, it.wanted.first()?.0)));
        if moment.as_ref().is_some_and(|(moment, task)| start_at_once(&site, moment)[*task]) {
            result.had_room += 1;
            continue;
        }
        let tested = moment.and_then(|(moment, task)| {
            let forecast = forecast(&site, &moment, EFFORT, seed).0[task]?;
            Some(TestedJob {
                submit: moment.now,
                start: history.jobs[at].start,
                by_limits: start_by_limits(&site, &moment, task)?,
                uncorrected: Likely { start: forecast.starts[1], by: forecast.starts[2] },
                likely: Correction::from(&past.outcomes(moment.now)).apply(&forecast),
            })
        });
        result.without_estimate += usize::from(tested.is_none());
        result.jobs.extend(tested);
    }
    result.jobs.sort_by_key(|job| job.submit);
    result
}

impl Backtest {
    /// The scores by time limits, of the plays alone, and with the correction.
    pub fn scores(&self) -> [Score; 3] {
        [
            self.score(|job| Likely { start: job.by_limits, by: job.by_limits }),
            self.score(|job| job.uncorrected),
            self.score(|job| job.likely),
        ]
    }

    fn score(&self, said: fn(&TestedJob) -> Likely) -> Score {
        let mut errors: Vec<_> = self.jobs.iter().map(|job| (said(job).start - job.start).abs()).collect();
        errors.sort_unstable();
        let lateness = self.jobs.iter().map(|job| (job.start - said(job).by) as f64);
        let count = self.jobs.len().max(1) as f64;
        Score {
            errors,
            covered: lateness.clone().filter(|&late| late <= 0.0).count() as f64 / count,
            bound_loss: lateness.map(|late| pinball(late, COVERAGE)).sum::<f64>() / count,
        }
    }
}

impl Score {
    pub fn median_error(&self) -> f64 {
        let middle = |place: usize| self.errors.get(place / 2).copied().unwrap_or(0) as f64;
        (middle(self.errors.len().saturating_sub(1)) + middle(self.errors.len())) / 2.0
    }

    pub fn mean_error(&self) -> f64 {
        self.errors.iter().sum::<Seconds>() as f64 / self.errors.len().max(1) as f64
    }
}
