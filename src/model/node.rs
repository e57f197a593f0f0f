//! Nodes and the resources on them.

use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

/// An index into `Cluster::nodes`.
pub type NodeId = u32;
pub type NodeSet = RoaringBitmap;

/// A number of generic resources, such as `gpu:a100:4`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Gres {
    pub name: String,
    /// Slurm's type. In a request, `None` matches any.
    pub kind: Option<String>,
    pub count: u64,
}

/// An amount on one node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Resources {
    pub cpus: u32,
    pub memory_mb: u64,
    pub gres: Vec<Gres>,
}

impl Resources {
    pub fn gpus(&self) -> u64 {
        let gpus = self.gres.iter().filter(|gres| gres.name == "gpu");
        gpus.fold(0, |sum, gres| sum.saturating_add(gres.count))
    }
}

/// The same amount on each of some nodes. An allocation is a list of shares on different nodes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Share {
    pub nodes: NodeSet,
    pub each: Resources,
}

/// Every node of an allocation.
pub fn nodes_of(allocation: &[Share]) -> NodeSet {
    allocation.iter().fold(NodeSet::new(), |all, share| all | &share.nodes)
}

/// A compute node.
#[derive(Clone, Debug, SmartDefault, PartialEq)]
pub struct Node {
    pub name: String,
    /// What jobs may use: specialised cores and memory are already taken off.
    #[default(Resources { cpus: 1, memory_mb: 1, gres: Vec::new() })]
    pub capacity: Resources,
    /// `MemSpecLimit`.
    pub specialised_memory_mb: u64,
    /// How many of its CPUs make one core: 1 where Slurm counts cores as CPUs.
    #[default = 1]
    pub cpus_per_core: u32,
    #[default = 1]
    pub sockets: u32,
    /// GRES marked `no_consume`: a job may require them but never uses them up.
    pub unconsumed_gres: Vec<Gres>,
    pub tmp_disk_mb: u64,
    pub features: Vec<String>,
    #[default = 1]
    pub weight: u32,
    /// Its own `Topology=`: where it is in each topology, as `name:unit,...`.
    pub topology: Option<Box<str>>,
    pub state: NodeState,
    /// Allocated resources that no visible job explains. They never come free in a plan.
    pub unexplained: Resources,
}

/// The flags of a node's `State` that bear on planning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NodeState {
    /// Why the node takes no new work, if it takes none.
    pub outage: Option<Outage>,
    /// A job is cleaning up, so nothing starts here this instant.
    pub completing: bool,
    /// It must boot first, so it is chosen last.
    pub powered_down: bool,
}

/// Why a node takes no new jobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outage {
    Down,
    Drained,
    NotResponding,
    /// Rebooting or powering down.
    InTransition,
    /// `FUTURE`, or in the conf but unknown to the controller.
    Absent,
}
