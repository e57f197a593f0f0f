//! Slurm keeps jobs that share cores, by `OverSubscribe`, off the nodes of jobs that do not.

use super::Guest;
use crate::model::{Cluster, OverSubscribe, Partition, Settings, Sharing};
use crate::planner::inventory::{has_nodes_to_itself, jobs_per_core};

pub struct Mixing<'c> {
    partitions: &'c [Partition],
    /// For each partition, whether its jobs can meet jobs of the other kind on a node.
    can_meet: Vec<bool>,
    settings: &'c Settings,
}

fn lets_share(partition: &Partition) -> bool {
    jobs_per_core(partition, Sharing::Oversubscribe) > 1
}

fn makes_share(partition: &Partition) -> bool {
    jobs_per_core(partition, Sharing::Ordinary) > 1
}

impl<'c> Mixing<'c> {
    pub fn new(cluster: &'c Cluster) -> Self {
        let partitions = &cluster.partitions[..];
        let (sharing, plain): (Vec<_>, Vec<_>) = (
            partitions.iter().filter(|each| lets_share(each)).collect(),
            partitions.iter().filter(|each| !makes_share(each)).collect(),
        );
        let can_meet = |partition: &Partition| {
            let touches =
                |others: &[&Partition]| others.iter().any(|it| !it.nodes.is_disjoint(&partition.nodes));
            let takes_whole_nodes =
                cluster.settings.whole_nodes || partition.oversubscribe == OverSubscribe::Exclusive;
            !takes_whole_nodes && touches(if makes_share(partition) { &plain } else { &sharing })
        };
        Self {
            partitions: partitions.as_raw_slice(),
            settings: &cluster.settings,
            can_meet: partitions.iter().map(can_meet).collect(),
        }
    }

    pub fn is_possible(&self) -> bool {
        self.can_meet.contains(&true)
    }

    pub fn restricts(&self, guest: &Guest) -> bool {
        self.can_meet[guest.partition] && !self.meets_nobody(guest)
    }

    /// It takes whole nodes, so free room alone keeps it from other jobs.
    pub fn meets_nobody(&self, guest: &Guest) -> bool {
        has_nodes_to_itself(&self.partitions[guest.partition], self.settings, guest.sharing)
    }

    /// It shares no cores, but its neighbours may, and they spread over the idle ones first.
    pub fn needs_idle_cores(&self, guest: &Guest) -> bool {
        self.restricts(guest) && !self.shares(guest) && lets_share(&self.partitions[guest.partition])
    }

    /// Whether `guest` must stay off a node on which `other` runs.
    pub fn parts(&self, guest: &Guest, other: &Guest) -> bool {
        let elsewhere = self.partitions.get(other.partition).filter(|_| other.partition != guest.partition);
        self.restricts(guest)
            && if self.shares(guest) { !self.shares(other) } else { elsewhere.is_some_and(lets_share) }
    }

    fn shares(&self, guest: &Guest) -> bool {
        self.partitions
            .get(guest.partition)
            .is_some_and(|partition| jobs_per_core(partition, guest.sharing) > 1)
    }
}
