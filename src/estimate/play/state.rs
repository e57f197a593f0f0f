//! The jobs and nodes of one play, and how a job joins the queue, starts and ends.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use super::nodes::{Hold, PoolState};
use super::profile::Profile;
use crate::estimate::moment::Moment;
use crate::estimate::need::Need;
use crate::estimate::site::Site;
use crate::model::{NEVER, Seconds, Time};

/// A job in a play. The moment's tasks come first, under their own numbers.
#[derive(Clone)]
pub struct PlayJob<'a> {
    pub need: &'a Need,
    pub run_time: Seconds,
    /// The queue is sorted by this, and then by number.
    pub place: usize,
    pub eligible: Time,
    pub first_start: Time,
    pub run: Option<Run>,
    /// Whether the play must go on until it starts.
    pub wanted: bool,
}

#[derive(Clone)]
pub struct Run {
    pub start: Time,
    pub end: Time,
    pub alternative: usize,
    /// Its range of `PlayState::holds`.
    pub holds: Range<usize>,
}

/// A job in the queue. It repeats what a pass needs in order to skip the job.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Queued {
    pub place: usize,
    pub job: usize,
    pub partition: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    End(usize),
    Eligible(usize),
    /// A reservation begins or ends.
    Pass,
}

pub struct PlayState<'a> {
    pub site: &'a Site<'a>,
    pub moment: &'a Moment<'a>,
    pub now: Time,
    pub jobs: Vec<PlayJob<'a>>,
    pub queue: Vec<Queued>,
    /// Each run's end by its time limit, its job and its start. Runs that are over are removed late.
    pub running: Vec<(Time, usize, Time)>,
    pub events: BinaryHeap<Reverse<(Time, Event)>>,
    pub pools: Vec<PoolState>,
    pub holds: Vec<Hold>,
    pub quota_use: Vec<i64>,
    /// For each condition, how many events it still misses, and the time of the latest.
    pub conditions: Vec<(usize, Time)>,
    pub wanted: usize,
    pub profile: Profile,
    pub precision: i64,
    /// A measure of cost that does not depend on the machine.
    pub work: u64,
}

impl PlayState<'_> {
    pub fn enqueue(&mut self, job: usize) {
        let PlayJob { need, place, .. } = self.jobs[job];
        self.queue.push(Queued { place, job, partition: self.site.ranks[need.rank].partition });
    }

    /// Starts a job on the holds from `first_hold` on.
    pub fn start(&mut self, at: usize, alternative: usize, start: Time, first_hold: usize) {
        let job = &mut self.jobs[at];
        let (limit, is_first) = (job.need.alternatives[alternative].limit, job.first_start == NEVER);
        let end = start + job.run_time.min(limit);
        job.run = Some(Run { start, end, alternative, holds: first_hold..self.holds.len() });
        job.first_start = job.first_start.min(start);
        self.wanted -= usize::from(std::mem::take(&mut job.wanted));
        self.running.push((start + limit, at, start));
        self.events.push(Reverse((end, Event::End(at))));
        self.charge(at, alternative, 1);
        self.work += 20;
        if let Some([started, _]) = self.counted_by(at).filter(|_| is_first) {
            self.count(started, start);
        }
    }

    /// Ends a job, unless this is the end of a run that was preempted.
    pub fn end(&mut self, at: usize, time: Time) {
        let Some(run) = self.jobs[at].run.take_if(|run| run.end == time) else { return };
        self.holds[run.holds].iter().for_each(|hold| self.pools[hold.pool].give_back(hold));
        self.charge(at, run.alternative, -1);
        if let Some([_, ended]) = self.counted_by(at) {
            self.count(ended, time);
        }
        for &condition in self.moment.tasks.get(at).into_iter().flat_map(|task| &task.blocks) {
            self.count(condition, time);
        }
    }

    pub fn charge(&mut self, at: usize, alternative: usize, times: i64) {
        for claim in &self.jobs[at].need.alternatives[alternative].claims {
            if self.quota_use.len() <= claim.quota {
                self.quota_use.resize(claim.quota + 1, 0);
            }
            self.quota_use[claim.quota] += times * claim.amount;
        }
    }

    fn counted_by(&self, at: usize) -> Option<[usize; 2]> {
        self.moment.tasks.get(at)?.counted_by
    }

    /// Counts one event for a condition.
    pub fn count(&mut self, condition: usize, time: Time) {
        let (missing, latest) = &mut self.conditions[condition];
        if *missing == 0 {
            return;
        }
        (*missing, *latest) = (*missing - 1, time.max(*latest));
        if *missing == 0 {
            let (met, condition) = (*latest, &self.moment.conditions[condition]);
            for &task in &condition.frees {
                self.jobs[task].eligible = self.jobs[task].eligible.max(met);
                self.events.push(Reverse((self.jobs[task].eligible, Event::Eligible(task))));
            }
            condition.feeds.iter().for_each(|&(next, delay)| self.count(next, met + delay));
        }
    }
}
