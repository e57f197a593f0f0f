//! All that a replay depends on, but the policy.

use std::ops::RangeInclusive;

use super::faults::Fault;
use super::workload::Workload;
use crate::model::{Cluster, Seconds, Time};

/// How the virtual cluster behaves where no conf says.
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
    /// Keep a log of what happens.
    pub logged: bool,
}

#[derive(Clone, Copy)]
pub struct Scenario<'a> {
    /// Its jobs are not used: those of the workload are.
    pub cluster: &'a Cluster,
    pub workload: &'a Workload,
    pub conditions: &'a Conditions,
}
