//! All that the enforcer may ask of Slurm.

use std::collections::BTreeSet;

use crate::enforce::command::{Command, Verdict, WillRun};
use crate::model::{Cluster, Job, Time};
use crate::problem::Problem;
use crate::slurm::Zone;
use crate::slurm::snapshot::Reply;

/// A connection to slurmctld.
pub trait SlurmClient {
    fn now(&self) -> Time;
    /// Lists the ids of the pending hetjobs, with the cheapest query there is.
    fn pending_hetjobs(&mut self) -> Result<BTreeSet<u32>, Problem>;
    /// Reads the whole cluster.
    fn fetch(&mut self, freshness: Freshness) -> Result<ClusterSnapshot, Problem>;
    /// Reads the jobs again. A `fetch` must have come before.
    fn jobs(&mut self) -> Result<Vec<Job>, Problem>;
    /// Asks whether a job would start on its planned nodes. It preempts nobody.
    fn will_run(&mut self, test: &WillRun) -> Result<Verdict, Problem>;
    fn execute(&mut self, command: &Command) -> Result<(), ExecError>;
}

/// How many seconds old the configuration, partitions and accounting tables of a snapshot may be.
#[derive(Clone, Copy, Debug)]
pub enum Freshness {
    /// For when a victim is about to be signalled.
    Fresh = 5,
    Cached = 60,
}

/// The cluster as it was read at one time.
#[derive(Debug, Default)]
pub struct ClusterSnapshot {
    pub cluster: Cluster,
    /// When the reading began.
    pub now: Time,
    pub zone: Zone,
    /// The raw replies from which the cluster was parsed.
    pub replies: Vec<Reply>,
}

/// Why a command failed. In both cases some of it may have taken effect.
#[derive(Clone, Debug, PartialEq)]
pub enum ExecError {
    Refused(String),
    NoAnswer(Problem),
}
