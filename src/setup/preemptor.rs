//! The calls of sacctmgr that give a cluster the QOS and the account for real preemption.

use std::collections::BTreeSet;
use std::fmt;

use crate::enforce::real_preemption::{
    EXEMPT_PRIORITY_SINCE, PREEMPTOR, PRIORITY_MODE_SINCE, preemptible_qos,
};
use crate::model::{Cluster, Limits, PreemptRule, Qos, Tres};

/// Only a job in a reservation may use the QOS, and no bound of a partition applies to it.
const FLAGS: &str = "RequiresReservation,OverPartQOS,PartitionMinNodes,PartitionMaxNodes,PartitionTimeLimit";
/// A limit that is set, and so overrides others, but is never reached.
const UNREACHED: u64 = 2_000_000_000;

/// One call of sacctmgr.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change(Vec<String>);

impl Change {
    fn new(verb_and_object: &str, name: &str, words: impl IntoIterator<Item = String>) -> Self {
        Self(verb_and_object.split(' ').chain([name]).map(str::to_owned).chain(words).collect())
    }

    pub fn arguments(&self) -> Vec<&str> {
        ["-i"].into_iter().chain(self.0.iter().map(String::as_str)).collect()
    }
}

impl fmt::Display for Change {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "sacctmgr {}", self.arguments().join(" "))
    }
}

/// What is still to be done so that each of `users` can have Slurm preempt. Empty once it has been done.
pub fn changes(cluster: &Cluster, users: &[String]) -> Vec<Change> {
    let rule = cluster.settings.preemption.rule;
    let is_recent = cluster.settings.release.is_some_and(|release| release >= EXEMPT_PRIORITY_SINCE);
    // A cluster with a database has at least the QOS normal.
    if rule == PreemptRule::None || !is_recent || cluster.qos.is_empty() {
        return Vec::new();
    }
    let by_qos = rule == PreemptRule::Qos;
    let mut changes = if by_qos { qos_changes(cluster) } else { Vec::new() };
    changes.extend(account_changes(cluster, users, by_qos));
    changes
}

fn qos_changes(cluster: &Cluster) -> Vec<Change> {
    let (existing, fresh) = (cluster.qos(PREEMPTOR), Qos::default());
    let own = existing.unwrap_or(&fresh);
    let mut settings = Vec::new();
    let flags = own.flags;
    let lifts_bounds = flags.lifts_min_nodes && flags.lifts_max_nodes && flags.lifts_time_limit;
    if !(flags.needs_reservation && flags.over_partition_qos && lifts_bounds) {
        settings.push(format!("Flags={FLAGS}"));
    }
    let mut preemptible = preemptible_qos(cluster);
    preemptible.retain(|name| !own.preempts.iter().any(|listed| listed == name));
    if !preemptible.is_empty() {
        settings.push(format!("Preempt+={}", preemptible.join(",")));
    }
    if !own.preempt_mode.priority && cluster.settings.release >= Some(PRIORITY_MODE_SINCE) {
        settings.push("PreemptMode=cancel,priority".to_owned());
    }
    settings.extend(overrides(cluster, &own.limits));
    let add = existing.is_none().then(|| Change::new("add qos", PREEMPTOR, []));
    let words = std::iter::once("set".to_owned()).chain(settings.iter().cloned());
    add.into_iter()
        .chain((!settings.is_empty()).then(|| Change::new("modify qos", PREEMPTOR, words)))
        .collect()
}

/// The limits that the QOS must set, so that those of the partitions and of the cluster do not refuse its
/// allocation. A GPU partition that asks each job for a GPU is the usual case.
fn overrides(cluster: &Cluster, own: &Limits) -> Vec<String> {
    let of_partitions =
        cluster.partitions.iter().filter_map(|partition| cluster.qos(partition.qos.as_ref()?));
    let root = cluster.associations.iter().filter(|each| each.account == "root" && each.user.is_none());
    let others: Vec<&Limits> =
        of_partitions.map(|qos| &qos.limits).chain(root.map(|it| &it.limits)).collect();
    type Amounts = fn(&Limits) -> &Tres;
    let amounts: [(&str, Amounts, u64); 6] = [
        ("GrpTRES", |limits| &limits.group.tres, UNREACHED),
        ("MaxTRESPerUser", |limits| &limits.per_user.tres, UNREACHED),
        ("MaxTRESPerAccount", |limits| &limits.per_account.tres, UNREACHED),
        ("MaxTRESPerJob", |limits| &limits.max_per_job, UNREACHED),
        ("MaxTRESPerNode", |limits| &limits.max_per_node, UNREACHED),
        ("MinTRESPerJob", |limits| &limits.min_per_job, 0),
    ];
    let set = |(key, of, value): (&str, Amounts, u64)| {
        let limited = others.iter().flat_map(|limits| of(limits).keys());
        let names: BTreeSet<_> = limited.filter(|name| !of(own).contains_key(*name)).collect();
        let items: Vec<_> = names.iter().map(|name| format!("{name}={value}")).collect();
        (!items.is_empty()).then(|| format!("{key}={}", items.join(",")))
    };
    let has_group_jobs = others.iter().any(|limits| limits.group.jobs.is_some());
    let group_jobs = (has_group_jobs && own.group.jobs.is_none()).then(|| format!("GrpJobs={UNREACHED}"));
    amounts.into_iter().filter_map(set).chain(group_jobs).collect()
}

/// An account of its own keeps the allocations clear of the users' limits, and easy to tell in sacct.
fn account_changes(cluster: &Cluster, users: &[String], by_qos: bool) -> Vec<Change> {
    let Some(name) = cluster.settings.cluster_name.as_ref().filter(|_| !cluster.associations.is_empty())
    else {
        return Vec::new();
    };
    let (of_cluster, of_account) = (format!("Cluster={name}"), format!("Account={PREEMPTOR}"));
    let members = || cluster.associations.iter().filter(|each| each.account == PREEMPTOR);
    let mut changes = Vec::new();
    if members().next().is_none() {
        changes.push(Change::new("add account", PREEMPTOR, [of_cluster.clone(), "Fairshare=0".into()]));
    }
    for user in users {
        let place = [of_account.clone(), of_cluster.clone()].into_iter();
        match members().find(|each| each.user.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(user))) {
            None => {
                let qos = ["QOS", "DefaultQOS"].map(|key| format!("{key}={PREEMPTOR}"));
                changes.push(Change::new("add user", user, place.chain(qos.into_iter().filter(|_| by_qos))));
            }
            Some(own) if by_qos && !own.qos.iter().any(|qos| qos == PREEMPTOR) => {
                let grant = ["set".to_owned(), format!("QOS+={PREEMPTOR}")];
                changes.push(Change::new("modify user", user, place.chain(grant)));
            }
            Some(_) => {}
        }
    }
    changes
}
