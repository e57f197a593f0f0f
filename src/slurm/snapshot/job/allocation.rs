//! Reads the resources that a job is allocated.

use super::request::{all_gres, tres_field};
use crate::model::{
    Cluster, Component, Gres, JobState, Memory, NodeId, NodeSet, Resources, Share, Sharing, SocketUse,
};
use crate::problem::Result;
use crate::slurm::snapshot::node::{NodeTable, gres_of_tres};
use crate::slurm::snapshot::record::{NodeDetail, Record};
use crate::slurm::snapshot::values::{count_ids, number};
use crate::slurm::units;

/// Returns the resources on each of `nodes`, or `None` unless the record has details for all of them.
pub fn shares(
    record: &Record,
    nodes: &NodeSet,
    job: &Component,
    node_table: &NodeTable,
) -> Option<(Vec<Share>, Vec<SocketUse>)> {
    let (mut shares, mut sockets) = (Vec::new(), Vec::new());
    let mut uncovered = nodes.clone();
    for detail in &record.details {
        let ids = count_ids(&detail.ids).filter(|&ids| ids.max(detail.cores).max(detail.cpus) > 0)?;
        let held = node_table.resolve(&detail.nodes, |_| ()).ok()?;
        let mut gres = units::gres_list(&detail.gres).ok()?;
        // Slurm forgets a job's devices as soon as it ends.
        if job.state == JobState::Completing && gres.is_empty() {
            gres.clone_from(&job.request.gres_per_node);
        }
        for id in held.iter().filter(|&id| uncovered.remove(id)) {
            let cpus = cpus_on(id, ids, detail, node_table);
            let gres = of_node(&gres, &node_table.nodes[id as usize].capacity);
            sockets.extend(socket_use(id, detail, node_table));
            add_share(&mut shares, id, Resources { cpus, memory_mb: detail.memory_mb, gres });
        }
    }
    sockets.sort_unstable_by_key(|on| on.node);
    uncovered.is_empty().then_some((shares, sockets))
}

fn socket_use(id: NodeId, detail: &NodeDetail, node_table: &NodeTable) -> Option<SocketUse> {
    let (node, report) = (&node_table.nodes[id as usize], &node_table.reports[id as usize]);
    if node.sockets < 2 {
        return None;
    }
    let mut cores = detail.cores_by_socket;
    let threads = report.threads_per_core.unwrap_or(node.cpus_per_core).max(1);
    let per_socket =
        report.cores_per_socket.unwrap_or(node.capacity.cpus / node.cpus_per_core.max(1) / node.sockets);
    let mut counted = None;
    for thread in units::ids(&detail.ids)? {
        let core = u32::from(thread) / threads;
        if counted.replace(core) != Some(core) {
            let count = cores.get_mut(core.checked_div(per_socket)? as usize)?;
            *count = count.saturating_add(1);
        }
    }
    let gpus = if node.gpu_sockets.is_empty() { 0 } else { units::gpu_indices(&detail.gres)? };
    cores.iter().any(|&count| count > 0).then_some(SocketUse { node: id, cores, gpus })
}

/// Counts whole cores, because Slurm allocates a core even if the job uses only one of its threads.
fn cpus_on(id: NodeId, thread_ids: u32, detail: &NodeDetail, node_table: &NodeTable) -> u32 {
    let node = &node_table.nodes[id as usize];
    let threads = node_table.reports[id as usize].threads_per_core.unwrap_or(node.cpus_per_core);
    let cores = thread_ids.div_ceil(threads).max(detail.cores);
    cores.saturating_mul(node.cpus_per_core).max(detail.cpus).min(node.capacity.cpus)
}

/// Keeps the GRES that the node can run out of, and fills in the type if the node has only one.
fn of_node(gres: &[Gres], capacity: &Resources) -> Vec<Gres> {
    let typed = gres.iter().filter_map(|held| {
        let mut same_name = capacity.gres.iter().filter(|has| has.name == held.name);
        let (first, second) = (same_name.next()?, same_name.next());
        let kind = if second.is_none() { &first.kind } else { &held.kind };
        Some(Gres { kind: kind.clone(), ..held.clone() })
    });
    typed.collect()
}

