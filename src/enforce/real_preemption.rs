//! Whether Slurm itself can preempt the victims that we choose.
//!
//! No command preempts a named job, but a failed immediate allocation does. It needs a QOS or a partition
//! that outranks every victim, and a mark that narrows Slurm's candidates to ours.

use crate::model::{Association, Cluster, Partition, PreemptAction, PreemptRule, Qos};

/// The name of the QOS, the hidden partition and the account that `hetplan setup` asks for.
pub const PREEMPTOR: &str = "hetplan-preempt";
/// The first release in which a QOS or a partition can have `PreemptMode=priority`.
pub const PRIORITY_MODE_SINCE: (u32, u32) = (25, 5);
/// The first release with `min_exempt_priority`.
pub const EXEMPT_PRIORITY_SINCE: (u32, u32) = (23, 2);
/// The highest priority that Slurm gives a job.
const TOP_PRIORITY: u32 = u32::MAX - 2;
/// The priority of the allocation, which is above that of every job without a mark.
pub const REQUEST_PRIORITY: u32 = TOP_PRIORITY - 1;

/// How to ask for the allocation that preempts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RealPreemption {
    pub marking: Marking,
    pub qos: Option<&'static str>,
    /// `None` is the victim's own.
    pub partition: Option<&'static str>,
    pub account: Option<String>,
}

/// How Slurm's candidates are narrowed to our victims.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marking {
    /// The other jobs on the nodes get a higher priority than the allocation.
    OutrankRequest,
    /// The other jobs on the nodes get this priority, which exempts them.
    ShieldOthers { priority: u32 },
}

impl Marking {
    /// The priority that exempts a job.
    pub fn exempt_priority(self) -> u32 {
        match self {
            Self::OutrankRequest => TOP_PRIORITY,
            Self::ShieldOthers { priority } => priority,
        }
    }
}

/// Why Slurm cannot preempt for us.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unavailable {
    #[error("preemption is off in slurm.conf")]
    PreemptionOff,
    #[error("Slurm's release is not known")]
    UnknownRelease,
    #[error("Slurm before 23.02 cannot be told which jobs to preempt")]
    OldRelease,
    #[error("Slurm before 25.05 needs PreemptParameters=min_exempt_priority to preempt chosen jobs")]
    NoExemptPriority,
    #[error("there is no QOS {PREEMPTOR}")]
    NoQos,
    #[error("the QOS {PREEMPTOR} may not preempt {}", .0.join(", "))]
    QosLacks(Vec<String>),
    #[error("there is no partition {PREEMPTOR}")]
    NoPartition,
    #[error("the partition {PREEMPTOR} is not up, lacks nodes of {0}, or has no higher PriorityTier")]
    PartitionBelow(String),
    #[error("{PREEMPTOR} lacks PreemptMode=priority")]
    NoPriorityMode,
    #[error("the partition {0} does not allow the QOS {PREEMPTOR}")]
    QosRefused(String),
    #[error("the user {0} has no association that may use {PREEMPTOR}")]
    NoAssociation(String),
    #[error("the partition {partition} allows no account of the user {user}")]
    AccountRefused { partition: String, user: String },
}

