//! The inputs of a replay, other than its policy.

use std::ops::RangeInclusive;

use super::faults::Fault;
use super::workload::Workload;
use crate::model::{Cluster, Policy, Seconds, Time};

/// The parameters of the simulated cluster that slurm.conf does not give.
#[derive(Clone, Debug)]
pub struct Conditions {
    pub seed: u64,
    /// How long the epilog takes; each run draws its own.
    pub cleanup: RangeInclusive<Seconds>,
    pub faults: Vec<(Time, Fault)>,
    /// The replay stops this long after it began.
    pub length: Option<Seconds>,
    /// The machine is a number of processors, as in an SWF header.
    pub poolable: bool,
    /// Whether to keep a log of events.
    pub logged: bool,
    /// Whether cycles leave out the work that cannot change the outcome. Only tests turn this off.
    pub shortcuts: bool,
    /// The scope, the caps and the patience of `sticky`.
    pub policy: Policy,
}

/// The cluster, the jobs and the conditions of one replay.
#[derive(Clone, Copy)]
pub struct ReplaySetup<'a> {
    /// Its jobs are not used: those of the workload are.
    pub cluster: &'a Cluster,
    pub workload: &'a Workload,
    pub conditions: &'a Conditions,
}
