//! What a plan assumed or left out.

use std::collections::{BTreeMap, BTreeSet};

use super::node_classes::MAX_GRES_KINDS;
use super::quotas::Quotas;
use super::state::ClusterState;
use crate::model::{Cluster, JobId, Plan, PreemptRule};

const JOBS_NAMED: usize = 3;

pub fn of(
    state: &ClusterState,
    quotas: &Quotas,
    plan: &Plan,
    ledger_is_newer: bool,
    passed_over_suspension: bool,
) -> Vec<String> {
    let cluster = state.cluster;
    let mut notes = Vec::new();
    if ledger_is_newer {
        let flaw = if cluster.jobs_unknown { "has no job list" } else { "is older than the stored state" };
        notes.push(format!("The snapshot {flaw}, so no commitment changed."));
    }
    let in_partitions =
        cluster.partitions.iter().flat_map(|each| each.unmodelled.iter().map(|name| (name, &each.name)));
    notes.extend(
        cluster
            .settings
            .unmodelled
            .iter()
            .map(|name| format!("{name} is not modelled, so nobody is evicted.")),
    );
    notes.extend(in_partitions.map(|(name, partition)| {
        format!("{name} in partition {partition} is not modelled, so nobody is evicted for its jobs.")
    }));
    for reservation in &cluster.reservations {
        let note = |name| format!("{name} in reservation {} is not modelled.", reservation.name);
        notes.extend(reservation.unmodelled.iter().map(note));
    }
    notes.extend(quotas.unmodelled_limits().map(|name| {
        format!("The limit {name} is not modelled, so nobody is evicted for a job that it applies to.")
    }));
    notes.extend(unmodelled_requests(state, plan));
    notes.extend(unknown_qos(cluster));
    if state.occupancy.oversubscribe.is_possible() && cluster.settings.preemption.rule != PreemptRule::None {
        notes.push(
            "Preemption on shared cores is not modelled, so a job in a partition with OverSubscribe may be \
             evicted only for one that takes whole nodes."
                .into(),
        );
    }
    if passed_over_suspension {
        notes.push(
            "Suspension is not planned: jobs that Slurm would suspend are taken to run to their limit."
                .into(),
        );
    }
    if let Some(class) =
        state.classes.all.iter().find(|class| class.node.capacity.gres.len() > MAX_GRES_KINDS)
    {
        notes.push(format!(
            "Only {MAX_GRES_KINDS} kinds of GRES are counted on a node; {} has more.",
            class.node.name
        ));
    }
    notes
}

/// A misspelt QOS would otherwise just preempt nobody, and be preempted by nobody.
fn unknown_qos(cluster: &Cluster) -> impl Iterator<Item = String> {
    let matters = cluster.settings.preemption.rule == PreemptRule::Qos && !cluster.qos.is_empty();
    let jobs = if matters { &cluster.jobs.raw[..] } else { &[] };
    let of_jobs = jobs.iter().flat_map(|job| &job.components).map(|component| &component.qos);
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
        let more = jobs
            .len()
            .checked_sub(JOBS_NAMED + 1)
            .map_or(String::new(), |more| format!(" and {} more", more + 1));
        format!("{name} is not modelled, so nobody is evicted for job {}{more}.", named.join(", "))
    };
    users.into_iter().map(note).collect()
}
