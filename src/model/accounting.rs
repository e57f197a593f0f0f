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
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    /// `GrpJobs`, `GrpTRES`.
    pub group: LimitValues,
    /// `MaxJobsPerUser`, `MaxTRESPerUser`; an association's `MaxJobs`.
    pub per_user: LimitValues,
    /// `MaxJobsPerAccount`, `MaxTRESPerAccount`.
    pub per_account: LimitValues,
    pub max_per_job: Tres,
    pub max_per_node: Tres,
    pub min_per_job: Tres,
    pub max_wall: Option<Seconds>,
    /// Limits that are set but not modelled, by name, such as `GrpTRESMins`.
    pub unmodelled: Vec<String>,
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