/// How `user` can have Slurm preempt jobs that run in `partitions`.
pub fn real_preemption(
    cluster: &Cluster,
    user: &str,
    partitions: &[&str],
) -> Result<RealPreemption, Unavailable> {
    let preemption = &cluster.settings.preemption;
    if preemption.rule == PreemptRule::None || preemption.mode.action == PreemptAction::Off {
        return Err(Unavailable::PreemptionOff);
    }
    let release = cluster.settings.release.ok_or(Unavailable::UnknownRelease)?;
    if release < EXEMPT_PRIORITY_SINCE {
        return Err(Unavailable::OldRelease);
    }
    let shield = preemption.min_exempt_priority.filter(|&most| most < TOP_PRIORITY);
    let shield = shield.map(|most| Marking::ShieldOthers { priority: most + 1 });
    if release < PRIORITY_MODE_SINCE && shield.is_none() {
        return Err(Unavailable::NoExemptPriority);
    }
    let named = partitions.iter().filter(|&&name| name != PREEMPTOR);
    let partitions: Vec<_> = named.filter_map(|name| cluster.partition(name)).collect();
    let by_qos = preemption.rule == PreemptRule::Qos;
    let (has_priority_mode, used) = match by_qos {
        true => (preemptor_qos(cluster, &partitions)?.preempt_mode.priority, partitions),
        false => {
            let own = preemptor_partition(cluster, &partitions)?;
            (own.preempt_mode.is_some_and(|mode| mode.priority), vec![own])
        }
    };
    let lower = (has_priority_mode || preemption.mode.priority).then_some(Marking::OutrankRequest);
    Ok(RealPreemption {
        marking: lower.or(shield).ok_or(Unavailable::NoPriorityMode)?,
        qos: by_qos.then_some(PREEMPTOR),
        partition: (!by_qos).then_some(PREEMPTOR),
        account: account(cluster, user, &used, by_qos)?,
    })
}

/// The QOS whose jobs some job of the site may preempt, in the order of the table.
pub fn preemptible_qos(cluster: &Cluster) -> Vec<&str> {
    let of_site = || cluster.qos.iter().filter(|qos| qos.name != PREEMPTOR);
    let is_preemptible = |victim: &&Qos| {
        cluster.settings.preemption.mode.within
            || victim.preempt_mode.within
            || of_site().any(|qos| qos.preempts.contains(&victim.name))
    };
    of_site().filter(is_preemptible).map(|qos| qos.name.as_str()).collect()
}

fn preemptor_qos<'c>(cluster: &'c Cluster, partitions: &[&Partition]) -> Result<&'c Qos, Unavailable> {
    let own = cluster.qos(PREEMPTOR).ok_or(Unavailable::NoQos)?;
    let preemptible = preemptible_qos(cluster).into_iter().map(str::to_owned);
    let lacking: Vec<_> = preemptible.filter(|name| !own.preempts.contains(name)).collect();
    if !lacking.is_empty() {
        return Err(Unavailable::QosLacks(lacking));
    }
    let refusing = partitions.iter().find(|partition| !partition.allowed_qos.admits(PREEMPTOR));
    refusing.map_or(Ok(own), |partition| Err(Unavailable::QosRefused(partition.name.clone())))
}

fn preemptor_partition<'c>(
    cluster: &'c Cluster,
    partitions: &[&Partition],
) -> Result<&'c Partition, Unavailable> {
    let own = cluster.partition(PREEMPTOR).ok_or(Unavailable::NoPartition)?;
    let outranks = |other: &Partition| {
        own.starts_jobs && own.priority_tier > other.priority_tier && other.nodes.is_subset(&own.nodes)
    };
    let beyond = partitions.iter().find(|other| !outranks(other));
    beyond.map_or(Ok(own), |other| Err(Unavailable::PartitionBelow(other.name.clone())))
}

/// An account of `user` that all of `partitions` allow. `None` where Slurm asks for no association.
fn account(
    cluster: &Cluster,
    user: &str,
    partitions: &[&Partition],
    needs_qos: bool,
) -> Result<Option<String>, Unavailable> {
    if cluster.associations.is_empty() {
        return Ok(None);
    }
    let is_usable = |own: &&Association| {
        own.user.as_deref().is_some_and(|name| name.eq_ignore_ascii_case(user))
            && own.partition.is_none()
            && (!needs_qos || own.qos.iter().any(|qos| qos == PREEMPTOR))
    };
    let mut accounts: Vec<_> =
        cluster.associations.iter().filter(is_usable).map(|own| &own.account).collect();
    accounts.sort_by_key(|account| *account != PREEMPTOR);
    if accounts.is_empty() {
        return Err(Unavailable::NoAssociation(user.to_owned()));
    }
    for partition in partitions {
        accounts.retain(|account| partition.accounts.admits(account));
        if accounts.is_empty() {
            return Err(Unavailable::AccountRefused { partition: partition.name.clone(), user: user.into() });
        }
    }
    Ok(Some(accounts[0].clone()))
}
