//! Whether Slurm itself can preempt hetplan's victims, and the cure where it cannot.

use super::finding::{Finding, Topic};
use super::preemptor::changes;
use super::site::Site;
use crate::enforce::Config;
use crate::enforce::real_preemption::{PREEMPTOR, PRIORITY_MODE_SINCE, Unavailable, real_preemption};
use crate::model::{Cluster, Partition, PreemptRule};

const APPLY: &str = "run `hetplan setup --apply`";
/// The highest `PriorityTier` that Slurm accepts.
const TOP_TIER: u32 = 65_533;
const FIRST_BASIC_PRIORITY: u32 = 0xffff_0000;

pub fn judge(site: &Site, config: &Config) -> Vec<Finding> {
    let cluster = &site.cluster;
    let partitions = partitions_of_victims(cluster, config);
    let names: Vec<_> = partitions.iter().map(|partition| partition.name.as_str()).collect();
    let ways: Result<Vec<_>, _> =
        site.users.iter().map(|user| real_preemption(cluster, user, &names)).collect();
    let mut findings = Vec::new();
    match &ways {
        Ok(ways) => findings.extend(ways.first().map(|way| {
            let through = if way.qos.is_some() { "QOS" } else { "partition" };
            Topic::Preemption.ok(format!("Slurm preempts the victims through the {through} {PREEMPTOR}"))
        })),
        Err(cause) => findings.push(unavailable(cause, site, &partitions)),
    }
    let says_to_apply = findings.iter().any(|finding| finding.cure.as_deref() == Some(APPLY));
    if !says_to_apply && !changes(cluster, &site.users).is_empty() {
        let message = format!("{PREEMPTOR} is not set up in Slurm's database as this cluster needs it");
        findings.push(Topic::Preemption.missing(message, APPLY));
    }
    let lacks_partition = cluster.settings.preemption.rule == PreemptRule::PartitionTier
        && cluster.partition(PREEMPTOR).is_none();
    if ways == Err(Unavailable::NoExemptPriority) && lacks_partition {
        findings.push(unavailable(&Unavailable::NoPartition, site, &partitions));
    }
    let exempt_above = cluster.settings.preemption.min_exempt_priority;
    if has_basic_priorities(site) && exempt_above.is_some_and(|most| most < FIRST_BASIC_PRIORITY) {
        let message =
            "priority/basic counts down from a priority above min_exempt_priority, which exempts new jobs";
        let cure =
            format!("set min_exempt_priority={} in slurm.conf, and reconfigure", exempt_priority(site));
        findings.push(Topic::Preemption.missing(message, cure));
    }
    findings
}

fn has_basic_priorities(site: &Site) -> bool {
    site.lists("PriorityType", "basic")
}

/// A value for `min_exempt_priority` that no job reaches by itself.
fn exempt_priority(site: &Site) -> u32 {
    if has_basic_priorities(site) { 4_294_950_000 } else { 4_000_000_000 }
}

/// The partitions in scope, and those that share nodes with them.
fn partitions_of_victims<'c>(cluster: &'c Cluster, config: &Config) -> Vec<&'c Partition> {
    let of_site = || cluster.partitions.iter().filter(|partition| partition.name != PREEMPTOR);
    let in_scope =
        |partition: &&Partition| config.partitions().is_none_or(|names| names.contains(&partition.name));
    let overlaps =
        |other: &&Partition| of_site().filter(in_scope).any(|own| !own.nodes.is_disjoint(&other.nodes));
    of_site().filter(overlaps).collect()
}

fn unavailable(cause: &Unavailable, site: &Site, partitions: &[&Partition]) -> Finding {
    let preemption = &site.cluster.settings.preemption;
    let by_qos = preemption.rule == PreemptRule::Qos;
    let message = match cause {
        Unavailable::PreemptionOff => cause.to_string(),
        _ if preemption.send_user_signal => {
            format!("{cause}, so under send_user_signal no job with a grace time can be a victim")
        }
        _ => {
            format!("{cause}, so hetplan signals its victims itself, and they are not recorded as PREEMPTED")
        }
    };
    let refusing = |admits: &dyn Fn(&Partition) -> bool| {
        let refusing = partitions.iter().filter(|partition| !admits(partition));
        Vec::from_iter(refusing.map(|partition| partition.name.as_str())).join(", ")
    };
    let cure = match cause {
        Unavailable::OldRelease | Unavailable::UnknownRelease if !preemption.send_user_signal => {
            return Topic::Preemption.warning(message, "upgrade Slurm");
        }
        Unavailable::OldRelease | Unavailable::UnknownRelease => {
            "upgrade Slurm, or remove that option".into()
        }
        Unavailable::PreemptionOff => "set PreemptType and PreemptMode in slurm.conf".into(),
        Unavailable::NoExemptPriority => {
            let value = exempt_priority(site);
            format!(
                "add min_exempt_priority={value} at the end of PreemptParameters in slurm.conf, and reconfigure"
            )
        }
        Unavailable::NoQos | Unavailable::QosLacks(_) | Unavailable::NoAssociation(_) => APPLY.into(),
        Unavailable::NoPriorityMode if by_qos => APPLY.into(),
        Unavailable::NoPartition | Unavailable::PartitionBelow(_) | Unavailable::NoPriorityMode => {
            format!("put this line in slurm.conf, and reconfigure: {}", partition_line(site))
        }
        Unavailable::QosRefused(_) => {
            let names = refusing(&|partition| partition.allowed_qos.admits(PREEMPTOR));
            format!("add {PREEMPTOR} to AllowQos of {names} in slurm.conf, and reconfigure")
        }
        Unavailable::AccountRefused { partition, .. } => {
            let names =
                if by_qos { refusing(&|each| each.accounts.admits(PREEMPTOR)) } else { partition.clone() };
            format!("add {PREEMPTOR} to AllowAccounts of {names} in slurm.conf, and reconfigure")
        }
    };
    Topic::Preemption.missing(message, cure)
}

/// It overrides the bounds that a line `PartitionName=DEFAULT` may have set.
fn partition_line(site: &Site) -> String {
    let cluster = &site.cluster;
    let others = cluster.partitions.iter().filter(|partition| partition.name != PREEMPTOR);
    let tier = others.map(|partition| partition.priority_tier + 1).max().unwrap_or(1).min(TOP_TIER);
    let mode =
        if cluster.settings.release >= Some(PRIORITY_MODE_SINCE) { "priority,cancel" } else { "cancel" };
    // The first user is SlurmUser, whom RootOnly admits.
    let access = match site.users.iter().skip(1).all(|user| user == "root") {
        true => "RootOnly=YES".to_owned(),
        false => format!("AllowAccounts={PREEMPTOR}"),
    };
    format!(
        "PartitionName={PREEMPTOR} Nodes=ALL Default=NO Hidden=YES ReqResv=YES {access} State=UP OverSubscribe=NO \
         MinNodes=0 MaxNodes=UNLIMITED PriorityTier={tier} PriorityJobFactor=0 PreemptMode={mode}"
    )
}
