//! Whole replays, on a small cluster like the lab's.

mod classic;
mod invariants;
mod long_queues;
mod races;
mod shortcuts;
mod worked_examples;

use super::sim::History;
use super::workload::{Shape, TraceComponent, TraceJob};
use super::{Conditions, ReplaySetup, SchedulerKind, Workload};
use crate::model::{
    Cluster, Gres, Node, Partition, PreemptAction, PreemptRule, Qos, Resources, Seconds, Time,
};

const START: Time = 1_767_225_600;
const GRACE: Seconds = 10;

/// The default lab: cpu[1-4] and gpu[1-4] with 8 CPUs each, and the QOS low, normal, high and urgent.
fn lab() -> Cluster {
    let node = |kind: &str, number| {
        let gpus = (kind == "gpu").then(|| Gres { name: "gpu".into(), kind: Some("a100".into()), count: 4 });
        let capacity = Resources { cpus: 8, memory_mb: 32_000, gres: gpus.into_iter().collect() };
        Node { name: format!("{kind}{number}"), capacity, ..Node::default() }
    };
    let partition = |name: &str, first| Partition {
        name: name.into(),
        nodes: (first..first + 4).collect(),
        ..Partition::default()
    };
    let qos = |name: &str, priority| Qos { name: name.into(), priority, ..Qos::default() };
    let preemptor = |name, priority| Qos { preempts: vec!["low".into()], ..qos(name, priority) };
    let mut cluster = Cluster {
        nodes: ["cpu", "gpu"].iter().flat_map(|kind| (1..=4).map(move |number| node(kind, number))).collect(),
        partitions: index_vec::index_vec![partition("cpu", 0), partition("gpu", 4)],
        qos: vec![
            Qos { grace_time: GRACE, ..qos("low", 1) },
            preemptor("normal", 10),
            preemptor("high", 100),
            qos("urgent", 200),
        ],
        ..Cluster::default()
    };
    let settings = &mut cluster.settings;
    (settings.preemption.rule, settings.preemption.mode.action) = (PreemptRule::Qos, PreemptAction::Requeue);
    (settings.backfill.interval, settings.backfill.main_interval) = (2, 2);
    (settings.kill_wait, settings.requeue_delay) = (2, 11);
    cluster
}

/// CPUs and GPUs are for each node.
fn shape(partition: &str, nodes: u32, cpus: u32, gpus: u32) -> Shape {
    let (cpus, gpus) = (nodes * cpus, nodes * gpus);
    let memory_mb = Some(u64::from(1000 * cpus));
    Shape { partitions: partition.into(), nodes: Some(nodes), cpus, gpus, memory_mb }
}

/// A job that arrives so long after the start, and runs to its limit.
fn job(after: Seconds, qos: &str, run_time: Seconds, shapes: &[Shape]) -> TraceJob {
    TraceJob {
        qos: qos.into(),
        arrival: START + after,
        time_limit: Some(run_time),
        run_time,
        components: shapes
            .iter()
            .map(|shape| TraceComponent { shape: shape.clone(), recorded_nodes: None })
            .collect(),
        ..TraceJob::default()
    }
}

fn workload(mut records: Vec<TraceJob>) -> Workload {
    records.sort_by_key(|record| record.arrival);
    Workload { records, start: START, ..Workload::default() }
}

fn conditions(seed: u64, cleanup: Seconds) -> Conditions {
    let cleanup = cleanup..=cleanup;
    Conditions {
        seed,
        cleanup,
        faults: Vec::new(),
        length: None,
        poolable: false,
        logged: true,
        shortcuts: true,
        policy: Default::default(),
    }
}

fn replay(policy: SchedulerKind, cluster: &Cluster, workload: &Workload, conditions: &Conditions) -> History {
    policy.replay(ReplaySetup { cluster, workload, conditions }, &mut |_| {})
}

/// When each job last started, counted from the start.
fn starts(history: &History) -> Vec<Option<Seconds>> {
    history.outcomes.iter().map(|outcome| Some(outcome.start? - START)).collect()
}
