//! Everything that is known about a cluster at one time.

use index_vec::IndexVec;

use super::{
    Association, Job, JobIdx, Node, NodeSet, Partition, PartitionIdx, PreemptRule, Qos, Reservation,
    ReservationIdx, Seconds, Settings, Sharing,
};

/// A cluster with its settings and its jobs: the input of a cycle.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cluster {
    pub settings: Settings,
    /// In the order of the conf. A `NodeId` is an index into this.
    pub nodes: Vec<Node>,
    pub partitions: IndexVec<PartitionIdx, Partition>,
    /// The default topology.
    pub topology: Topology,
    /// The others of topology.yaml, by name.
    pub other_topologies: Vec<(String, Topology)>,
    /// Empty when there is no QOS table, which rules out preemption by QOS.
    pub qos: Vec<Qos>,
    pub associations: Vec<Association>,
    pub reservations: IndexVec<ReservationIdx, Reservation>,
    pub licenses: Vec<License>,
    /// In any order, a hetjob once. Finished jobs may be listed.
    pub jobs: IndexVec<JobIdx, Job>,
    /// No job list was read, so an absent job is not known to be gone.
    pub jobs_unknown: bool,
    /// Some resources are used by jobs that cannot be seen.
    pub partial_view: bool,
    /// What the readers had to assume, one sentence each.
    pub notes: Vec<String>,
}

impl Cluster {
    pub fn partition(&self, name: &str) -> Option<&Partition> {
        self.partition_index(name).map(|at| &self.partitions[at])
    }

    pub fn partition_index(&self, name: &str) -> Option<PartitionIdx> {
        self.partitions.position(|partition| partition.name == name)
    }

    pub fn topology_of(&self, partition: &Partition) -> &Topology {
        let own = self.other_topologies.iter().find(|(name, _)| partition.topology.as_ref() == Some(name));
        own.map_or(&self.topology, |(_, topology)| topology)
    }

    /// The other nodes that a job on `own` blocks. `None` if it lets other jobs in beside it.
    pub fn blocked_nodes(
        &self,
        partition: &Partition,
        sharing: Sharing,
        own: impl FnOnce() -> NodeSet,
    ) -> Option<NodeSet> {
        // Slurm ignores the option unless some topology has units.
        let mut all = self.other_topologies.iter().map(|(_, topology)| topology).chain([&self.topology]);
        let applies = partition.takes_whole_topology(sharing) && all.any(|each| *each != Topology::Flat);
        applies.then(own).map(|own| self.topology_of(partition).whole_units(&own) - own)
    }

    pub fn reservation_index(&self, name: &str) -> Option<ReservationIdx> {
        self.reservations.position(|reservation| reservation.name == name)
    }

    /// What a QOS adds to the multifactor priority of its jobs.
    pub fn priority_from_qos(&self, name: &str) -> f64 {
        let highest = self.qos.iter().map(|qos| qos.priority).max().unwrap_or(0).max(1);
        let share = f64::from(self.qos(name).map_or(0, |qos| qos.priority)) / f64::from(highest);
        f64::from(self.settings.priority.qos) * share
    }

    pub fn qos(&self, name: &str) -> Option<&Qos> {
        self.qos.iter().find(|qos| qos.name == name)
    }

    /// A job's own QOS and its partition's, the one whose settings win first.
    pub fn qos_by_precedence(&self, qos: &str, partition: &str) -> impl Iterator<Item = &Qos> {
        let own = self.qos(qos);
        let of_partition = self.partition(partition).and_then(|it| it.qos.as_deref());
        let mut both = [of_partition.filter(|&name| name != qos).and_then(|name| self.qos(name)), own];
        if own.is_some_and(|own| own.flags.over_partition_qos) {
            both.reverse();
        }
        both.into_iter().flatten()
    }

    /// `None` where nobody is preempted, or where the QOS that would say are not known.
    pub fn longest_grace(&self) -> Option<Seconds> {
        match self.settings.preemption.rule {
            PreemptRule::None => None,
            PreemptRule::Qos => self.qos.iter().map(|qos| qos.grace_time).max(),
            PreemptRule::PartitionTier => self.partitions.iter().map(|each| each.grace_time).max(),
        }
    }

    pub fn node_names<'a>(&'a self, nodes: &'a NodeSet) -> impl Iterator<Item = &'a str> {
        nodes.iter().map(|node| self.nodes[node as usize].name.as_str())
    }
}

/// A cluster-wide license and its count.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct License {
    pub name: String,
    pub total: u64,
    /// In use by something other than the visible jobs.
    pub used_elsewhere: u64,
}

/// The network, as Slurm's topology plugin sees it.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Topology {
    #[default]
    Flat,
    Tree(Vec<Switch>),
    Blocks {
        /// The base blocks, in the order of topology.conf.
        blocks: Vec<NodeSet>,
        /// `BlockSizes`, in nodes, ascending. Empty when not given.
        sizes: Vec<u32>,
    },
}

impl Topology {
    /// The base blocks, or the nodes of each leaf switch.
    fn units(&self) -> Vec<&NodeSet> {
        match self {
            Self::Flat => Vec::new(),
            Self::Tree(switches) => switches.iter().filter(|it| it.level == 0).map(|it| &it.nodes).collect(),
            Self::Blocks { blocks, .. } => blocks.iter().collect(),
        }
    }

    /// `nodes`, and all that share a unit with one of them.
    fn whole_units(&self, nodes: &NodeSet) -> NodeSet {
        let touched = self.units().into_iter().filter(|unit| !unit.is_disjoint(nodes));
        touched.fold(nodes.clone(), |all, unit| all | unit)
    }
}

/// A switch of a tree topology.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Switch {
    /// 0 for a leaf.
    pub level: u32,
    /// Every node below it.
    pub nodes: NodeSet,
}
