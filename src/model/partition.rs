//! Partitions.

use super::{Consumable, JobDefaults, Memory, NodeSet, PreemptMode, Seconds, Settings};

#[derive(Clone, Debug, PartialEq)]
pub struct Partition {
    pub name: String,
    pub nodes: NodeSet,
    /// `UP` or `DRAIN`: queued jobs may start.
    pub starts_jobs: bool,
    pub is_default: bool,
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
    pub accounts: Access,
    pub allowed_qos: Access,
    /// `AllowGroups` or `RootOnly`, which Slurm checks when a job is submitted or moved.
    pub restricted: bool,
    /// Settings that bear on planning but are not modelled, by name.
    pub unmodelled: Vec<String>,
}

impl Partition {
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

impl Default for Partition {
    fn default() -> Self {
        Self {
            name: String::new(),
            nodes: NodeSet::new(),
            starts_jobs: true,
            is_default: false,
            priority_tier: 1,
            max_time: None,
            default_time: None,
            min_nodes: 0,
            max_nodes: None,
            max_cpus_per_node: None,
            oversubscribe: OverSubscribe::No,
            exclusive_user: false,
            least_loaded: false,
            needs_reservation: false,
            preempt_mode: None,
            over_time_limit: None,
            consumable: None,
            defaults: JobDefaults::default(),
            grace_time: 0,
            qos: None,
            accounts: Access::All,
            allowed_qos: Access::All,
            restricted: false,
            unmodelled: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OverSubscribe {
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
