//! What a plan assumed or left out.

use std::collections::{BTreeMap, BTreeSet};

use super::node_classes::MAX_GRES_KINDS;
use super::preempt::PreempteeCache;
use super::quotas::Quotas;
use super::request::minds_sockets;
use super::state::ClusterState;
use crate::model::{Cluster, Entry, JobId, Node, Partition, Plan, PreemptRule, State, nodes_of};

const JOBS_NAMED: usize = 3;

/// The notes of a plan. `is_stale` says that there are commitments which this snapshot could not update.
pub fn of(
    state: &ClusterState,
    quotas: &Quotas,
    preemptees: &PreempteeCache,
    plan: &Plan,
    is_stale: bool,
) -> Vec<String> {
    let cluster = state.cluster;
    let mut notes = Vec::new();
    if is_stale {
        let flaw = if cluster.jobs_unknown { "has no job list" } else { "is older than the stored state" };
        notes.push(format!("The snapshot {flaw}, so no commitment changed."));
    }
    for name in &cluster.settings.unmodelled {
        notes.push(format!("{name} is not modelled, so nobody is evicted."));
    }
    for Partition { name: partition, unmodelled, .. } in &cluster.partitions {
        notes.extend(unmodelled.iter().map(|name| {
            format!("{name} in partition {partition} is not modelled, so nobody is evicted for its jobs.")
        }));
    }
    for reservation in &cluster.reservations {
        let note = |name| format!("{name} in reservation {} is not modelled.", reservation.name);
        notes.extend(reservation.unmodelled.iter().map(note));
    }
    notes.extend(quotas.unmodelled_limits().map(|name| {
        format!("The limit {name} is not modelled, so nobody is evicted for a job that it applies to.")
    }));
    notes.extend(unmodelled_requests(state, plan));
    notes.extend(unknown_qos(cluster));
    notes.extend(plan.entries.iter().filter_map(|entry| unknown_cores(state, entry)));
    if preemptees.passed_over_suspension {
        notes.push(
            "Suspension is not planned: jobs that Slurm would suspend are taken to run to their limit."
                .into(),
        );
    }
    let mut nodes = state.classes.all.iter().map(|class| class.node);
    if let Some(Node { name, .. }) = nodes.find(|node| node.capacity.gres.len() > MAX_GRES_KINDS) {
        notes.push(format!("Only {MAX_GRES_KINDS} kinds of GRES are counted on a node; {name} has more."));
    }
    notes
}

/// Says where a job preempts more than it may need to, or may not start although it is planned to.
fn unknown_cores(state: &ClusterState, entry: &Entry) -> Option<String> {
    let slot = entry.slot.as_ref().filter(|_| matches!(entry.state, State::Start | State::Preempting))?;
    let mut components = state.cluster.jobs[entry.job].components.iter().zip(&slot.placements);
    let is_unknown = components.any(|(component, placement)| {
        let Some(minds) = minds_sockets(state.cluster, component) else { return false };
        nodes_of(&placement.allocation).iter().filter(|&node| minds(state.classes.of(node))).any(|node| {
            state.running.on(node).any(|(record, _)| state.socket_use(record.job, node).is_none())
        })
    });
    let consequence = match entry.state {
        State::Start => "Slurm may not start it yet",
        _ => "its whole nodes are cleared of the jobs that it may preempt",
    };
    let id = entry.id;
    is_unknown.then(|| format!("Job {id} needs cores on certain sockets, and the cores of the jobs on its nodes are not known, so {consequence}."))
}

/// A misspelt QOS would otherwise just preempt nobody, and be preempted by nobody.
fn unknown_qos(cluster: &Cluster) -> impl Iterator<Item = String> {
    let matters = cluster.settings.preemption.rule == PreemptRule::Qos && !cluster.qos.is_empty();
    let jobs = cluster.jobs.iter().take_while(|_| matters);
    let of_jobs = jobs.flat_map(|job| &job.components).map(|component| &component.qos);
    let named = of_jobs.chain(cluster.qos.iter().filter(|_| matters).flat_map(|qos| &qos.preempts));
    let unknown: BTreeSet<&String> =
        named.filter(|name| !name.is_empty() && cluster.qos(name).is_none()).collect();
    unknown
        .into_iter()
        .map(|name| format!("QOS {name} is not in the QOS table, so it has no limits and preempts nobody."))
}

fn unmodelled_requests(state: &ClusterState, plan: &Plan) -> Vec<String> {
    let mut users: BTreeMap<&str, Vec<JobId>> = BTreeMap::new();
    for job in plan.entries.iter().map(|entry| &state.cluster.jobs[entry.job]) {
        for name in job.components.iter().flat_map(|component| &component.unmodelled) {
            let jobs = users.entry(name).or_default();
            jobs.extend((jobs.last() != Some(&job.id)).then_some(job.id));
        }
    }
    let note = |(name, jobs): (&str, Vec<JobId>)| {
        let named: Vec<String> = jobs.iter().take(JOBS_NAMED).map(JobId::to_string).collect();
        let unnamed = jobs.len() - named.len();
        let more = if unnamed > 0 { format!(" and {unnamed} more") } else { String::new() };
        format!("{name} is not modelled, so nobody is evicted for job {}{more}.", named.join(", "))
    };
    users.into_iter().map(note).collect()
}
