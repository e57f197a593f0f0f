//! Sets a play up from its moment, and runs it from event to event.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use fastrand::Rng;
use rustc_hash::FxHashMap;

use super::arrivals::Arrivals;
use super::nodes::{idle_pools, take_nodes};
use super::pass::MOST_TESTS;
use super::profile::Profile;
use super::state::{Event, PlayJob, PlayState};
use crate::estimate::history::DAY;
use crate::estimate::moment::{Moment, Task, TaskState};
use crate::estimate::run_times::QUANTILES;
use crate::estimate::site::Site;
use crate::model::{NEVER, Seconds, Time};

/// A play ends this long after its moment, or after this much work.
const HORIZON: Seconds = 400 * DAY;
const MOST_WORK: u64 = 50_000_000;

/// The outcome of one play.
pub struct Played {
    /// For each task of the moment, when it became eligible and when it started, or `NEVER`.
    pub times: Vec<(Time, Time)>,
    pub work: u64,
}

/// Plays with the same `number` and `seed` have the same outcome.
pub fn play(site: &Site, moment: &Moment, number: usize, seed: u64) -> Played {
    let mut rng = Rng::with_seed(Rng::with_seed(seed).u64(..) ^ number as u64);
    let shared_seed = rng.u64(..);
    // Like jobs of one user tend to fail or to last together, so half of them share one draw.
    let run_time = |task: &Task| {
        let kind = (u64::from(task.traits.user.unwrap_or(u32::MAX)) << 32) ^ task.traits.limit as u64;
        let shared = Rng::with_seed(shared_seed ^ kind).usize(..QUANTILES);
        task.run_times[if rng.bool() { shared } else { rng.usize(..QUANTILES) }]
    };
    // On a large cluster events are many and each matters little.
    let precision = (20_000 / moment.tasks.len().max(1) as i64).clamp(12, 100);
    let mut state = begin(site, moment, precision, run_time);
    let mut arrivals = Arrivals::new(site.history, moment.now, number);
    let places = places_of_arrivals(site, moment);
    // How many arrivals of each rank wait, as of the last count.
    let mut waiting = vec![0; site.ranks.len()];
    state.pass();
    while state.wanted > 0 && state.work + state.profile.work < MOST_WORK {
        let next_event = state.events.peek().map_or(NEVER, |Reverse((time, _))| *time);
        let first = next_event.min(arrivals.peek().map_or(NEVER, |(time, _)| time)).max(state.now);
        if first > moment.now + HORIZON {
            break;
        }
        // The pass for several events is at their mean time, so that nodes neither gain nor lose time.
        let (last, mut sum, mut count) = (first + (first - moment.now) / precision, 0, 0);
        while let Some(&Reverse((time, event))) =
            state.events.peek().filter(|Reverse((time, _))| *time <= last)
        {
            state.events.pop();
            match event {
                Event::End(job) => state.end(job, time),
                Event::Eligible(job) => state.enqueue(job),
                Event::Pass => state.now = state.now.max(time),
            }
            (sum, count) = (sum + (time - first), count + 1);
        }
        state.now = state.now.max(first + sum / count.max(1));
        waiting.fill(0);
        if state.queue.len() > MOST_TESTS as usize {
            let arrived = state.queue.iter().filter(|queued| queued.job >= moment.tasks.len());
            arrived.for_each(|queued| waiting[state.jobs[queued.job].need.rank] += 1);
        }
        while let Some((time, at)) = arrivals.peek().filter(|&(time, _)| time <= last) {
            arrivals.advance();
            state.work += 5;
            // No pass would reach a job behind so many of its rank.
            let Some(need) = site.past_need(at).filter(|need| waiting[need.rank] < 2 * MOST_TESTS) else {
                continue;
            };
            let past = &site.history.jobs[at];
            let run_time = if past.end <= moment.now { past.end - past.start } else { past.traits.limit };
            let place = places[need.rank];
            state.jobs.push(PlayJob {
                need,
                run_time,
                place,
                eligible: time,
                first_start: NEVER,
                run: None,
                wanted: false,
            });
            state.enqueue(state.jobs.len() - 1);
        }
        state.pass();
    }
    let times = state.jobs[..moment.tasks.len()].iter().map(|job| (job.eligible, job.first_start));
    Played { times: times.collect(), work: state.work + state.profile.work }
}

