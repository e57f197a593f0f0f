//! Whether a partition and a reservation let a component in at all.

use crate::model::{
    Cluster, Component, Infeasible, Job, Memory, Partition, QosFlags, Request, ReservationIdx, Seconds, Time,
    UNLIMITED_RUN,
};
use crate::planner::node_classes::has_nodes_to_itself;

fn flags(cluster: &Cluster, component: &Component) -> QosFlags {
    cluster.qos(&component.qos).map(|qos| qos.flags).unwrap_or_default()
}

pub fn check_partition(
    cluster: &Cluster,
    component: &Component,
    partition: &Partition,
) -> Result<(), Infeasible> {
    let refuses = |what| Infeasible::NotAdmitted { partition: partition.name.clone(), what };
    if !partition.starts_jobs {
        Err(Infeasible::PartitionDown(partition.name.clone()))
    } else if !component.account.is_empty() && !partition.accounts.admits(&component.account) {
        Err(refuses("account"))
    } else if !component.qos.is_empty() && !partition.allowed_qos.admits(&component.qos) {
        Err(refuses("QOS"))
    } else if component.reservation.is_none()
        && (partition.needs_reservation || flags(cluster, component).needs_reservation)
    {
        Err(Infeasible::NeedsReservation)
    } else {
        Ok(())
    }
}

/// Against `MaxMemPer*`, Slurm takes `--mem=0` for the memory of the partition's first node.
fn all_memory(cluster: &Cluster, partition: &Partition) -> u64 {
    partition.nodes.min().map_or(0, |node| cluster.nodes[node as usize].capacity.memory_mb)
}

/// The memory that Slurm compares with `MaxMemPerNode`, before it has chosen any node.
fn memory_per_node(cluster: &Cluster, request: &Request, partition: &Partition) -> u64 {
    match request.memory {
        Some(Memory::PerNode(0)) => all_memory(cluster, partition),
        Some(Memory::PerNode(asked)) => asked,
        Some(Memory::PerCpu(each)) => each.saturating_mul(cpus_per_node(cluster, request, partition).into()),
        _ => 0,
    }
}

/// A job that takes whole nodes is counted with the CPUs of the partition's first node.
fn cpus_per_node(cluster: &Cluster, request: &Request, partition: &Partition) -> u32 {
    if has_nodes_to_itself(partition, &cluster.settings, request.sharing) {
        return partition.nodes.min().map_or(0, |node| cluster.nodes[node as usize].capacity.cpus);
    }
    let share = request.tasks.zip(request.max_nodes).map(|(tasks, nodes)| tasks.div_ceil(nodes.max(1)));
    let tasks = share.max(request.tasks_per_node).unwrap_or(1).max(1);
    tasks.saturating_mul(request.cpus_per_task.unwrap_or(1)).max(request.min_cpus_per_node)
}

/// The CPUs that `MaxMemPerCPU` makes a job with `--mem=0` take on each node.
pub fn cpus_for_all_memory(cluster: &Cluster, component: &Component, partition: &Partition) -> u32 {
    match (component.request.memory, partition.max_memory(&cluster.settings)) {
        (Some(Memory::PerNode(0)), Some(Memory::PerCpu(max @ 1..))) => {
            all_memory(cluster, partition).div_ceil(max).try_into().unwrap_or(u32::MAX)
        }
        _ => 0,
    }
}

