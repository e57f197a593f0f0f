//! The cluster-wide settings that bear on planning. The defaults are those of a current Slurm.

use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{Memory, Seconds};

#[derive(Clone, Debug, SmartDefault, PartialEq)]
pub struct Settings {
    pub cluster_name: Option<String>,
    /// The year and month of the controller's release.
    pub release: Option<(u32, u32)>,
    pub backfill: BackfillParams,
    pub preemption: PreemptParams,
    pub priority: PriorityWeights,
    /// `select/linear`: every job takes whole nodes.
    pub whole_nodes: bool,
    #[default(Consumable { unit: CpuUnit::Core, memory: true })]
    pub consumable: Consumable,
    /// `CR_LLN`.
    pub least_loaded: bool,
    /// `CR_ONE_TASK_PER_CORE`.
    pub one_task_per_core: bool,
    /// `SchedulerParameters=extra_constraints`: a job's `--extra` selects nodes.
    pub extra_constraints: bool,
    /// `ENFORCE_BINDING_GRES`, which sbatch turns into a flag of each job.
    pub binds_gres: bool,
    /// `TopologyParam=TopoOptional`.
    pub topology_optional: bool,
    pub defaults: JobDefaults,
    #[default = 30]
    pub kill_wait: Seconds,
    /// `NEVER` is unlimited.
    pub over_time_limit: Seconds,
    /// How long a requeued job stays ineligible.
    #[default = 121]
    pub requeue_delay: Seconds,
    /// `PrivateData=jobs`.
    pub private_jobs: bool,
    /// `AccountingStorageEnforce` includes limits.
    pub enforces_limits: bool,
    /// `AccountingStorageEnforce=safe`: a job starts only if it can end within `GrpTRESMins` and `GrpWall`.
    pub safe_limits: bool,
    pub billing: BillingRule,
    /// Settings that bear on planning but are not modelled, by name. With any, nobody is evicted.
    pub unmodelled: Vec<String>,
}

impl Settings {
    /// An unknown release counts as the newest.
    pub fn is_before(&self, release: (u32, u32)) -> bool {
        self.release.is_some_and(|own| own < release)
    }
}

/// `SchedulerParameters`. Each `max_job_*` cap of `None` is no cap.
#[derive(Clone, Debug, SmartDefault, PartialEq)]
pub struct BackfillParams {
    /// False under `sched/builtin` or `bf_interval=-1`, where Slurm starts no hetjob.
    #[default = true]
    pub enabled: bool,
    #[default = 30]
    pub interval: Seconds,
    /// `sched_interval`, the period of Slurm's main pass. Only a replay uses it.
    #[default = 60]
    pub main_interval: Seconds,
    #[default = 30]
    pub max_time: Seconds,
    #[default = 86_400]
    pub window: Seconds,
    #[default = 60]
    pub resolution: Seconds,
    #[default = 500]
    pub max_job_test: u32,
    pub max_job_start: Option<u32>,
    pub max_job_part: Option<u32>,
    pub max_job_user: Option<u32>,
    pub max_job_user_part: Option<u32>,
    pub max_job_assoc: Option<u32>,
    #[default = 20]
    pub max_job_array_resv: u32,
    /// With 1 this is EASY backfill, and with `None` conservative.
    pub job_part_count_reserve: Option<u32>,
    pub min_age_reserve: Seconds,
    pub min_prio_reserve: u32,
    pub hetjob_prio: Option<HetjobPriority>,
    pub busy_nodes: bool,
    pub time_min_as_soft_limit: bool,
    #[default = 300]
    pub max_switch_wait: Seconds,
    /// 0 turns stickiness off.
    #[default = 1800]
    pub sticky_timeout: Seconds,
    #[default = 300]
    pub sticky_retry_delay: Seconds,
}

impl BackfillParams {
    /// The most that Slurm accepts for `bf_window`.
    pub const LONGEST_WINDOW: Seconds = 30 * 86_400;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HetjobPriority {
    Min,
    Average,
    Max,
}

impl HetjobPriority {
    /// A hetjob's figure, from those of its components.
    pub fn of(self, figures: impl ExactSizeIterator<Item = u32>) -> u32 {
        let count = figures.len().max(1) as u64;
        match self {
            Self::Min => figures.min().unwrap_or(0),
            Self::Max => figures.max().unwrap_or(0),
            Self::Average => (figures.map(u64::from).sum::<u64>() / count) as u32,
        }
    }
}

/// The `Preempt*` keys of slurm.conf.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PreemptParams {
    pub rule: PreemptRule,
    pub mode: PreemptMode,
    pub exempt_time: Seconds,
    pub youngest_first: bool,
    pub min_exempt_priority: Option<u32>,
    pub send_user_signal: bool,
}

/// The weights that rank the jobs of a replay or a what-if. A snapshot brings its own priorities.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PriorityWeights {
    pub qos: u32,
    pub age: u32,
    pub max_age: Seconds,
    /// False where the conf gives none, so that Slurm does not go by them.
    pub are_given: bool,
}

/// By QOS first, then by age.
impl Default for PriorityWeights {
    fn default() -> Self {
        Self { qos: 1_000_000, age: 1000, max_age: 7 * 86_400, are_given: false }
    }
}

/// `PreemptType`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PreemptRule {
    #[default]
    None,
    Qos,
    PartitionTier,
}

/// `PreemptMode`: an action and its modifiers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PreemptMode {
    pub action: PreemptAction,
    pub gang: bool,
    pub within: bool,
    pub priority: bool,
}

/// What is done to a preempted job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[derive(strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum PreemptAction {
    #[default]
    Off,
    Cancel,
    Requeue,
    Suspend,
}

/// `SelectTypeParameters`: what a job uses up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Consumable {
    pub unit: CpuUnit,
    pub memory: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CpuUnit {
    Cpu,
    Core,
    Socket,
}

/// What a job gets when it does not say. In a partition, `None` leaves it to the cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct JobDefaults {
    /// `DefMemPerCPU` or `DefMemPerNode`.
    pub memory: Option<Memory>,
    /// `MaxMemPerCPU` or `MaxMemPerNode`.
    pub max_memory: Option<Memory>,
    pub memory_per_gpu: Option<u64>,
    pub cpus_per_gpu: Option<u32>,
}

/// How the weighted TRES of a job make up its `billing`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BillingRule {
    #[default]
    Sum,
    /// `PriorityFlags=MAX_TRES`: the largest of those on nodes, plus the licenses.
    Max,
    /// `MAX_TRES_GRES`: as `Max`, but the GRES are added too.
    MaxPlusGres,
}
