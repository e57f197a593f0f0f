//! The likely start of every waiting job of a plan.

use std::{panic, thread};

use rustc_hash::FxHashMap;

use super::correction::{Correction, Likely};
use super::forecast::{Effort, forecast};
use super::history::{DAY, History};
use super::past::PastForecasts;
use super::present::{Needs, Present};
use super::site::Site;
use crate::model::{Cluster, Entry, JobId, JobIdx, Plan, Seconds, State};
use crate::planner;

/// The seed of every estimate for a plan, so that the same input gives the same answer.
const SEED: u64 = 1;
pub(super) const EFFORT: Effort = Effort { fewest: 5, most: 96, work: 30_000_000 };
/// With fewer past jobs than this, or fewer errors to correct by, a note says so.
const FEW_JOBS: usize = 200;
const FEW_OUTCOMES: usize = 30;
/// Where the other users' jobs are hidden, there is no estimate with fewer errors than this.
const FEWEST_OWN_OUTCOMES: usize = 10;

/// The likely starts of a plan's jobs.
#[derive(Default)]
pub struct Estimates {
    by_id: FxHashMap<JobId, Likely>,
    /// What they rest on, one sentence each.
    pub notes: Vec<String>,
}

impl Estimates {
    /// For an entry that stands for many tasks, that of the first.
    pub fn of(&self, entry: &Entry) -> Option<Likely> {
        let task = entry.id.task.or_else(|| entry.tasks.as_ref()?.iter().next());
        self.by_id.get(&JobId { task, ..entry.id }).copied()
    }
}

pub fn estimate(cluster: &Cluster, plan: &Plan, history: &History) -> Estimates {
    let demands = planner::demands(cluster, plan, &history.owners);
    let site = Site::new(cluster, history, &demands);
    let needs = Needs::new(&site);
    let Present { moment, waiting, parents } = Present::new(&site, &needs, plan);
    let settled = plan.entries.iter().filter(|entry| matches!(entry.state, State::Start | State::Preempting));
    let as_planned = |entry: &Entry| entry.start().map(|start| (entry.id, Likely { start, by: start }));
    let mut estimates = Estimates { by_id: settled.filter_map(as_planned).collect(), notes: Vec::new() };
    if waiting.is_empty() {
        return estimates;
    }
    let past = || PastForecasts::new(&site, SEED).outcomes(plan.now);
    let (forecasts, outcomes) = thread::scope(|scope| {
        let beside = thread::Builder::new().spawn_scoped(scope, past);
        let (forecasts, _) = forecast(&site, &moment, EFFORT, SEED);
        // A login node may limit the number of threads.
        (
            forecasts,
            beside.map_or_else(|_| past(), |it| it.join().unwrap_or_else(|it| panic::resume_unwind(it))),
        )
    });
    if site.hides_others() && outcomes.len() < FEWEST_OWN_OUTCOMES {
        let note =
            "There are no likely starts: other users' jobs are hidden, and too few of yours have waited.";
        return Estimates { notes: vec![note.into()], ..Estimates::default() };
    }
    let correction = Correction::from(&outcomes);
    // By how much the correction has moved each job's start and bound, which its dependents must follow.
    let mut moved: FxHashMap<JobIdx, [Seconds; 2]> = FxHashMap::default();
    for (task, job, id) in waiting {
        let Some(forecast) = forecasts[task] else { continue };
        let of_parents = parents.get(&job).into_iter().flatten().filter_map(|parent| moved.get(parent));
        let [later, bound_later] =
            of_parents.fold([0, 0], |most, own| [most[0].max(own[0]), most[1].max(own[1])]);
        let corrected = correction.apply(&forecast);
        let possible = |time| site.first_possible(moment.tasks[task].need, time);
        let start = possible(corrected.start + later).unwrap_or(forecast.starts[1]);
        // The correction may narrow the spread of a job's own wait, but not that of its parents' run times.
        let inherited = parents.contains_key(&job).then(|| forecast.starts[2] + bound_later);
        let by =
            possible(corrected.by.max(inherited.unwrap_or(start))).unwrap_or(forecast.starts[2]).max(start);
        moved.insert(job, [start - forecast.starts[1], by - forecast.starts[2]]);
        estimates.by_id.insert(id, Likely { start, by });
    }
    // By time limits the plan is more exact than a play.
    if history.span.is_none() {
        estimates.by_id.extend(plan.entries.iter().filter_map(as_planned));
    }
    estimates.notes = notes(&site, plan, outcomes.len());
    estimates
}

fn notes(site: &Site, plan: &Plan, outcomes: usize) -> Vec<String> {
    let history = site.history;
    let mut notes = vec![match (history.ended, outcomes) {
        (0, _) => "The history has no job that has ended, so likely starts go by time limits.".into(),
        (jobs @ ..FEW_JOBS, _) => format!("Likely starts are rough: the history has few jobs ({jobs})."),
        (jobs, ..FEW_OUTCOMES) => format!(
            "Likely starts go by {jobs} past jobs. Too few waits ({outcomes}) could be checked to correct them well."
        ),
        (jobs, _) => {
            format!("Likely starts go by {jobs} past jobs, and are corrected by {outcomes} past waits.")
        }
    }];
    if let Some(days @ 7..) = history.span.map(|[_, last]| (plan.now - last) / DAY) {
        notes.push(format!("The history ends {days} days ago."));
    }
    if site.hides_others() {
        notes.push(
            "Other users' jobs are hidden, so likely starts go by how long your own have waited.".into(),
        );
    }
    notes
}
