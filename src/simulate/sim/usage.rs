//! Running totals of what is in use, by node and by partition.

use crate::model::{Cluster, Job, Node, NodeId, NodeSet, OverSubscribe, Resources, Share, preempt_rules};

/// CPUs and GPUs.
pub type CpusAndGpus = [i64; 2];

pub fn amount(resources: &Resources) -> CpusAndGpus {
    [resources.cpus.into(), resources.gpus().min(u32::MAX.into()) as i64]
}

/// The allocations of all of a job's components.
pub fn shares(job: &Job) -> impl Iterator<Item = &Share> {
    job.components.iter().filter_map(|component| component.run.as_ref()).flat_map(|run| &run.allocation)
}

/// The totals that let a policy skip cycles in which no job could start.
pub struct UsageTotals {
    /// One for each partition, then one for the whole cluster.
    pools: Vec<CpuPool>,
    nodes: Vec<NodeUse>,
}

/// Upper bounds on the CPUs that a job could get in one partition, or in the whole cluster.
#[derive(Clone, Copy)]
struct CpuPool {
    free: i64,
    preemptible: i64,
}

/// What is in use on one node.
#[derive(Clone, Copy, Default)]
pub struct NodeUse {
    pub capacity: CpusAndGpus,
    /// Allocated to jobs that are neither being preempted nor cleaning up.
    pub kept: CpusAndGpus,
    allocated_cpus: i64,
    cleanups: u32,
}

impl UsageTotals {
    pub fn new(cluster: &Cluster) -> Self {
        let unused = |node: &Node| NodeUse { capacity: amount(&node.capacity), ..NodeUse::default() };
        let nodes: Vec<NodeUse> = cluster.nodes.iter().map(unused).collect();
        let cpus_of = |members: &NodeSet| members.iter().map(|node| nodes[node as usize].capacity[0]).sum();
        let cpus = cluster.partitions.iter().map(|partition| cpus_of(&partition.nodes));
        let all = nodes.iter().map(|node| node.capacity[0]).sum();
        // Where jobs may share a CPU, counting CPUs rules nothing out.
        let mut modes = cluster.partitions.iter().map(|partition| &partition.oversubscribe);
        let shared = modes.any(|mode| matches!(mode, OverSubscribe::Yes(_) | OverSubscribe::Force(_)));
        let pool = |cpus: i64| CpuPool { free: if shared { i64::MAX / 4 } else { cpus }, preemptible: 0 };
        Self { pools: cpus.chain([all]).map(pool).collect(), nodes }
    }

    /// The index of the pool that bounds what this job can get.
    pub fn pool_of(cluster: &Cluster, job: &Job) -> usize {
        let only = match &job.leader().partitions[..] {
            [name] if !job.is_hetjob() => cluster.partition_index(name),
            _ => None,
        };
        only.map_or(cluster.partitions.len(), usize::from)
    }

    pub fn free_cpus(&self, pool: usize) -> i64 {
        self.pools[pool].free
    }

    pub fn preemptible_cpus(&self, pool: usize) -> i64 {
        self.pools[pool].preemptible
    }

    pub fn node(&self, node: NodeId) -> &NodeUse {
        &self.nodes[node as usize]
    }

    /// `sign` is 1 when the job takes its allocation, and -1 when it gives it up.
    pub fn add_allocated(&mut self, cluster: &Cluster, job: &Job, sign: i64) {
        let preemptible = preempt_rules::may_be_preempted(cluster, job);
        for share in shares(job) {
            let each = sign * i64::from(share.each.cpus);
            let counts =
                cluster.partitions.iter().map(|partition| partition.nodes.intersection_len(&share.nodes));
            for (pool, nodes) in self.pools.iter_mut().zip(counts.chain([share.nodes.len()])) {
                pool.free -= each * nodes as i64;
                pool.preemptible += if preemptible { each * nodes as i64 } else { 0 };
            }
            share.nodes.iter().for_each(|node| self.nodes[node as usize].allocated_cpus += each);
        }
    }

    /// `sign` is 1 when the job starts, and -1 when it begins to end.
    pub fn add_kept(&mut self, job: &Job, sign: i64) {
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

    pub fn is_idle(&self, node: NodeId) -> bool {
        self.node(node).allocated_cpus == 0 && !self.is_cleaning(node)
    }

    pub fn is_cleaning(&self, node: NodeId) -> bool {
        self.node(node).cleanups > 0
    }

    /// The fraction of a node that is idle among its `fenced` CPUs.
    pub fn idle_fraction(&self, node: NodeId, fenced: u32) -> f64 {
        let NodeUse { capacity: [cpus, _], allocated_cpus, .. } = *self.node(node);
        (cpus - allocated_cpus).clamp(0, fenced.into()) as f64 / cpus.max(1) as f64
    }
}
