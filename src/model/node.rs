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

/// The most sockets, and GPUs, that are told apart on one node.
pub const MAX_SOCKETS: usize = 16;
pub const MAX_TIED_GPUS: usize = u64::BITS as usize;

/// Which part of one node a job holds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SocketUse {
    pub node: NodeId,
    /// How many cores on each socket.
    pub cores: [u16; MAX_SOCKETS],
    /// A bit for each GPU, by its index.
    pub gpus: u64,
}

impl SocketUse {
    pub fn add(&mut self, other: &Self) {
        self.cores = std::array::from_fn(|at| self.cores[at].saturating_add(other.cores[at]));
        self.gpus |= other.gpus;
    }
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
    /// The socket of each GPU, by its index. Empty unless gres.conf ties all of them to cores.
    pub gpu_sockets: Vec<u8>,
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
