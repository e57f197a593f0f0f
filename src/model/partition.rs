//! Partitions.

use smart_default::SmartDefault;

use super::{Consumable, JobDefaults, Memory, NodeSet, PreemptMode, Seconds, Settings, Sharing};

#[derive(Clone, Debug, SmartDefault, PartialEq)]
pub struct Partition {
    pub name: String,
    pub nodes: NodeSet,
    /// `UP` or `DRAIN`: queued jobs may start.
    #[default = true]
    pub starts_jobs: bool,
    pub is_default: bool,
    #[default = 1]
    pub priority_tier: u32,
    /// `None` is unlimited.
    pub max_time: Option<Seconds>,
    pub default_time: Option<Seconds>,
    pub min_nodes: u32,
    pub max_nodes: Option<u32>,
    /// A cap on all of this partition's jobs on a node together.
    pub max_cpus_per_node: Option<u32>,
    pub oversubscribe: OverSubscribe,
    pub exclusive_user: bool,
    /// `ExclusiveTopo`: each job has its blocks or leaf switches to itself.
    pub exclusive_topology: bool,
    /// The name of its topology, if it has one of its own.
    pub topology: Option<String>,
    /// `LLN`.
    pub least_loaded: bool,
    /// `ReqResv`.
    pub needs_reservation: bool,
    /// `None` leaves it to the cluster, here and below.
    pub preempt_mode: Option<PreemptMode>,
    pub over_time_limit: Option<Seconds>,
    pub consumable: Option<Consumable>,
    pub defaults: JobDefaults,
    pub grace_time: Seconds,
    /// The QOS that lends its limits.
    pub qos: Option<String>,
    /// `TRESBillingWeights`, by TRES name in lower case. That of `mem` is for one MiB.
    pub billing_weights: Vec<(String, f64)>,
    pub accounts: Access,
    pub allowed_qos: Access,
    /// `AllowGroups` or `RootOnly`, which Slurm checks when a job is submitted or moved.
    pub restricted: bool,
    /// Settings that bear on planning but are not modelled, by name.
    pub unmodelled: Vec<String>,
}

impl Partition {
    /// Whether such a job keeps all others out of its blocks, or off its leaf switches.
    pub fn takes_whole_topology(&self, sharing: Sharing) -> bool {
        self.exclusive_topology || sharing == Sharing::WholeTopology
    }

    pub fn consumes(&self, settings: &Settings) -> Consumable {
        self.consumable.unwrap_or(settings.consumable)
    }

    pub fn max_memory(&self, settings: &Settings) -> Option<Memory> {
        self.defaults.max_memory.or(settings.defaults.max_memory)
    }

    /// LLN, which `select/linear` ignores. It takes the place of `--switches` and `--contiguous`.
    pub fn chooses_by_load(&self, settings: &Settings) -> bool {
        (self.least_loaded || settings.least_loaded) && !settings.whole_nodes
    }

    /// `max_cpus_per_node`, which `select/linear` ignores.
    pub fn cpu_cap(&self, settings: &Settings) -> Option<u32> {
        self.max_cpus_per_node.filter(|_| !settings.whole_nodes)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OverSubscribe {
    #[default]
    No,
    Exclusive,
    /// Up to this many jobs that ask for it share a core.
    Yes(u32),
    /// Up to this many jobs share a core, asked or not.
    Force(u32),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Access {
    #[default]
    All,
    Only(Vec<String>),
    AllBut(Vec<String>),
}

impl Access {
    pub fn admits(&self, name: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(names) => names.iter().any(|listed| listed == name),
            Self::AllBut(names) => names.iter().all(|listed| listed != name),
        }
    }
}
