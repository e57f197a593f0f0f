//! Several replays of one workload, on all cores.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use super::measures::{self, Measures};
use super::policy::Policy;
use super::scenario::Scenario;
use super::world::History;

/// Progress is told in steps of this many jobs.
const PROGRESS_STEP: u64 = 64;

pub struct Run<'a> {
    pub policy: Policy,
    /// The swept options, each as `KEY=VALUE`.
    pub settings: &'a [String],
    pub scenario: Scenario<'a>,
}

/// One replay, or what the trace recorded.
pub struct Column {
    pub name: &'static str,
    pub settings: Vec<String>,
    pub history: History,
    pub measures: Measures,
    /// What the figures would mislead without.
    pub note: Option<String>,
}

pub struct Comparison {
    pub recorded: Option<Column>,
    /// In the order of the runs.
    pub replays: Vec<Column>,
}

impl Comparison {
    pub fn columns(&self) -> impl Iterator<Item = &Column> + Clone {
        self.recorded.iter().chain(&self.replays)
    }
}

/// `progress` is told how many more jobs have ended, in any replay.
pub fn compare(runs: &[Run], progress: &(dyn Fn(u64) + Sync)) -> Comparison {
    let results: Vec<OnceLock<Column>> = runs.iter().map(|_| OnceLock::new()).collect();
    let next = AtomicUsize::new(0);
    let work = || {
        while let Some((run, result)) = runs.iter().zip(&results).nth(next.fetch_add(1, Ordering::Relaxed)) {
            result.get_or_init(|| run.play(progress));
        }
    };
    thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        (1..cores.min(runs.len())).for_each(|_| drop(scope.spawn(work)));
        work();
    });
    let recorded = runs.first().and_then(|run| recorded(run.scenario));
    Comparison { recorded, replays: results.into_iter().filter_map(OnceLock::into_inner).collect() }
}

impl Run<'_> {
    fn play(&self, progress: &(dyn Fn(u64) + Sync)) -> Column {
        let mut told = 0;
        let history = self.policy.replay(self.scenario, &mut |world| {
            if world.history.finished >= told + PROGRESS_STEP {
                progress(world.history.finished - told);
                told = world.history.finished;
            }
        });
        let measures = Measures::of(&history, self.scenario.workload, self.scenario.cluster, true);
        let note = self.deadlock(&history);
        Column { name: self.policy.name(), settings: self.settings.to_vec(), history, measures, note }
    }

    /// Says so if it has ended in the deadlock of stock Slurm.
    fn deadlock(&self, history: &History) -> Option<String> {
        let backfill = &self.scenario.cluster.settings.backfill;
        let can_happen = self.policy == Policy::Stock && backfill.enabled && backfill.hetjob_prio.is_none();
        (can_happen && history.hetjobs_stranded).then(|| {
            "Under stock, hetjobs were left waiting on an idle machine. Slurm deadlocks so when their \
             components lie apart in the queue; compare with --set bf_hetjob_prio=min."
                .to_owned()
        })
    }
}

fn recorded(scenario: Scenario) -> Option<Column> {
    let history = measures::recorded(scenario.workload).filter(|_| scenario.conditions.length.is_none())?;
    let measures = Measures::of(&history, scenario.workload, scenario.cluster, false);
    Some(Column { name: "recorded", settings: Vec::new(), history, measures, note: None })
}
