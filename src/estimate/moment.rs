//! The state from which plays begin.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::history::{History, Traits};
use super::need::Need;
use super::run_times::{QUANTILES, RunTimes, run_times};
use crate::model::{NodeId, Seconds, Time};
use crate::planner::NodeAmounts;

/// The jobs that run and wait at one time.
pub struct Moment<'a> {
    pub now: Time,
    /// Whether the nodes that are out of service today are left out.
    pub has_outages: bool,
    /// Those that wait are in the order of the queue.
    pub tasks: Vec<Task<'a>>,
    pub conditions: Vec<Condition>,
    /// The run times of waiting jobs, which like jobs share.
    known: FxHashMap<Traits, Rc<RunTimes>>,
}

/// A job, or one task of an array.
pub struct Task<'a> {
    pub need: &'a Need,
    pub traits: Traits,
    pub run_times: Rc<RunTimes>,
    pub state: TaskState<'a>,
    /// The conditions that count its start and its end.
    pub counted_by: Option<[usize; 2]>,
    /// Further conditions that count its end.
    pub blocks: Vec<usize>,
}

pub enum TaskState<'a> {
    /// Without its nodes, it is put wherever it fits.
    Running { start: Time, nodes: Option<&'a [(NodeId, NodeAmounts)]> },
    /// A play goes on until all that are `wanted` have started.
    Waiting { not_before: Time, is_dependent: bool, wanted: bool },
}

/// A part of a dependency, which is met once so many events have happened.
#[derive(Clone, Default)]
pub struct Condition {
    pub missing: usize,
    /// The conditions for which this one is an event, each after a delay.
    pub feeds: Vec<(usize, Seconds)>,
    /// The tasks that it makes eligible.
    pub frees: Vec<usize>,
}

impl<'a> Moment<'a> {
    pub fn new(now: Time, has_outages: bool) -> Self {
        Self { now, has_outages, tasks: Vec::new(), conditions: Vec::new(), known: FxHashMap::default() }
    }

    pub fn add(&mut self, history: &History, need: &'a Need, traits: Traits, state: TaskState<'a>) {
        let after = |elapsed| Rc::new(run_times(history, &traits, elapsed, self.now));
        let run_times = match state {
            TaskState::Running { start, .. } if start < self.now => after(self.now - start),
            _ => Rc::clone(self.known.entry(traits).or_insert_with(|| after(0))),
        };
        self.tasks.push(Task { need, traits, run_times, state, counted_by: None, blocks: Vec::new() });
    }

    /// Gives the task that was added last this run time in every play.
    pub fn fix_last_run_time(&mut self, run_time: Seconds) {
        self.tasks.last_mut().into_iter().for_each(|task| task.run_times = Rc::new([run_time; QUANTILES]));
    }
}
