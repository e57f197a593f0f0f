//! The machine of a replay that is simple enough for the shortcut.
//!
//! Each test lists what may differ from the defaults. A new setting thus turns the shortcut off until it is listed.

use rustc_hash::FxHashMap;

use crate::model::{
    BackfillParams, Cluster, Component, Consumable, CpuUnit, IndexVec, Job, Ledger, Node, NodeId, Partition,
    Placement, Policy, PreemptAction, PreemptMode, PreemptParams, PreemptRule, Qos, Resources, Seconds,
    Settings, Share, UNLIMITED_RUN,
};
use crate::planner;
use crate::simulate::workload::{Shape, TraceComponent, TraceJob, Workload};

/// All that the shortcut must know of a cluster and cannot read in each cycle.
pub struct UniformMachine {
    /// What a job gets on each of its nodes.
    each: Resources,
    /// The nodes by name.
    pub ids: FxHashMap<String, NodeId>,
    /// The position of the one QOS that all others preempt.
    pub preemptible: Option<usize>,
}

/// What a job asks for.
#[derive(Clone, Copy)]
pub struct Demand {
    pub nodes: u32,
    pub duration: Seconds,
}

impl Demand {
    pub fn longer(self, by: Seconds) -> Self {
        Self { duration: self.duration + by, ..self }
    }
}

impl UniformMachine {
    pub fn of(cluster: &Cluster, workload: &Workload) -> Option<Self> {
        let cpus = cluster.nodes.first()?.capacity.cpus;
        let preempts = cluster.settings.preemption.rule != PreemptRule::None;
        let is_plain = |record: &TraceJob| {
            record.components.iter().all(|component| takes_whole_nodes(&component.shape, cpus))
                && (!preempts || cluster.qos(&record.qos).is_some())
        };
        if !(has_only_nodes(cluster) && workload.present.is_empty() && workload.records.iter().all(is_plain))
        {
            return None;
        }
        let preemptible = if preempts { Some(only_preemptible(&cluster.qos)?) } else { None };
        let ids = cluster.nodes.iter().map(|node| node.name.clone()).zip(0..).collect();
        Some(Self { each: share_of_one_node(cluster, cpus)?, ids, preemptible })
    }

    pub fn node_count(&self) -> u32 {
        self.ids.len() as u32
    }

    pub fn no_nodes(&self) -> Vec<u64> {
        vec![0; self.ids.len().div_ceil(64)]
    }

    pub fn is_preemptible(&self, cluster: &Cluster, job: &Job) -> bool {
        self.preemptible.is_some_and(|qos| cluster.qos[qos].name == job.leader().qos)
    }

    pub fn nodes_for(&self, component: &Component) -> u32 {
        component.request.tasks.unwrap_or(1) / self.each.cpus
    }

    /// The components of a trace's job share one time limit.
    pub fn demand(&self, job: &Job) -> Demand {
        let nodes = job.components.iter().map(|component| self.nodes_for(component)).sum();
        Demand { nodes, duration: job.leader().time_limit.unwrap_or(UNLIMITED_RUN).clamp(1, UNLIMITED_RUN) }
    }

    pub fn placement(&self, nodes: impl Iterator<Item = NodeId>) -> Placement {
        Placement {
            allocation: vec![Share { nodes: nodes.collect(), each: self.each.clone() }],
            ..Placement::default()
        }
    }
}

fn takes_whole_nodes(shape: &Shape, node_cpus: u32) -> bool {
    let nodes = shape.cpus.checked_div(node_cpus).filter(|&nodes| nodes > 0);
    nodes.is_some_and(|nodes| {
        *shape == Shape { cpus: nodes * node_cpus, nodes: shape.nodes.and(Some(nodes)), ..Shape::default() }
    })
}

/// Several equal nodes in one partition, with no limit, topology, license or reservation.
fn has_only_nodes(cluster: &Cluster) -> bool {
    let ([first, _, ..], [partition]) = (&cluster.nodes[..], &cluster.partitions.raw[..]) else {
        return false;
    };
    let capacity = Resources { gres: Vec::new(), ..first.capacity };
    let node = |node: &Node| Node { name: node.name.clone(), capacity: capacity.clone(), ..Node::default() };
    let qos = |qos: &Qos| Qos {
        name: qos.name.clone(),
        priority: qos.priority,
        grace_time: qos.grace_time,
        preempts: qos.preempts.clone(),
        preempt_mode: ending(qos.preempt_mode),
        ..Qos::default()
    };
    let partition = Partition {
        name: partition.name.clone(),
        nodes: (0..cluster.nodes.len() as u32).collect(),
        is_default: partition.is_default,
        ..Partition::default()
    };
    *cluster
        == Cluster {
            settings: plain_settings(&cluster.settings),
            nodes: cluster.nodes.iter().map(node).collect(),
            partitions: IndexVec::from_vec(vec![partition]),
            qos: cluster.qos.iter().map(qos).collect(),
            notes: cluster.notes.clone(),
            ..Cluster::default()
        }
}

/// The mode without its modifiers, and without suspension.
fn ending(mode: PreemptMode) -> PreemptMode {
    let action = if mode.action == PreemptAction::Suspend { PreemptAction::Off } else { mode.action };
    PreemptMode { action, ..PreemptMode::default() }
}

fn plain_settings(real: &Settings) -> Settings {
    let (backfill, mode) = (&real.backfill, ending(real.preemption.mode));
    let rule = if mode.action == PreemptAction::Off { PreemptRule::None } else { PreemptRule::Qos };
    Settings {
        cluster_name: real.cluster_name.clone(),
        release: real.release,
        backfill: BackfillParams {
            interval: backfill.interval,
            main_interval: backfill.main_interval,
            max_time: backfill.max_time,
            window: backfill.window,
            resolution: backfill.resolution,
            max_job_test: backfill.max_job_test,
            max_job_array_resv: backfill.max_job_array_resv,
            job_part_count_reserve: backfill.job_part_count_reserve,
            hetjob_prio: backfill.hetjob_prio,
            sticky_timeout: backfill.sticky_timeout,
            sticky_retry_delay: backfill.sticky_retry_delay,
            ..BackfillParams::default()
        },
        preemption: PreemptParams { rule, mode, ..PreemptParams::default() },
        priority: real.priority,
        consumable: Consumable { unit: CpuUnit::Cpu, memory: false },
        kill_wait: real.kill_wait,
        requeue_delay: real.requeue_delay,
        ..Settings::default()
    }
}

fn only_preemptible(all: &[Qos]) -> Option<usize> {
    let position = all.iter().position(|qos| qos.preempts.is_empty())?;
    let mut others = all.iter().enumerate().filter(|&(at, _)| at != position);
    others.all(|(_, qos)| qos.preempts == [all[position].name.as_str()]).then_some(position)
}

/// Asks the planner, which knows the rules for memory.
fn share_of_one_node(cluster: &Cluster, cpus: u32) -> Option<Resources> {
    let component = TraceComponent { shape: Shape { cpus, ..Shape::default() }, recorded_nodes: None };
    let record = TraceJob { components: vec![component], ..TraceJob::default() };
    let job = record.job(&cluster.partitions.first()?.name, |_| 1);
    let cluster = Cluster { jobs: IndexVec::from_vec(vec![job]), ..cluster.clone() };
    let (mut plan, _) = planner::cycle(&cluster, &Policy::default(), &Ledger::default(), 0, &mut |_| None);
    Some(plan.entries.pop()?.slot?.placements.pop()?.allocation.pop()?.each)
}
