//! The figures by which replays are compared.

use std::collections::BTreeMap;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::sim::{History, JobOutcome, SimJobState};
use super::workload::{TraceJob, Workload};
use crate::model::{Cluster, Seconds, Time};

/// The bound in "bounded slowdown": a shorter run counts as this long.
const SLOWDOWN_BOUND: Seconds = 10;
const HOUR: f64 = 3600.0;

/// A sorted sample of durations.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Durations(Vec<Seconds>);

/// Serializes as its summary statistics.
impl Serialize for Durations {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("jobs", &self.count())?;
        map.serialize_entry("mean_s", &self.mean())?;
        for (key, percent) in [("median_s", 50), ("p95_s", 95), ("worst_s", 100)] {
            map.serialize_entry(key, &self.percentile(percent))?;
        }
        map.end()
    }
}

impl Durations {
    fn of(lengths: impl IntoIterator<Item = Seconds>) -> Self {
        let mut lengths: Vec<Seconds> = lengths.into_iter().collect();
        lengths.sort_unstable();
        Self(lengths)
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn mean(&self) -> Option<f64> {
        mean(self.0.iter().map(|&wait| wait as f64))
    }

    /// The smallest duration that `percent` of the sample do not exceed.
    pub fn percentile(&self, percent: usize) -> Option<Seconds> {
        self.0.get((self.count() * percent).div_ceil(100).saturating_sub(1)).copied()
    }

    /// The share that are no longer than `limit`.
    pub fn share_within(&self, limit: Seconds) -> f64 {
        self.0.partition_point(|&wait| wait <= limit) as f64 / self.count().max(1) as f64
    }
}

/// The summary statistics of one replay.
#[derive(Clone, Debug, PartialEq)]
pub struct Measures {
    pub jobs: usize,
    pub never_started: usize,
    pub waits: Durations,
    pub hetjob_waits: Durations,
    pub ordinary_waits: Durations,
    pub qos_waits: BTreeMap<String, Durations>,
    pub mean_bounded_slowdown: Option<f64>,
    pub utilization: Option<f64>,
    /// `None` for what a trace recorded.
    pub costs: Option<Costs>,
}

/// What a policy's preemptions cost, and how good its start estimates were.
/// The field names are keys of `simulate --json`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Costs {
    pub evictions: u64,
    pub wasted_evictions: u64,
    /// Jobs that their owners cancelled, or that were not requeued after a preemption or a node failure.
    pub cancelled: usize,
    pub rollbacks: u64,
    pub releases: u64,
    pub cpu_hours_lost: f64,
    pub gpu_hours_lost: f64,
    pub fenced_idle_node_hours: f64,
    /// How far each first start lay from the first estimate of it, early or late.
    pub estimate_errors: Durations,
}

/// A job's wait, from its arrival to the start of its last run, so that a preempted run counts as waiting. A
/// job that is still pending has waited until `end`.
pub fn wait_time(record: &TraceJob, outcome: &JobOutcome, end: Time) -> Option<Seconds> {
    let until = outcome.start.or((outcome.state == SimJobState::Waiting).then_some(end));
    Some((until.filter(|_| outcome.queued)? - record.arrival).max(0))
}

impl Measures {
    pub fn of(history: &History, workload: &Workload, cluster: &Cluster) -> Self {
        let jobs = || workload.records.iter().zip(&history.outcomes);
        let waited: Vec<(&TraceJob, Seconds)> = jobs()
            .filter_map(|(record, outcome)| Some((record, wait_time(record, outcome, history.end)?)))
            .collect();
        let among = |test: &dyn Fn(&TraceJob) -> bool| {
            Durations::of(waited.iter().filter(|(record, _)| test(record)).map(|&(_, wait)| wait))
        };
        let mut by_qos: BTreeMap<&str, Vec<Seconds>> = BTreeMap::new();
        waited.iter().for_each(|(record, wait)| by_qos.entry(&record.qos).or_default().push(*wait));
        let by_qos = by_qos.into_iter();
        let slowdown = |&(record, wait): &(&TraceJob, Seconds)| {
            ((wait + record.run_time) as f64 / record.run_time.max(SLOWDOWN_BOUND) as f64).max(1.0)
        };
        let cpus: f64 = cluster.nodes.iter().map(|node| f64::from(node.capacity.cpus)).sum();
        let offered = cpus * (history.end - workload.start) as f64;
        let arrived = || history.outcomes.iter().filter(|outcome| outcome.arrived);
        let is_pending = |state| matches!(state, SimJobState::Waiting | SimJobState::Blocked);
        Self {
            jobs: arrived().count(),
            never_started: arrived().filter(|each| each.starts == 0 && is_pending(each.state)).count(),
            waits: among(&|_| true),
            hetjob_waits: among(&TraceJob::is_hetjob),
            ordinary_waits: among(&|record| !record.is_hetjob()),
            qos_waits: by_qos.map(|(qos, waits)| (qos.to_owned(), Durations::of(waits))).collect(),
            mean_bounded_slowdown: mean(waited.iter().map(slowdown)),
            utilization: (offered > 0.0).then(|| history.useful_cpu_seconds / offered),
            costs: Some(Costs::of(history)),
        }
    }
}

impl Costs {
    fn of(history: &History) -> Self {
        let outcomes = || history.outcomes.iter();
        let error = |outcome: &JobOutcome| Some((outcome.first_start? - outcome.estimate?).abs());
        Self {
            evictions: history.evictions,
            wasted_evictions: history.wasted_evictions,
            cancelled: outcomes().filter(|outcome| outcome.state == SimJobState::Cancelled).count(),
            rollbacks: history.rollbacks,
            releases: history.releases,
            cpu_hours_lost: history.lost_cpu_seconds / HOUR,
            gpu_hours_lost: history.lost_gpu_seconds / HOUR,
            fenced_idle_node_hours: history.fenced_idle_seconds / HOUR,
            estimate_errors: Durations::of(outcomes().filter_map(error)),
        }
    }
}

/// The schedule that the trace recorded, in the form of a replay. `None` if the trace has no start times.
pub fn recorded(workload: &Workload) -> Option<History> {
    let mut history = History::new(workload.records.len(), false);
    for (record, outcome) in workload.records.iter().zip(&mut history.outcomes) {
        let Some(start) = record.recorded_start else { continue };
        let end = start + record.run_time;
        (outcome.arrived, outcome.queued, outcome.starts) = (true, true, 1);
        (outcome.state, outcome.start, outcome.end) = (SimJobState::Finished, Some(start), Some(end));
        history.useful_cpu_seconds += record.cpus() as f64 * record.run_time as f64;
        history.end = history.end.max(end);
    }
    history.outcomes.iter().any(|outcome| outcome.arrived).then_some(history)
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> Option<f64> {
    let count = values.len();
    (count > 0).then(|| values.sum::<f64>() / count as f64)
}
