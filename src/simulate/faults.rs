//! Node failures and job cancellations. They are drawn before the replay, so every policy sees the same
//! ones.

use super::rng::{Purpose, rng_for};
use super::workload::{Workload, WorkloadIdx};
use crate::model::{Cluster, NodeId, Seconds, Time};
use crate::problem::{Problem, Result};

const MAX_FAILURES: usize = 1_000_000;
/// Faults go on for at least this long, even when all jobs are there from the start.
const SHORTEST_PERIOD: Seconds = 3600;

/// How often faults occur.
#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    /// The mean time between failures of one node.
    pub node_mtbf: Option<Seconds>,
    pub repair_time: Seconds,
    /// The share of jobs that their owners cancel.
    pub cancellations: f64,
}

/// One injected fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    NodeDown(NodeId),
    NodeUp(NodeId),
    Cancel(WorkloadIdx),
}

impl Faults {
    /// No node fails after the last job has arrived, so that every replay can end.
    pub fn draw(&self, cluster: &Cluster, workload: &Workload, seed: u64) -> Result<Vec<(Time, Fault)>> {
        let mut faults = Vec::new();
        let last_arrival = workload.arrivals().last().map_or(workload.start, |record| record.arrival);
        let end = last_arrival.max(workload.start + SHORTEST_PERIOD);
        let in_service = (0..).zip(&cluster.nodes).filter(|(_, node)| node.state.outage.is_none());
        for (mtbf, (node, _)) in self.node_mtbf.into_iter().cycle().zip(in_service) {
            let mut rng = rng_for(seed, Purpose::NodeFailure, node.into());
            let mut lifetime = || 1 + (-(1.0 - rng.f64()).ln() * mtbf as f64) as Seconds;
            let mut failure = workload.start + lifetime();
            while failure < end {
                let repair = failure + self.repair_time;
                faults.extend([(failure, Fault::NodeDown(node)), (repair, Fault::NodeUp(node))]);
                failure = repair + lifetime();
                if faults.len() > 2 * MAX_FAILURES {
                    let cause = format!("nodes would fail more than {MAX_FAILURES} times");
                    let hint = "give a longer --node-mtbf, such as 30-0 for 30 days";
                    return Err(Problem::error(cause).hint(hint));
                }
            }
        }
        for (index, record) in workload.records.iter().enumerate().filter(|_| self.cancellations > 0.0) {
            let mut rng = rng_for(seed, Purpose::Cancellation, index as u64);
            if rng.f64() < self.cancellations {
                faults.push((
                    record.arrival + rng.i64(1..=record.run_time.max(1)),
                    Fault::Cancel(index.into()),
                ));
            }
        }
        Ok(faults)
    }
}