/// For each task, whether the first pass starts it.
pub fn start_at_once(site: &Site, moment: &Moment) -> Vec<bool> {
    let mut state = begin(site, moment, 100, |_| NEVER);
    state.pass();
    state.jobs.iter().map(|job| job.first_start == moment.now).collect()
}

/// The start of one waiting task if each job gets a slot in turn, and runs to its time limit.
pub fn start_by_limits(site: &Site, moment: &Moment, task: usize) -> Option<Time> {
    let mut state = begin(site, moment, i64::MAX, |_| NEVER);
    state.make_profile();
    state.queue.sort();
    for queued in &state.queue {
        let start = state.profile.reserve(site, &state.jobs[queued.job].need.alternatives, NEVER);
        if queued.job == task {
            return start;
        }
    }
    None
}

/// For each rank, the place in the queue behind the last waiting job that is at least its equal.
fn places_of_arrivals(site: &Site, moment: &Moment) -> Vec<usize> {
    let mut behind = vec![0; site.ranks.len()];
    for (at, task) in moment.tasks.iter().enumerate() {
        if matches!(task.state, TaskState::Waiting { .. }) {
            behind[task.need.rank] = at + 1;
        }
    }
    let places = site.ranks.iter().map(|own| {
        let equals = site.ranks.iter().zip(&behind).filter(|(other, _)| other.precedence >= own.precedence);
        let higher = site.ranks.iter().filter(|other| other.precedence > own.precedence).count();
        equals.map(|(_, &behind)| behind).max().unwrap_or(0) * (site.ranks.len() + 1) + higher
    });
    places.collect()
}

fn begin<'a>(
    site: &'a Site,
    moment: &'a Moment,
    precision: i64,
    mut run_time: impl FnMut(&Task) -> Seconds,
) -> PlayState<'a> {
    let jobs = moment.tasks.iter().enumerate().map(|(at, task)| {
        let (eligible, wanted) = match task.state {
            TaskState::Waiting { not_before, wanted, .. } => (not_before, wanted),
            TaskState::Running { .. } => (moment.now, false),
        };
        // The places in between are for arrivals.
        let place = at * (site.ranks.len() + 1) + site.ranks.len();
        PlayJob {
            need: task.need,
            run_time: run_time(task),
            place,
            eligible,
            first_start: NEVER,
            run: None,
            wanted,
        }
    });
    let jobs: Vec<_> = jobs.collect();
    let reserved = site.demands.reserved.iter().flatten().flat_map(|span| [span.start, span.end]);
    let mut state = PlayState {
        site,
        moment,
        now: moment.now,
        wanted: jobs.iter().filter(|job| job.wanted).count(),
        work: 5 * jobs.len() as u64,
        jobs,
        queue: Vec::new(),
        running: Vec::new(),
        events: reserved.map(|time| Reverse((time, Event::Pass))).collect::<BinaryHeap<_>>(),
        pools: idle_pools(site, moment.has_outages),
        holds: Vec::new(),
        quota_use: Vec::new(),
        conditions: moment.conditions.iter().map(|condition| (condition.missing, -NEVER)).collect(),
        profile: Profile::default(),
        precision,
    };
    let mut places = FxHashMap::default();
    for (at, task) in moment.tasks.iter().enumerate() {
        let first = state.holds.len();
        match task.state {
            TaskState::Running { start, nodes: Some(nodes) } => {
                take_nodes(site, &mut state.pools, nodes, &mut places, &mut state.holds);
                state.start(at, 0, start, first);
            }
            TaskState::Running { start, nodes: None } => {
                state.place(&task.need.alternatives[0], -NEVER, false);
                state.start(at, 0, start, first);
            }
            TaskState::Waiting { is_dependent: true, .. } => {}
            TaskState::Waiting { not_before, .. } if not_before <= moment.now => state.enqueue(at),
            TaskState::Waiting { not_before, .. } => {
                state.events.push(Reverse((not_before, Event::Eligible(at))))
            }
        }
    }
    state
}
