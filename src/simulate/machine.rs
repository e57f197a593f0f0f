//! Derives the cluster to replay on, where slurm.conf or a snapshot does not describe all of it.

use std::collections::{BTreeMap, BTreeSet};

use super::workload::{MachineSize, Name, Workload};
use crate::hostlist;
use crate::model::{
    Cluster, CpuUnit, Gres, Node, NodeSet, NodeState, Partition, PreemptRule, Resources, Time,
};
use crate::problem::{Problem, Result};

/// The one partition of a machine whose jobs name none.
const ONLY_PARTITION: &str = "all";
/// A trace does not show a node's memory, so an inferred node gets more than any job asks for.
const AMPLE_MEMORY_MB: u64 = 1 << 40;

/// Keeps the nodes and settings of a snapshot, and removes its jobs, reservations and node states.
pub fn clear_state(cluster: &mut Cluster) {
    cluster.jobs.clear();
    cluster.reservations.clear();
    cluster.partial_view = false;
    for node in &mut cluster.nodes {
        node.state = NodeState::default();
        node.unexplained = Resources::default();
    }
}

/// The partition of a job that names none.
pub fn default_partition(cluster: &Cluster) -> &str {
    let marked = cluster.partitions.iter().find(|partition| partition.is_default);
    marked.or(cluster.partitions.first()).map_or("", |partition| &partition.name)
}

/// Gives a cluster without nodes those that the trace shows. Returns a note that describes them.
pub fn infer_nodes(cluster: &mut Cluster, workload: &Workload) -> Result<String> {
    cluster.settings.consumable.unit = CpuUnit::Cpu;
    cluster.settings.consumable.memory = false;
    match workload.size {
        Some(size) => from_size(cluster, size),
        None => from_node_lists(cluster, workload),
    }
}

/// Merges all nodes into one, so that a backfill reservation takes a number of CPUs and not specific ones.
pub fn merge_nodes(cluster: &mut Cluster) {
    let cpus = cluster.nodes.iter().map(|node| node.capacity.cpus).sum();
    cluster.nodes = vec![node("pool".into(), cpus, 0)];
    cluster.partitions = index_vec::index_vec![partition(ONLY_PARTITION, NodeSet::from([0]))];
}

/// Warnings about settings that would make a replay misleading, one sentence each.
pub fn caveats(cluster: &Cluster, workload: &Workload) -> Vec<String> {
    let mut caveats = Vec::new();
    if cluster.settings.preemption.rule == PreemptRule::Qos {
        let named: BTreeSet<&str> = workload.arrivals().iter().map(|record| record.qos.as_ref()).collect();
        let unknown: Vec<&str> = named.into_iter().filter(|name| cluster.qos(name).is_none()).collect();
        if !unknown.is_empty() {
            caveats.push(format!(
                "Jobs neither preempt nor are preempted in a QOS that is not known: {}. Give the output of \
                 `sacctmgr -P show qos` with --snapshot.",
                unknown.join(", ")
            ));
        }
    }
    let (timeout, kill_wait) = (cluster.settings.backfill.sticky_timeout, cluster.settings.kill_wait);
    if let Some(grace) = cluster.longest_grace().filter(|grace| (1..grace + kill_wait).contains(&timeout)) {
        caveats.push(format!(
            "With a commitment timeout of {timeout} s, sticky preempts no job whose grace and KillWait take longer. \
             Here they take up to {} s.",
            grace + kill_wait
        ));
    }
    if !cluster.settings.unmodelled.is_empty() {
        caveats.push(format!(
            "Nobody is preempted, because this is not modelled: {}.",
            cluster.settings.unmodelled.join(", ")
        ));
    }
    caveats
}

fn from_size(cluster: &mut Cluster, MachineSize { processors, nodes }: MachineSize) -> Result<String> {
    let count = nodes.filter(|&nodes| processors.is_multiple_of(nodes)).unwrap_or(processors);
    if u64::from(count) > hostlist::MAX_HOSTS {
        let cause = format!("the header gives {count} nodes, which is more than {}", hostlist::MAX_HOSTS);
        return Err(Problem::error(cause).hint("give a MaxNodes that divides MaxProcs"));
    }
    cluster.nodes = (1..=count).map(|number| node(format!("n{number}"), processors / count, 0)).collect();
    cluster.partitions = index_vec::index_vec![partition(ONLY_PARTITION, (0..count).collect())];
    Ok(format!("The machine is the header's: {processors} processors on {count} nodes."))
}

/// A change in the CPUs and GPUs that are in use on a node.
type UsageDelta = (Time, i64, i64);

/// Sizes each node by its peak use in the trace, and puts it in the partitions whose jobs ran on it.
fn from_node_lists(cluster: &mut Cluster, workload: &Workload) -> Result<String> {
    let mut seen: BTreeMap<String, (Vec<UsageDelta>, Vec<&Name>)> = BTreeMap::new();
    for record in &workload.records {
        for component in &record.components {
            let Some(Ok(names)) = component.recorded_nodes.as_deref().map(hostlist::expand) else { continue };
            let each = |all: u32| i64::from(all.div_ceil(names.len().max(1) as u32));
            let (cpus, gpus) = (each(component.shape.cpus), each(component.shape.gpus));
            let start = record.recorded_start.unwrap_or(record.arrival);
            for name in names {
                let (changes, partitions) = seen.entry(name).or_default();
                changes.extend([(start, cpus, gpus), (start + record.run_time, -cpus, -gpus)]);
                if !partitions.contains(&&component.shape.partitions) {
                    partitions.push(&component.shape.partitions);
                }
            }
        }
    }
    if seen.is_empty() {
        return Err(Problem::error(
            "the trace shows no machine: it has no NodeList column or MaxProcs header",
        )
        .hint("give the cluster with -f or --snapshot"));
    }
    let mut members: BTreeMap<&str, NodeSet> = BTreeMap::new();
    for (id, (name, (changes, partitions))) in seen.into_iter().enumerate() {
        let (cpus, gpus) = peak(changes);
        cluster.nodes.push(node(name, cpus.try_into().unwrap_or(u32::MAX), gpus as u64));
        for name in partitions.into_iter().flat_map(|list| list.split(',')) {
            members.entry(if name.is_empty() { ONLY_PARTITION } else { name }).or_default().insert(id as u32);
        }
    }
    cluster.partitions = members.into_iter().map(|(name, nodes)| partition(name, nodes)).collect();
    Ok(format!(
        "The machine is inferred from the nodes that jobs ran on ({}), each as large as its peak use, \
         with no limit on memory. Give the real one with -f or --snapshot.",
        cluster.nodes.len()
    ))
}

fn peak(mut changes: Vec<UsageDelta>) -> (i64, i64) {
    changes.sort_unstable();
    let (mut used, mut most) = ((0, 0), (0, 0));
    for (_, cpus, gpus) in changes {
        used = (used.0 + cpus, used.1 + gpus);
        most = (most.0.max(used.0), most.1.max(used.1));
    }
    most
}

fn node(name: String, cpus: u32, gpus: u64) -> Node {
    let gres = (gpus > 0).then(|| Gres { name: "gpu".into(), kind: None, count: gpus });
    let capacity = Resources { cpus, memory_mb: AMPLE_MEMORY_MB, gres: gres.into_iter().collect() };
    Node { name, capacity, ..Node::default() }
}

fn partition(name: &str, nodes: NodeSet) -> Partition {
    Partition { name: name.into(), nodes, is_default: name == ONLY_PARTITION, ..Partition::default() }
}
