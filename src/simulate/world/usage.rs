//! Running totals of what is in use, by node and by partition.

use crate::model::preempt_rules;
use crate::model::{Cluster, Job, NodeId, OverSubscribe, Resources, Share};

/// CPUs and GPUs.
pub type Amount = [i64; 2];

pub fn amount(resources: &Resources) -> Amount {
    [resources.cpus.into(), resources.gpus().min(u32::MAX.into()) as i64]
}

/// All that a job holds.
pub fn shares(job: &Job) -> impl Iterator<Item = &Share> {
    job.components.iter().filter_map(|component| component.run.as_ref()).flat_map(|run| &run.allocation)
}

pub struct Usage {
    /// One for each partition, then one for the whole cluster.
    rooms: Vec<Room>,
    nodes: Vec<NodeUse>,
}

/// Upper bounds, in CPUs.
#[derive(Clone, Copy)]
struct Room {
    free: i64,
    preemptible: i64,
}

#[derive(Clone, Copy, Default)]
pub struct NodeUse {
    pub capacity: Amount,
    /// Held by jobs that run on, with no eviction under way.
    pub kept: Amount,
    held_cpus: i64,
    cleanups: u32,
}

impl Usage {
    pub fn new(cluster: &Cluster) -> Self {
        let shared = cluster
            .partitions
            .iter()
            .any(|each| matches!(each.oversubscribe, OverSubscribe::Yes(_) | OverSubscribe::Force(_)));
        let nodes: Vec<NodeUse> = cluster
            .nodes
            .iter()
            .map(|node| NodeUse { capacity: amount(&node.capacity), ..NodeUse::default() })
            .collect();
        let cpus = cluster
            .partitions
            .iter()
            .map(|partition| partition.nodes.iter().map(|node| nodes[node as usize].capacity[0]).sum());
        let all = nodes.iter().map(|node| node.capacity[0]).sum();
        // Where jobs may share a CPU, counting CPUs rules nothing out.
        let room = |cpus: i64| Room { free: if shared { i64::MAX / 4 } else { cpus }, preemptible: 0 };
        Self { rooms: cpus.chain([all]).map(room).collect(), nodes }
    }

    /// The room that bounds what this job can get.
    pub fn room_of(cluster: &Cluster, job: &Job) -> usize {
        let only = match &job.leader().partitions[..] {
            [name] if !job.is_hetjob() => cluster.partition_index(name),
            _ => None,
        };
        only.map_or(cluster.partitions.len(), usize::from)
    }

    /// The most CPUs that a job could get in this room now.
    pub fn within_reach(&self, room: usize, preempts: bool) -> i64 {
        self.rooms[room].free + if preempts { self.rooms[room].preemptible } else { 0 }
    }

    pub fn node(&self, node: NodeId) -> &NodeUse {
        &self.nodes[node as usize]
    }

    /// `sign` is 1 when the job takes its allocation, and -1 when it gives it up.
    pub fn hold(&mut self, cluster: &Cluster, job: &Job, sign: i64) {
        let preemptible = preempt_rules::may_be_preempted(cluster, job);
        for share in shares(job) {
            let each = sign * i64::from(share.each.cpus);
            let counts =
                cluster.partitions.iter().map(|partition| partition.nodes.intersection_len(&share.nodes));
            for (room, nodes) in self.rooms.iter_mut().zip(counts.chain([share.nodes.len()])) {
                room.free -= each * nodes as i64;
                room.preemptible += if preemptible { each * nodes as i64 } else { 0 };
            }
            share.nodes.iter().for_each(|node| self.nodes[node as usize].held_cpus += each);
        }
    }

    /// `sign` is 1 when the job starts, and -1 when it begins to end.
    pub fn keep(&mut self, job: &Job, sign: i64) {
        for share in shares(job) {
            let [cpus, gpus] = amount(&share.each);
            for node in &share.nodes {
                let kept = &mut self.nodes[node as usize].kept;
                *kept = [kept[0] + sign * cpus, kept[1] + sign * gpus];
            }
        }
    }

    /// Counts a cleanup that begins or ends.
    pub fn clean(&mut self, node: NodeId, begins: bool) {
        let cleanups = &mut self.nodes[node as usize].cleanups;
        *cleanups = if begins { *cleanups + 1 } else { *cleanups - 1 };
    }

    pub fn is_cleaning(&self, node: NodeId) -> bool {
        self.node(node).cleanups > 0
    }

    /// The part of a node that stands idle among `fenced` CPUs.
    pub fn idle_part(&self, node: NodeId, fenced: u32) -> f64 {
        let NodeUse { capacity: [cpus, _], held_cpus, .. } = *self.node(node);
        (cpus - held_cpus).clamp(0, fenced.into()) as f64 / cpus.max(1) as f64
    }
}
