//! What one component of a job asks for, in `sbatch`'s terms.

use smart_default::SmartDefault;

use super::{Gres, NodeSet, Seconds};

#[derive(Clone, Debug, SmartDefault, PartialEq)]
pub struct Request {
    #[default = 1]
    pub min_nodes: u32,
    /// `None` when no `-N` was given: as many nodes as the tasks need. `-N 3` is 3 and `Some(3)`.
    pub max_nodes: Option<u32>,
    pub use_min_nodes: bool,
    /// `None` is one task a node, or `tasks_per_node` of them.
    pub tasks: Option<u32>,
    pub tasks_per_node: Option<u32>,
    /// `--ntasks-per-gpu`.
    pub tasks_per_gpu: Option<u32>,
    /// `--ntasks-per-core`.
    pub tasks_per_core: Option<u32>,
    /// `--ntasks-per-socket`.
    pub tasks_per_socket: Option<u32>,
    /// `--spread-job`: as many nodes as there can be.
    pub spread_job: bool,
    /// `None` is 1, unless CPUs follow from GPUs.
    pub cpus_per_task: Option<u32>,
    #[default = 1]
    pub min_cpus_per_node: u32,
    /// `--threads-per-core`, or 1 for `--hint=nomultithread`.
    pub threads_per_core: Option<u32>,
    /// `None` takes the partition's or the cluster's default.
    pub memory: Option<Memory>,
    pub tmp_disk_mb: u64,
    pub gres_per_node: Vec<Gres>,
    pub gres_per_task: Vec<Gres>,
    pub gres_per_job: Vec<Gres>,
    /// `--gpus-per-socket`, which counts `sockets_per_node` times on each node.
    pub gres_per_socket: Vec<Gres>,
    pub sockets_per_node: Option<u32>,
    pub cpus_per_gpu: Option<u32>,
    /// `--gres-flags=enforce-binding`: its cores must be on the sockets of its GRES.
    pub binds_gres: bool,
    pub sharing: Sharing,
    pub required_nodes: NodeSet,
    pub excluded_nodes: NodeSet,
    pub constraint: Option<Constraint>,
    pub prefer: Option<Constraint>,
    /// The job is yet to be submitted, and Slurm then rejects a `prefer` that no nodes could meet.
    pub checks_prefer: bool,
    pub contiguous: bool,
    pub switches: Option<SwitchLimit>,
    /// `--segment`: its nodes come in groups of this size, each within one block.
    pub segment: Option<u32>,
    pub licenses: Vec<(String, u64)>,
}

/// In MiB.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(clippy::enum_variant_names, reason = "they are Slurm's names")]
pub enum Memory {
    /// 0 is all of the node's memory.
    PerNode(u64),
    /// 0 is no memory at all.
    PerCpu(u64),
    PerGpu(u64),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Sharing {
    #[default]
    Ordinary,
    /// `--exclusive`.
    WholeNodes,
    /// `--exclusive=user`.
    SameUser,
    /// `--exclusive=topo`: no other job runs in its blocks or on its leaf switches.
    WholeTopology,
    /// `--oversubscribe`.
    Oversubscribe,
}

/// A `--constraint`. Slurm's left-to-right order is already resolved into nesting.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Constraint {
    Feature(String),
    All(Vec<Constraint>),
    /// Each node has one of these.
    Any(Vec<Constraint>),
    /// `[a|b]`: all nodes have the same one of these.
    Same(Vec<Constraint>),
    /// `a*2`: at least this many of the nodes have it.
    AtLeast(u32, Box<Constraint>),
}

impl Constraint {
    /// Every feature that it names.
    pub fn features(&self) -> Vec<&str> {
        match self {
            Self::Feature(name) => vec![name],
            Self::All(inner) | Self::Any(inner) | Self::Same(inner) => {
                inner.iter().flat_map(Self::features).collect()
            }
            Self::AtLeast(_, inner) => inner.features(),
        }
    }
}

/// `--switches=COUNT@WAIT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SwitchLimit {
    pub count: u32,
    pub wait: Seconds,
}
