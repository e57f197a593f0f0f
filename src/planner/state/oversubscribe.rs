//! Slurm keeps jobs that share cores, by `OverSubscribe`, off the nodes of jobs that do not.

use crate::model::{Cluster, IndexVec, OverSubscribe, Partition, PartitionIdx, Settings, Sharing};
use crate::planner::node_classes::{has_nodes_to_itself, jobs_per_core};
use crate::planner::request::SharingKey;

#[derive(Clone)]
pub struct OversubscribeRules<'c> {
    partitions: &'c IndexVec<PartitionIdx, Partition>,
    /// For each partition, whether its jobs can meet jobs of the other kind on a node.
    can_meet: IndexVec<PartitionIdx, bool>,
    settings: &'c Settings,
}

fn allows_oversubscribe(partition: &Partition) -> bool {
    jobs_per_core(partition, Sharing::Oversubscribe) > 1
}

fn forces_oversubscribe(partition: &Partition) -> bool {
    jobs_per_core(partition, Sharing::Ordinary) > 1
}

/// Slurm 22.05 takes every job of a partition that allows sharing for one that shares.
fn goes_by_partition(settings: &Settings) -> bool {
    settings.is_before((23, 2))
}

impl<'c> OversubscribeRules<'c> {
    pub fn new(cluster: &'c Cluster) -> Self {
        let partitions = &cluster.partitions;
        let mut components = cluster.jobs.iter().flat_map(|job| &job.components);
        let is_used = partitions.iter().any(allows_oversubscribe)
            && components.any(|component| component.request.sharing == Sharing::Oversubscribe);
        let may_share = match is_used || goes_by_partition(&cluster.settings) {
            true => allows_oversubscribe,
            false => forces_oversubscribe,
        };
        let sharing: Vec<_> = partitions.iter().filter(|each| may_share(each)).collect();
        let plain: Vec<_> = partitions.iter().filter(|each| !forces_oversubscribe(each)).collect();
        let can_meet = |partition: &Partition| {
            let touches =
                |others: &[&Partition]| others.iter().any(|it| !it.nodes.is_disjoint(&partition.nodes));
            let takes_whole_nodes =
                cluster.settings.whole_nodes || partition.oversubscribe == OverSubscribe::Exclusive;
            !takes_whole_nodes && touches(if forces_oversubscribe(partition) { &plain } else { &sharing })
        };
        Self { partitions, settings: &cluster.settings, can_meet: partitions.iter().map(can_meet).collect() }
    }

    pub fn restricts(&self, sharing: &SharingKey) -> bool {
        self.can_meet[sharing.partition] && !self.is_exclusive(sharing)
    }

    /// Whether the job takes whole nodes, so that free resources alone keep it from other jobs.
    pub fn is_exclusive(&self, sharing: &SharingKey) -> bool {
        has_nodes_to_itself(&self.partitions[sharing.partition], self.settings, sharing.mode)
    }

    /// Whether the job shares no cores while its neighbors may. They spread over the idle cores first.
    pub fn needs_idle_cores(&self, sharing: &SharingKey) -> bool {
        self.restricts(sharing)
            && !self.shares(sharing)
            && allows_oversubscribe(&self.partitions[sharing.partition])
    }

    /// Whether `sharing` must stay off a node on which `other` runs.
    pub fn conflicts(&self, sharing: &SharingKey, other: &SharingKey) -> bool {
        let elsewhere = self.partitions.get(other.partition).filter(|_| other.partition != sharing.partition);
        self.restricts(sharing)
            && if self.shares(sharing) {
                !self.shares(other)
            } else {
                elsewhere.is_some_and(allows_oversubscribe)
                    && (self.shares(other) || goes_by_partition(self.settings))
            }
    }

    fn shares(&self, sharing: &SharingKey) -> bool {
        self.partitions
            .get(sharing.partition)
            .is_some_and(|partition| jobs_per_core(partition, sharing.mode) > 1)
    }
}
