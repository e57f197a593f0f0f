//! The figures by which replays are compared.

use std::collections::BTreeMap;

use super::workload::{Record, Workload};
use super::world::{Fate, History, Standing};
use crate::model::{Cluster, Seconds, Time};

/// A shorter run counts as this long in a slowdown, as in the literature.
const SLOWDOWN_BOUND: Seconds = 10;
const HOUR: f64 = 3600.0;

/// Some lengths of time, in order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Waits(Vec<Seconds>);

impl Waits {
    fn of(lengths: impl Iterator<Item = Seconds>) -> Self {
        let mut lengths: Vec<Seconds> = lengths.collect();
        lengths.sort_unstable();
        Self(lengths)
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn mean(&self) -> Option<f64> {
        mean(self.0.iter().map(|&wait| wait as f64))
    }

    /// The least length that this many in a hundred do not exceed.
    pub fn percentile(&self, percent: usize) -> Option<Seconds> {
        self.0.get((self.count() * percent).div_ceil(100).saturating_sub(1)).copied()
    }

    /// The share that are no longer than `limit`.
    pub fn share_within(&self, limit: Seconds) -> f64 {
        self.0.partition_point(|&wait| wait <= limit) as f64 / self.count().max(1) as f64
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Measures {
    pub jobs: usize,
    pub never_started: usize,
    pub waits: Waits,
    pub hetjob_waits: Waits,
    pub ordinary_waits: Waits,
    pub qos_waits: BTreeMap<String, Waits>,
    pub mean_bounded_slowdown: Option<f64>,
    pub utilization: Option<f64>,
    /// `None` for what a trace recorded.
    pub costs: Option<Costs>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Costs {
    pub evictions: u64,
    pub wasted_evictions: u64,
    /// Jobs, by their owners or by an eviction or a failure after which they were not requeued.
    pub cancelled: usize,
    pub rollbacks: u64,
    pub releases: u64,
    pub cpu_hours_lost: f64,
    pub gpu_hours_lost: f64,
    pub fenced_idle_node_hours: f64,
    /// How far each first start lay from the first estimate of it, early or late.
    pub estimate_errors: Waits,
}

/// From its arrival to the start of its last run, so that an eviction counts as waiting. A job that
/// still waits when the replay ends has waited until then.
pub fn wait(record: &Record, fate: &Fate, end: Time) -> Option<Seconds> {
    let until = fate.start.or((fate.standing == Standing::Waiting).then_some(end));
    Some((until.filter(|_| fate.queued)? - record.arrival).max(0))
}

impl Measures {
    pub fn of(history: &History, workload: &Workload, cluster: &Cluster, replayed: bool) -> Self {
        let jobs = || workload.records.iter().zip(&history.fates);
        let waited: Vec<(&Record, Seconds)> =
            jobs().filter_map(|(record, fate)| Some((record, wait(record, fate, history.end)?))).collect();
        let among = |test: &dyn Fn(&Record) -> bool| {
            Waits::of(waited.iter().filter(|(record, _)| test(record)).map(|&(_, wait)| wait))
        };
        let mut by_qos: BTreeMap<&str, Vec<Seconds>> = BTreeMap::new();
        waited.iter().for_each(|(record, wait)| by_qos.entry(&record.qos).or_default().push(*wait));
        let slowdown = |&(record, wait): &(&Record, Seconds)| {
            ((wait + record.run_time) as f64 / record.run_time.max(SLOWDOWN_BOUND) as f64).max(1.0)
        };
        let cpus: f64 = cluster.nodes.iter().map(|node| f64::from(node.capacity.cpus)).sum();
        let offered = cpus * (history.end - workload.start) as f64;
        let unstarted =
            |fate: &&Fate| fate.starts == 0 && matches!(fate.standing, Standing::Waiting | Standing::Blocked);
        Self {
            jobs: history.fates.iter().filter(|fate| fate.arrived).count(),
            never_started: history.fates.iter().filter(|fate| fate.arrived).filter(unstarted).count(),
            waits: among(&|_| true),
            hetjob_waits: among(&Record::is_hetjob),
            ordinary_waits: among(&|record| !record.is_hetjob()),
            qos_waits: by_qos
                .into_iter()
                .map(|(qos, waits)| (qos.to_owned(), Waits::of(waits.into_iter())))
                .collect(),
            mean_bounded_slowdown: mean(waited.iter().map(slowdown)),
            utilization: (offered > 0.0).then(|| history.useful_work / offered),
            costs: replayed.then(|| Costs::of(history)),
        }
    }
}

impl Costs {
    fn of(history: &History) -> Self {
        Self {
            evictions: history.evictions,
            wasted_evictions: history.wasted_evictions,
            cancelled: history.fates.iter().filter(|fate| fate.standing == Standing::Cancelled).count(),
            rollbacks: history.rollbacks,
            releases: history.releases,
            cpu_hours_lost: history.lost_cpu / HOUR,
            gpu_hours_lost: history.lost_gpu / HOUR,
            fenced_idle_node_hours: history.fenced_idle / HOUR,
            estimate_errors: Waits::of(
                history.fates.iter().filter_map(|fate| Some((fate.first_start? - fate.estimate?).abs())),
            ),
        }
    }
}

/// What really happened, in the form of a replay. `None` when the trace does not say.
pub fn recorded(workload: &Workload) -> Option<History> {
    let mut history = History::new(workload.records.len(), false);
    for (record, fate) in workload.records.iter().zip(&mut history.fates) {
        let Some(start) = record.recorded_start else { continue };
        let end = start + record.run_time;
        let (start, standing) = (Some(start), Standing::Finished);
        *fate = Fate { arrived: true, queued: true, standing, starts: 1, start, end: Some(end), ..*fate };
        history.useful_work += record.cpus() as f64 * record.run_time as f64;
        history.end = history.end.max(end);
    }
    history.fates.iter().any(|fate| fate.arrived).then_some(history)
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> Option<f64> {
    let count = values.len();
    (count > 0).then(|| values.sum::<f64>() / count as f64)
}
