//! Works out the allocations for which Slurm must preempt exactly our victims.

use std::collections::{BTreeMap, BTreeSet};

use super::method::Methods;
use crate::enforce::command::Allocation;
use crate::enforce::observed::{Observed, can_allocate, is_running, nodes_held, nodes_of_job};
use crate::model::preempt_rules::{may_be_preempted, preempt_time};
use crate::model::{Component, Job, JobId, JobState, NodeId, NodeSet, RunId};

/// One allocation, and whom it concerns.
pub struct Call {
    pub allocation: Allocation,
    /// The numeric ids of the jobs that it may hit: ours, and those that Slurm is preempting already.
    pub victims: BTreeSet<u32>,
    /// The other jobs on its nodes that Slurm could take.
    pub bystanders: Vec<JobId>,
    /// The victims and bystanders that Slurm may take without listing them as candidates. It lists a hetjob only
    /// for the nodes of its leader.
    pub unlisted: BTreeSet<JobId>,
    pub exempt_priority: u32,
}

/// The jobs that share a node with one of `runs`.
pub fn neighbours(observed: &Observed, runs: &[RunId]) -> impl Iterator<Item = JobId> {
    let victims = runs.iter().filter_map(|&run| observed.running(run));
    let nodes = victims.fold(NodeSet::new(), |all, job| all | nodes_of_job(job));
    observed.cluster.jobs.iter().filter(move |job| !nodes_of_job(job).is_disjoint(&nodes)).map(|job| job.id)
}

/// The calls that reach `runs`, given the latest records of them and their neighbours. One node of a victim is
/// enough. A call covers many nodes, unless that has failed before.
pub fn calls(
    observed: &Observed,
    jobs: &[Job],
    runs: &[RunId],
    reservation: &str,
    one_node_each: bool,
) -> Vec<Call> {
    let (cluster, methods) = (&observed.cluster, Methods::of(observed));
    let ours = BTreeSet::from_iter(runs.iter().copied());
    let is_ours = |job: &Job| job.run_id().is_some_and(|run| ours.contains(&run) && is_running(job, run));
    let is_victim = |job: &Job| is_ours(job) || preempt_time(job).is_some();
    let mut tenants = BTreeMap::<NodeId, Vec<(&Job, &Component)>>::new();
    for (job, component) in jobs.iter().flat_map(|job| job.components.iter().map(move |it| (job, it))) {
        nodes_held(component).iter().for_each(|node| tenants.entry(node).or_default().push((job, component)));
    }
    let is_open = |node: &NodeId| {
        can_allocate(observed, *node) && tenants[node].iter().all(|(_, it)| it.state != JobState::Completing)
    };
    let staying = |node: NodeId| tenants[&node].iter().filter(|(job, _)| !is_victim(job));

    let (mut chosen, mut groups) = (NodeSet::new(), BTreeMap::<_, Vec<NodeId>>::new());
    for job in jobs.iter().filter(|job| is_ours(job)) {
        let places =
            job.components.iter().flat_map(|it| nodes_held(it).into_iter().map(move |node| (node, it)));
        let best = places
            .filter(|(node, _)| is_open(node))
            .min_by_key(|&(node, _)| (!chosen.contains(node), staying(node).count()));
        if let Some((node, component)) = best
            && let Some(partition) = component.partitions.first()
            && chosen.insert(node)
        {
            let is_whole = staying(node).next().is_none();
            groups.entry((partition, is_whole, one_node_each.then_some(node))).or_default().push(node);
        }
    }

    let call = |((partition, is_whole, _), nodes): ((&String, bool, _), Vec<NodeId>)| {
        let method = methods.in_partition(partition).ok()?;
        let exempt_priority = method.marking.exempt_priority();
        let cpus_held = |node: NodeId, component: &Component| {
            let mut shares = component.run.iter().flat_map(|run| &run.allocation);
            shares.find(|share| share.nodes.contains(node)).map_or(0, |share| share.each.cpus)
        };
        let cpus = nodes.iter().map(|&node| {
            let kept = staying(node).map(|(_, component)| cpus_held(node, component)).sum();
            cluster.nodes[node as usize].capacity.cpus.saturating_sub(kept)
        });
        let threads = nodes.iter().map(|&node| cluster.nodes[node as usize].cpus_per_core).max();
        let present = nodes.iter().flat_map(|node| &tenants[node]).map(|&(job, _)| job);
        let is_exposed = |job: &&Job| {
            !is_victim(job) && may_be_preempted(cluster, job) && job.leader().priority < exempt_priority
        };
        let is_unlisted = |job: &&Job| {
            let of_leader = nodes_held(job.leader());
            (is_ours(job) || is_exposed(job)) && !nodes.iter().any(|&node| of_leader.contains(node))
        };
        Some(Call {
            allocation: Allocation {
                reservation: reservation.to_owned(),
                partition: method.partition.unwrap_or(partition).to_owned(),
                qos: method.qos,
                account: method.account.clone(),
                nodes: nodes.iter().map(|&node| cluster.nodes[node as usize].name.clone()).collect(),
                cpus: (!is_whole).then(|| cpus.sum()),
                tasks_per_core: threads.filter(|&threads| threads > 1 && cluster.settings.one_task_per_core),
            },
            victims: present.clone().filter(|job| is_victim(job)).map(|job| job.leader().number).collect(),
            unlisted: present.clone().filter(is_unlisted).map(|job| job.id).collect(),
            bystanders: present.filter(is_exposed).map(|job| job.id).collect(),
            exempt_priority,
        })
    };
    groups.into_iter().filter_map(call).collect()
}
