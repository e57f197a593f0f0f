//! Notices early that a replay's queue will grow until the trace ends.

use super::sim::SimCluster;
use super::workload::{TraceJob, Workload};
use crate::model::{Seconds, Time};

const DAY: Seconds = 86_400;
/// A trace is divided into this many periods, each of at least a day.
const PERIODS: Seconds = 50;
/// The queue must have grown in this many periods in a row.
const RISES: usize = 3;
/// A shorter queue is no cause for a warning.
const LONG_QUEUE: usize = 200;

/// A queue that keeps growing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Growth {
    pub jobs: usize,
    /// Since the replay began.
    pub after: Seconds,
}

/// Follows the queue from period to period.
pub struct GrowthWatch {
    period: Seconds,
    period_end: Time,
    /// The shortest that the queue has been in this period. A burst of jobs does not raise it for long.
    shortest: usize,
    /// For each period that is over: that length, and the CPU-seconds of work that were done by its end.
    periods: Vec<(usize, f64)>,
    /// The growth that was seen, unless the queue has shrunk again while jobs still arrived.
    pub growth: Option<Growth>,
}

fn work(record: &TraceJob) -> f64 {
    record.cpus() as f64 * record.run_time as f64
}

fn last_arrival(workload: &Workload) -> Time {
    workload.arrivals().last().map_or(workload.start, |record| record.arrival)
}

impl GrowthWatch {
    pub fn new(workload: &Workload) -> Self {
        let period = ((last_arrival(workload) - workload.start) / PERIODS).max(DAY);
        Self {
            period,
            period_end: workload.start + period,
            shortest: usize::MAX,
            periods: Vec::new(),
            growth: None,
        }
    }

    /// Returns the growth at the moment when it is first seen.
    pub fn observe(&mut self, sim: &SimCluster) -> Option<Growth> {
        let workload = sim.setup.workload;
        self.shortest = self.shortest.min(sim.queue.len());
        if sim.now < self.period_end || sim.now >= last_arrival(workload) {
            return None;
        }
        self.periods.push((self.shortest, sim.history.useful_cpu_seconds));
        self.growth = self.growth.filter(|growth| self.shortest > growth.jobs / 2);
        (self.shortest, self.period_end) = (usize::MAX, sim.now + self.period);
        if self.growth.is_some() || !self.keeps_growing(sim) {
            return None;
        }
        self.growth = Some(Growth { jobs: sim.queue.len(), after: sim.now - workload.start });
        self.growth
    }

    /// Whether a long queue has grown for some periods, and the pace of those would not work it off before the
    /// last job arrives.
    fn keeps_growing(&self, sim: &SimCluster) -> bool {
        let Some(latest) = self.periods.last_chunk::<{ RISES + 1 }>() else { return false };
        if latest[RISES].0 < LONG_QUEUE || !latest.is_sorted_by(|earlier, later| earlier.0 < later.0) {
            return false;
        }
        let workload = sim.setup.workload;
        let pace = (latest[RISES].1 - latest[0].1) / (RISES as f64 * self.period as f64);
        let to_come = workload.arrivals().iter().rev().take_while(|record| record.arrival > sim.now);
        to_come.map(work).sum::<f64>() > pace * (last_arrival(workload) - sim.now) as f64
    }
}
