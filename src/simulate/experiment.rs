//! Runs several replays of one workload in parallel.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use super::growth::{Growth, GrowthWatch};
use super::measures::{self, Measures};
use super::policy::SchedulerKind;
use super::setup::ReplaySetup;
use super::sim::History;

/// Progress is reported each time this many more jobs have ended.
const PROGRESS_STEP: u64 = 64;

/// One replay to run.
pub struct Replay<'a> {
    pub policy: SchedulerKind,
    /// The swept options, each as `KEY=VALUE`.
    pub settings: &'a [String],
    pub setup: ReplaySetup<'a>,
}

/// The result of one replay, or the schedule that the trace recorded.
pub struct ReplayResult {
    pub name: &'static str,
    pub settings: Vec<String>,
    pub history: History,
    pub measures: Measures,
    /// Warnings that must be shown with the figures.
    pub notes: Vec<String>,
}

/// The results that a report shows side by side.
pub struct Experiment {
    pub recorded: Option<ReplayResult>,
    /// In the order of the replays.
    pub replays: Vec<ReplayResult>,
}

impl Experiment {
    pub fn results(&self) -> impl Iterator<Item = &ReplayResult> + Clone {
        self.recorded.iter().chain(&self.replays)
    }
}

/// What a replay reports while it runs.
pub enum Progress {
    /// This many more jobs have ended.
    Ended(u64),
    /// Its queue keeps growing, as this sentence says.
    Growth(String),
}

/// Runs the replays.
pub fn compare(replays: &[Replay], progress: &(dyn Fn(Progress) + Sync)) -> Experiment {
    let results: Vec<OnceLock<ReplayResult>> = replays.iter().map(|_| OnceLock::new()).collect();
    let (tasks, next) = (|| replays.iter().zip(&results), AtomicUsize::new(0));
    let work = || {
        while let Some((replay, result)) = tasks().nth(next.fetch_add(1, Ordering::Relaxed)) {
            result.get_or_init(|| replay.run(progress));
        }
    };
    thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        (1..cores.min(replays.len())).for_each(|_| drop(scope.spawn(work)));
        work();
    });
    let recorded = replays.first().and_then(|replay| recorded(replay.setup));
    Experiment { recorded, replays: results.into_iter().filter_map(OnceLock::into_inner).collect() }
}

impl Replay<'_> {
    fn run(&self, progress: &(dyn Fn(Progress) + Sync)) -> ReplayResult {
        let (mut reported, mut queue) = (0, GrowthWatch::new(self.setup.workload));
        let history = self.policy.replay(self.setup, &mut |sim| {
            if sim.history.finished >= reported + PROGRESS_STEP {
                progress(Progress::Ended(sim.history.finished - reported));
                reported = sim.history.finished;
            }
            if let Some(growth) = queue.observe(sim) {
                progress(Progress::Growth(format!("under {}", self.growth(growth))));
            }
        });
        let measures = Measures::of(&history, self.setup.workload, self.setup.cluster);
        let growth =
            |growth| format!("Under {}. Its waits depend on the length of the trace.", self.growth(growth));
        let notes = self.deadlock(&history).into_iter().chain(queue.growth.map(growth)).collect();
        ReplayResult { name: self.policy.into(), settings: self.settings.to_vec(), history, measures, notes }
    }

    /// The policy with its swept settings.
    fn title(&self) -> String {
        let settings = self.settings.iter().map(String::as_str);
        Vec::from_iter([self.policy.into()].into_iter().chain(settings)).join(" ")
    }

    fn growth(&self, Growth { jobs, after }: Growth) -> String {
        format!(
            "{}, the queue keeps growing: {jobs} jobs wait after {} days, and more work is to come than gets done",
            self.title(),
            after / 86_400
        )
    }

    /// A warning if the replay met stock Slurm's hetjob deadlock.
    fn deadlock(&self, history: &History) -> Option<String> {
        let backfill = &self.setup.cluster.settings.backfill;
        let can_happen =
            self.policy == SchedulerKind::Stock && backfill.enabled && backfill.hetjob_prio.is_none();
        let ended = "and the replay reordered them as an operator would";
        let what = match history.deadlocks {
            _ if can_happen && history.hetjobs_stranded => "were left waiting on an idle machine".to_owned(),
            0 => return None,
            1 => format!("once waited on an idle machine, {ended}"),
            times => format!("waited on an idle machine {times} times, {ended}"),
        };
        Some(format!(
            "Under {}, hetjobs {what}. Slurm deadlocks so when their components lie apart in the queue; compare \
             with --set bf_hetjob_prio=min.",
            self.title()
        ))
    }
}

fn recorded(setup: ReplaySetup) -> Option<ReplayResult> {
    let history = measures::recorded(setup.workload).filter(|_| setup.conditions.length.is_none())?;
    let measures = Measures { costs: None, ..Measures::of(&history, setup.workload, setup.cluster) };
    Some(ReplayResult { name: "recorded", settings: Vec::new(), history, measures, notes: Vec::new() })
}
