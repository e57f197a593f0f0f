//! Forecasts the start of a past job at its submission, from what was known then.

use std::cmp::Reverse;

use fastrand::Rng;
use rustc_hash::{FxHashMap, FxHashSet};

use super::correction::Outcome;
use super::forecast::{Effort, forecast};
use super::history::DAY;
use super::moment::{Moment, TaskState};
use super::play::start_at_once;
use super::site::Site;
use crate::model::{Seconds, Time};

/// A job that started within this time did not have to wait.
pub const PROMPT: Seconds = 60;
/// The errors of this long a time correct a forecast.
const LOOK_BACK: Seconds = 45 * DAY;
/// A forecast needs a history of its own, so they begin after one part in so many of it, or after this long.
const WARM_UP: (i64, Seconds) = (4, 7 * DAY);
/// At most so many jobs are forecast for one correction, with so much work in all.
const MOST_OUTCOMES: usize = 200;
const MOST_WORK: u64 = 40_000_000;
const EFFORT: Effort = Effort { fewest: 4, most: 16, work: MOST_WORK / MOST_OUTCOMES as u64 };
/// The work of finding one job's run times.
const WORK_FOR_A_TASK: u64 = 300;
/// A moment with many jobs is costly, so it serves one more forecast for each so many of them.
const TASKS_FOR_A_FORECAST: usize = 250;

/// The forecasts for past jobs, each of which is made once.
pub struct PastForecasts<'a> {
    site: &'a Site<'a>,
    seed: u64,
    /// By the job that arrived at their moment: the outcomes with their starts, and the work that they took.
    known: FxHashMap<usize, (Vec<(Time, Outcome)>, u64)>,
}

/// A moment of the past.
pub struct PastMoment<'a> {
    pub moment: Moment<'a>,
    /// The tasks that are wanted, each with its job in the history. The first has just arrived.
    pub wanted: Vec<(usize, usize)>,
}

impl<'a> PastMoment<'a> {
    /// The moment at which job `last` arrived. It is wanted, and with `wants_more` the latest waiting jobs of
    /// other users may be.
    pub fn of(site: &'a Site, last: usize, wants_more: bool) -> Option<Self> {
        let (jobs, now) = (&site.history.jobs, site.history.jobs[last].arrival);
        site.past_need(last)?;
        let runs = |at: usize| jobs[at].start <= now && at != last;
        let present = site.history.present_with(last).filter_map(|at| Some((at, site.past_need(at)?)));
        let mut present: Vec<_> = present.collect();
        let (most, mut users) =
            (if wants_more { present.len() / TASKS_FOR_A_FORECAST } else { 0 }, FxHashSet::default());
        let latest = present
            .iter()
            .rev()
            .map(|&(at, _)| at)
            .filter(|&at| !runs(at) && users.insert(jobs[at].traits.user));
        let latest: Vec<usize> = latest.take(1 + most).collect();
        // Running jobs are packed with the largest first, so that all of them find room.
        present.sort_by_key(|&(at, need)| match runs(at) {
            true => {
                (false, Reverse((0, jobs[at].traits.cpus as i64 / need.alternatives[0].components[0].nodes)))
            }
            false => (true, Reverse(site.ranks[need.rank].precedence)),
        });
        let mut moment = Moment::new(now, false);
        for &(at, need) in &present {
            let state = match runs(at) {
                true => TaskState::Running { start: jobs[at].start, nodes: None },
                false => {
                    TaskState::Waiting { not_before: now, is_dependent: false, wanted: latest.contains(&at) }
                }
            };
            moment.add(site.history, need, jobs[at].traits, state);
        }
        let wanted =
            latest.into_iter().filter_map(|job| Some((present.iter().position(|&(at, _)| at == job)?, job)));
        Some(Self { moment, wanted: wanted.collect() })
    }
}

impl<'a> PastForecasts<'a> {
    pub fn new(site: &'a Site<'a>, seed: u64) -> Self {
        Self { site, seed, known: FxHashMap::default() }
    }

    /// A random sample of the jobs that had to wait, and had started by `now`.
    pub fn outcomes(&mut self, now: Time) -> Vec<Outcome> {
        let history = self.site.history;
        let known = &history.jobs[..history.arrived_before(now)];
        let Some([first, last]) = history.span.map(|span| span.map(|time| time.min(now))) else {
            return Vec::new();
        };
        let from = (first + ((last - first) / WARM_UP.0).min(WARM_UP.1)).max(last - LOOK_BACK);
        let waited = (history.arrived_before(from)..known.len())
            .filter(|&at| known[at].start - known[at].arrival > PROMPT && known[at].start <= now);
        // A job keeps its lot as time goes on, so that the sample changes little from one call to the next.
        let mut lots: Vec<_> = waited.map(|at| (self.lot(at), at)).collect();
        lots.sort_unstable();
        let (mut outcomes, mut work) = (Vec::new(), 0);
        for (lot, at) in lots {
            let (made, cost) = self.known.entry(at).or_insert_with(|| outcomes_at(self.site, at, lot));
            outcomes.extend(made.iter().filter(|(start, _)| *start <= now).map(|&(_, outcome)| outcome));
            work += *cost;
            if outcomes.len() >= MOST_OUTCOMES || work > MOST_WORK {
                break;
            }
        }
        outcomes
    }

    fn lot(&self, at: usize) -> u64 {
        let job = &self.site.history.jobs[at];
        let id = (u64::from(job.id.number) << 32) ^ u64::from(job.id.task.unwrap_or(0));
        Rng::with_seed(Rng::with_seed(self.seed ^ id).u64(..) ^ job.arrival as u64).u64(..)
    }
}

/// No forecast is made for a job that could start at once, as none is for such a job today.
fn outcomes_at(site: &Site, last: usize, seed: u64) -> (Vec<(Time, Outcome)>, u64) {
    let Some(PastMoment { moment, mut wanted }) = PastMoment::of(site, last, true) else {
        return (Vec::new(), 0);
    };
    let setup = WORK_FOR_A_TASK * moment.tasks.len() as u64;
    if !site.hides_others() {
        let at_once = start_at_once(site, &moment);
        wanted.retain(|&(task, _)| !at_once[task]);
    }
    if wanted.is_empty() {
        return (Vec::new(), setup);
    }
    let (forecasts, work) = forecast(site, &moment, EFFORT, seed);
    let outcomes = wanted.into_iter().filter_map(|(task, job)| {
        let start = site.history.jobs[job].start;
        Some((start, Outcome { forecast: forecasts[task]?, wait: start - moment.now }))
    });
    (outcomes.collect(), setup + work)
}
