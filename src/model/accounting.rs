//! QOS, associations and their limits.

use std::collections::BTreeMap;

use super::{PreemptMode, Seconds};

/// Amounts by Slurm's TRES name: `cpu`, `mem` (MiB), `node`, `gres/gpu`, `gres/gpu:a100`, `license/x`.
pub type Tres = BTreeMap<String, u64>;

/// A cap on what some jobs hold at one time. What is absent is not capped.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LimitValues {
    pub jobs: Option<u64>,
    pub tres: Tres,
    /// Each TRES times the minutes that its job has left to run.
    pub run_minutes: Tres,
}

/// What a QOS or an association has used, as `scontrol show assoc_mgr` shows it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GroupUsage {
    pub minutes: Tres,
    /// What its running jobs have left.
    pub run_minutes: Tres,
    pub wall_minutes: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    /// `GrpJobs`, `GrpTRES`, `GrpTRESRunMins`.
    pub group: LimitValues,
    /// `MaxJobsPerUser`, `MaxTRESPerUser`; an association's `MaxJobs`.
    pub per_user: LimitValues,
    /// `MaxJobsPerAccount`, `MaxTRESPerAccount`.
    pub per_account: LimitValues,
    pub max_per_job: Tres,
    pub max_per_node: Tres,
    pub min_per_job: Tres,
    pub max_wall: Option<Seconds>,
    /// `MaxTRESMins`.
    pub max_minutes_per_job: Tres,
    /// `GrpTRESMins`.
    pub group_minutes: Tres,
    pub group_wall: Option<Seconds>,
    /// `None` if it is not known, or no limit needs it.
    pub used: Option<GroupUsage>,
    /// Limits that are set but not modelled, by name, such as `UsageThres`.
    pub unmodelled: Vec<String>,
}

impl Limits {
    /// Whether a limit is on usage that only the controller keeps.
    pub fn needs_usage(&self) -> bool {
        !self.group_minutes.is_empty() || self.group_wall.is_some() || !self.group.run_minutes.is_empty()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Qos {
    pub name: String,
    pub priority: u32,
    pub grace_time: Seconds,
    /// The QOS whose jobs this one may preempt.
    pub preempts: Vec<String>,
    /// `action` is `Off` where the cluster's applies.
    pub preempt_mode: PreemptMode,
    pub exempt_time: Option<Seconds>,
    /// `None` is 1.
    pub usage_factor: Option<f64>,
    pub flags: QosFlags,
    pub limits: Limits,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QosFlags {
    pub no_reserve: bool,
    pub over_partition_qos: bool,
    pub needs_reservation: bool,
    pub lifts_min_nodes: bool,
    pub lifts_max_nodes: bool,
    pub lifts_time_limit: bool,
    pub usage_factor_safe: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Association {
    pub account: String,
    /// `None` for the account's own association.
    pub user: Option<String>,
    pub partition: Option<String>,
    /// For an account's own association, the account above it.
    pub parent_account: Option<String>,
    /// The QOS open to it. Empty when not known.
    pub qos: Vec<String>,
    pub limits: Limits,
}
