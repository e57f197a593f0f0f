//! What decides which jobs may share a node.

use crate::model::{
    Cluster, Component, Job, Node, NodeId, PartitionIdx, Reservation, ReservationIdx, Sharing,
};
use crate::planner::node_classes::{NodeClasses, has_nodes_to_itself, jobs_per_core};

/// The partition of a running job whose own is not in the snapshot.
const UNKNOWN_PARTITION: PartitionIdx = PartitionIdx::from_raw_unchecked(u32::MAX);

/// What the rules for sharing a node need to know about a job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SharingKey<'c> {
    pub user: &'c str,
    pub partition: PartitionIdx,
    pub reservation: Option<ReservationIdx>,
    /// It shares nodes with its own user's jobs only.
    pub exclusive_user: bool,
    pub mode: Sharing,
    threads_per_core: Option<u32>,
}

impl<'c> SharingKey<'c> {
    pub fn new(
        cluster: &Cluster,
        job: &'c Job,
        component: &Component,
        partition: Option<PartitionIdx>,
        reservation: Option<ReservationIdx>,
    ) -> Self {
        let mode = component.request.sharing;
        let exclusive_user =
            mode == Sharing::SameUser || partition.is_some_and(|own| cluster.partitions[own].exclusive_user);
        let partition = partition.unwrap_or(UNKNOWN_PARTITION);
        Self {
            user: &job.user,
            partition,
            reservation,
            exclusive_user,
            mode,
            threads_per_core: component.request.threads_per_core,
        }
    }

    /// How much of the CPU dimension each of the job's CPUs uses up. A reservation of cores has booked them already.
    pub fn cpu_weight(&self, cluster: &Cluster, classes: &NodeClasses) -> u32 {
        let jobs = cluster.partitions.get(self.partition).map_or(1, |own| jobs_per_core(own, self.mode));
        if self.own_cores(cluster).is_some() { 0 } else { (classes.cpu_scale / jobs).max(1) }
    }

    fn own_cores(&self, cluster: &'c Cluster) -> Option<&'c Reservation> {
        self.reservation.map(|own| &cluster.reservations[own]).filter(|own| own.confines_to_cores())
    }

    /// The CPUs on a node to which its reservation of cores confines it.
    pub fn reserved_cpus(&self, cluster: &Cluster, node: NodeId) -> Option<u32> {
        let (_, cores) = self.own_cores(cluster)?.cores.iter().find(|(on, _)| *on == node)?;
        Some(cores * cluster.nodes[node as usize].cpus_per_core)
    }

    /// The CPUs that it may be allocated where `MaxCPUsPerNode` has `left`. Only the threads that it uses count.
    pub fn cpus_under_cap(&self, cluster: &Cluster, node: NodeId, left: u32) -> u32 {
        let Node { cpus_per_core: per_core, ref capacity, .. } = cluster.nodes[node as usize];
        // This holds even where OverSubscribe=FORCE denies the job its whole node.
        if self.mode == Sharing::WholeNodes && left < capacity.cpus && !cluster.settings.is_before((23, 2)) {
            return 0;
        }
        let is_whole = has_nodes_to_itself(&cluster.partitions[self.partition], &cluster.settings, self.mode);
        let threads = self.threads_per_core.filter(|&threads| (1..per_core).contains(&threads) && !is_whole);
        threads.map_or(left, |threads| (left / threads).saturating_mul(per_core))
    }

    /// What keeps it from some of the CPUs of an empty node, in words.
    pub fn cap_on_cpus(&self, cluster: &Cluster) -> Option<&'static str> {
        let partition_cap = cluster.partitions[self.partition].cpu_cap(&cluster.settings);
        let reserved = self.own_cores(cluster).map(|_| "its reservation's count of cores");
        reserved.or(partition_cap.map(|_| "MaxCPUsPerNode"))
    }
}
