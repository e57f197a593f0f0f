//! Synthesizes what public traces lack: hetjobs and preemptible jobs.

use super::rng::{Purpose, rng_for};
use super::workload::{DEFAULT_QOS, Name, Shape, TraceComponent, Workload};
use crate::model::{Cluster, PreemptAction, PreemptMode, PreemptRule, Qos, Seconds};

const PREEMPTIBLE_QOS: &str = "preemptible";

/// How much of a workload is turned into hetjobs and preemptible jobs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Synthesis {
    /// The share of the jobs on several nodes that become hetjobs.
    pub hetjobs: f64,
    /// The share of all jobs that become preemptible.
    pub preemptible: f64,
    /// The `GraceTime` of the preemptible jobs.
    pub grace: Seconds,
    pub seed: u64,
}

impl Synthesis {
    pub fn convert_jobs(&self, workload: &mut Workload, cluster: &Cluster) {
        if self.hetjobs == 0.0 && self.preemptible == 0.0 {
            return;
        }
        let node_cpus = cluster.nodes.iter().map(|node| node.capacity.cpus).max().unwrap_or(1).max(1);
        let preemptible = Name::from(PREEMPTIBLE_QOS);
        for (index, record) in workload.records[workload.present.len()..].iter_mut().enumerate() {
            let drawn = |purpose, share| rng_for(self.seed, purpose, index as u64).f64() < share;
            if drawn(Purpose::Preemptible, self.preemptible) {
                record.qos = preemptible.clone();
            }
            if let [whole] = &record.components[..]
                && drawn(Purpose::Hetjob, self.hetjobs)
                && let Some(halves) = halve(&whole.shape, node_cpus)
            {
                record.components = halves.map(|shape| TraceComponent { shape, recorded_nodes: None }).into();
            }
        }
    }

    /// Adds the preemptible QOS, below all others and open to preemption by each of them.
    pub fn add_qos(&self, cluster: &mut Cluster, workload: &Workload) {
        if self.preemptible == 0.0 {
            return;
        }
        for name in workload.records.iter().map(|record| record.qos.as_ref()).chain([DEFAULT_QOS]) {
            if cluster.qos(name).is_none() {
                cluster.qos.push(Qos { name: name.into(), ..Qos::default() });
            }
        }
        cluster.qos.retain(|qos| qos.name != PREEMPTIBLE_QOS);
        for qos in &mut cluster.qos {
            qos.priority = qos.priority.saturating_add(1);
            qos.preempts.push(PREEMPTIBLE_QOS.into());
        }
        let requeue = PreemptMode { action: PreemptAction::Requeue, ..PreemptMode::default() };
        cluster.qos.push(Qos {
            name: PREEMPTIBLE_QOS.into(),
            grace_time: self.grace,
            preempt_mode: requeue,
            ..Qos::default()
        });
        let preemption = &mut cluster.settings.preemption;
        preemption.rule = PreemptRule::Qos;
        if preemption.mode.action == PreemptAction::Off {
            preemption.mode = requeue;
        }
    }
}

/// Splits a request into two components at a node boundary, because components never share a node. `None`
/// for a job on one node.
fn halve(whole: &Shape, node_cpus: u32) -> Option<[Shape; 2]> {
    let nodes = whole.nodes.unwrap_or(whole.cpus.div_ceil(node_cpus));
    let half = Some(nodes / 2).filter(|&half| half > 0)?;
    let portion = |all: u64| (u128::from(all) * u128::from(half) / u128::from(nodes)) as u64;
    let first = Shape {
        partitions: whole.partitions.clone(),
        nodes: whole.nodes.map(|_| half),
        cpus: whole.nodes.map_or_else(|| half * node_cpus, |_| portion(whole.cpus.into()) as u32),
        gpus: portion(whole.gpus.into()) as u32,
        memory_mb: whole.memory_mb.map(portion),
    };
    let second = Shape {
        partitions: whole.partitions.clone(),
        nodes: whole.nodes.map(|all| all - half),
        cpus: whole.cpus - first.cpus,
        gpus: whole.gpus - first.gpus,
        memory_mb: whole.memory_mb.map(|all| all - portion(all)),
    };
    Some([first, second])
}