pub fn add_share(shares: &mut Vec<Share>, node: NodeId, each: Resources) {
    match shares.iter_mut().rev().find(|share| share.each == each) {
        Some(share) => _ = share.nodes.insert(node),
        None => shares.push(Share { nodes: NodeSet::from([node]), each }),
    }
}

/// A job's total allocation, for a record that has no details for each node.
pub struct AllocationTotals {
    pub nodes: NodeSet,
    /// `None` means that the job has every CPU and every GRES of its nodes.
    pub cpus: Option<u64>,
    pub memory: MemoryTotal,
    pub gres_on_each: Vec<Gres>,
    pub gres_in_all: Vec<Gres>,
    /// Slurm did not print how the totals are divided, so the amounts on each node are a guess.
    pub is_guess: bool,
}

/// A job's memory, as a total in MiB or as an amount per node, CPU or GPU.
pub enum MemoryTotal {
    InAll(u64),
    By(Memory),
}

impl AllocationTotals {
    pub fn of(record: &Record, nodes: NodeSet, job: &Component, cluster: &Cluster) -> Result<Self> {
        let (request, count) = (&job.request, nodes.len());
        let tasks = request.tasks.map_or(count * u64::from(request.tasks_per_node.unwrap_or(1)), u64::from);
        let asked = (tasks.saturating_mul(request.cpus_per_task.unwrap_or(1).into()))
            .max(count * u64::from(request.min_cpus_per_node));
        let shown = record.number::<u32>("NumCPUs").unwrap_or(None);
        let shown = shown.or(tres_field(record, "AllocTRES", "cpu", number)?.flatten());
        let is_whole = request.sharing == Sharing::WholeNodes || cluster.settings.whole_nodes;

        let partition = job.partitions.first().and_then(|name| cluster.partition(name));
        let default =
            partition.and_then(|partition| partition.defaults.memory).or(cluster.settings.defaults.memory);
        let list = if record.has("AllocTRES") { "AllocTRES" } else { "TRES" };
        let memory = match (request.memory.or(default), tres_field(record, list, "mem", units::megabytes)?) {
            (Some(each @ Memory::PerNode(1..)), _) => MemoryTotal::By(each),
            (_, Some(total)) => MemoryTotal::InAll(total),
            // Slurm leaves memory out of the list where it does not count it.
            (_, None) if !record.is_scenario() && record.has(list) => MemoryTotal::InAll(0),
            (memory, None) => MemoryTotal::By(memory.unwrap_or(Memory::PerNode(0))),
        };

        let times = |list: &[Gres], factor: u64| -> Vec<Gres> {
            list.iter()
                .map(|gres| Gres { count: gres.count.saturating_mul(factor), ..gres.clone() })
                .collect()
        };
        let mut gres_on_each = times(&request.gres_per_socket, request.sockets_per_node.unwrap_or(1).into());
        gres_on_each.extend(request.gres_per_node.iter().cloned());
        let mut gres_in_all = record.parse(list, gres_of_tres)?.unwrap_or_default();
        // The list has only the GRES that accounting tracks, and only some of their types.
        for asked in
            times(&request.gres_per_task, tasks).into_iter().chain(request.gres_per_job.iter().cloned())
        {
            if gres_in_all.iter().all(|listed| listed.name != asked.name)
                || asked.kind.is_some() && all_gres(request).count() == 1
            {
                gres_in_all.retain(|listed| listed.name != asked.name);
                gres_in_all.push(asked);
            }
        }
        gres_in_all.retain(|gres| gres_on_each.iter().all(|each| each.name != gres.name));
        let cpus = (!is_whole).then(|| shown.map_or(asked, u64::from));
        let is_guess = !record.is_scenario() && count > 1 && !is_whole && job.state != JobState::Completing;
        Ok(Self { nodes, cpus, memory, gres_on_each, gres_in_all, is_guess })
    }
}