/// Checks a time limit and a range of nodes against the partition's bounds, and trims them to fit.
pub fn within_bounds(
    cluster: &Cluster,
    component: &Component,
    partition: &Partition,
    mut limit: Seconds,
    (mut fewest, mut most): (u32, u32),
) -> Result<(Seconds, u32, u32), Infeasible> {
    let outside = |bound, allowed: u64, wanted: u64| {
        Err(Infeasible::PartitionBound { partition: partition.name.clone(), bound, allowed, wanted })
    };
    let lifts = |flag: fn(QosFlags) -> bool| flag(flags(cluster, component));
    if let Some(max) = partition.max_time.filter(|&max| limit > max && !lifts(|qos| qos.lifts_time_limit)) {
        if component.time_min.is_none_or(|least| least > max) {
            return outside("MaxTime", max as u64 / 60, (limit as u64).div_ceil(60));
        }
        limit = max;
    }
    if let Some(Memory::PerNode(max @ 1..)) = partition.max_memory(&cluster.settings) {
        let wanted = memory_per_node(cluster, &component.request, partition);
        if wanted > max {
            return outside("MaxMemPerNode", max, wanted);
        }
    }
    // Slurm does not trim a range that `-N` gave: both its ends must lie within the bounds.
    let is_spread = component.request.spread_job
        && component.request.tasks >= component.request.max_nodes
        && fewest < most;
    let gives_range = component.request.max_nodes.is_some() && !is_spread;
    if let Some(max) = partition.max_nodes.filter(|&max| most > max && !lifts(|qos| qos.lifts_max_nodes)) {
        let wanted = if gives_range { most } else { fewest };
        if wanted > max {
            return outside("MaxNodes", max.into(), wanted.into());
        }
        most = max;
    }
    // A job without `-N` gets the partition's MinNodes as its own, whatever its QOS.
    if fewest < partition.min_nodes && !(gives_range && lifts(|qos| qos.lifts_min_nodes)) {
        let wanted = if gives_range { fewest } else { most };
        if wanted < partition.min_nodes {
            return outside("MinNodes", partition.min_nodes.into(), wanted.into());
        }
        fewest = partition.min_nodes;
    }
    Ok((limit, fewest, most))
}

/// The reservation that the component names, if it can still be used.
pub fn own_reservation(
    cluster: &Cluster,
    component: &Component,
    now: Time,
) -> Result<Option<ReservationIdx>, Infeasible> {
    let Some(names) = &component.reservation else { return Ok(None) };
    let usable = |name: &str| {
        let at = cluster.reservation_index(name)?;
        let reservation = &cluster.reservations[at];
        (!reservation.flags.floating && (reservation.end > now || reservation.flags.flex)).then_some(at)
    };
    let soonest = names.split(',').filter_map(usable).min_by_key(|&at| cluster.reservations[at].start);
    soonest.map(Some).ok_or_else(|| Infeasible::Reservation(names.clone()))
}

/// The limit to which `--time-min` lets a job be cut, so that it may use the nodes of a floating reservation.
pub fn time_min_limit(cluster: &Cluster, job: &Job, partition: &Partition, now: Time) -> Option<Seconds> {
    let [component] = job.components.as_slice() else { return None };
    let shorter = component.time_min?.max(1)..time_limit(component, Some(partition));
    let floating = cluster.reservations.iter().filter(|each| each.flags.floating);
    let floating = floating.filter(|each| !each.nodes.is_disjoint(&partition.nodes));
    floating.map(|reservation| (reservation.start - now) / 60 * 60).filter(|gap| shorter.contains(gap)).min()
}

/// The active magnetic reservations that would draw in a component that names none.
pub fn magnetic_reservations(
    cluster: &Cluster,
    user: &str,
    component: &Component,
    now: Time,
) -> impl Iterator<Item = ReservationIdx> {
    cluster.reservations.indices().filter(move |&at| {
        let reservation = &cluster.reservations[at];
        reservation.flags.magnetic
            && (reservation.start..reservation.end).contains(&now)
            && reservation.users.admits(user)
            && reservation.accounts.admits(&component.account)
    })
}

/// The component's own time limit, or else the partition's default or maximum.
pub fn time_limit(component: &Component, partition: Option<&Partition>) -> Seconds {
    let default = || partition.and_then(|partition| partition.default_time.or(partition.max_time));
    component.time_limit.or_else(default).unwrap_or(UNLIMITED_RUN).clamp(1, UNLIMITED_RUN)
}
