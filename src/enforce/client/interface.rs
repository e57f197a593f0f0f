//! All that the enforcer may ask of Slurm.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::timer::Timer;
use crate::enforce::command::{Allocation, Command, Verdict, WillRun};
use crate::model::{Cluster, DependsOn, Job, JobId, Scope, Time};
use crate::problem::Problem;
use crate::slurm::Zone;
use crate::slurm::snapshot::Reply;
use crate::slurm::snapshot::queue::JobRecords;
use crate::store::StoredState;

/// A connection to slurmctld.
pub trait SlurmClient {
    fn now(&self) -> Time;
    /// Says which jobs the next reads must include.
    fn watch(&mut self, _: Interest) {}
    /// Lists the ids of the pending hetjobs and the pending jobs in scope, with the cheapest query there is.
    fn pending(&mut self) -> Result<BTreeSet<u32>, Problem>;
    /// Reads the cluster with its running jobs, and those others that bear on the jobs of interest.
    fn fetch(&mut self, freshness: Freshness) -> Result<ClusterSnapshot, Problem>;
    /// Reads just these jobs again. One that is gone is absent. A `fetch` must have come before.
    fn jobs(&mut self, ids: &[JobId]) -> Result<Vec<Job>, Problem>;
    /// Asks whether a job would start on its planned nodes. It preempts nobody.
    /// It may stop after the first few tests, to save time.
    fn will_run(&mut self, tests: &[WillRun]) -> Result<Vec<Verdict>, Problem>;
    /// Asks whom Slurm might preempt for an allocation. It preempts nobody.
    fn candidates(&mut self, allocation: &Allocation) -> Result<Candidates, Problem>;
    /// When the last backfill cycle ran, if Slurm says.
    fn last_backfill(&mut self) -> Option<Time>;
    fn execute(&mut self, command: &Command) -> Result<(), ExecError>;
    /// Executes each command at its time, whatever the caller is doing then, until the timer is dropped.
    fn execute_later(&mut self, commands: Vec<(Time, Command)>) -> Timer;
    fn pause_until(&mut self, time: Time);
}

/// Numeric job ids, or the words with which Slurm refused the question.
pub type Candidates = Result<Vec<u32>, String>;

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
    /// What the cluster was parsed from.
    pub tables: Arc<Vec<Reply>>,
    pub jobs: JobRecords,
}

impl ClusterSnapshot {
    /// The files of a snapshot from which `plan` reads the same cluster.
    pub fn replies(&self) -> Vec<Reply> {
        self.tables.iter().cloned().chain(self.jobs.to_replies()).collect()
    }
}

/// The jobs that the enforcer may act for, and those that it is acting on.
#[derive(Clone, Debug, smart_default::SmartDefault)]
pub struct Interest {
    #[default(Scope::Hetjobs)]
    pub scope: Scope,
    pub jobs: BTreeSet<JobId>,
}

impl Interest {
    /// Includes every job whose absence from a snapshot would change `state`.
    pub fn of(scope: &Scope, StoredState { ledger, enforcer, .. }: &StoredState) -> Self {
        let mut jobs = BTreeSet::from_iter(ledger.backoffs.iter().map(|backoff| backoff.job));
        for commitment in &ledger.commitments {
            jobs.extend(commitment.victims.iter().map(|run| run.job).chain([commitment.job]));
        }
        jobs.extend(enforcer.reservation_sets.iter().map(|set| set.job));
        jobs.extend(enforcer.preemptions.iter().map(|preemption| preemption.eviction.run.job));
        jobs.extend(enforcer.marks.iter().map(|mark| mark.job));
        jobs.extend(enforcer.requeued.iter().map(|&(job, _)| job));
        for deferral in &enforcer.deferrals {
            jobs.extend(deferral.victims.iter().map(|run| run.job).chain([deferral.job]));
            let conditions =
                crate::slurm::units::dependency(&deferral.dependency).unwrap_or_default().conditions;
            jobs.extend(conditions.into_iter().filter_map(DependsOn::parent));
        }
        Self { scope: scope.clone(), jobs }
    }
}

/// Why a command failed. In both cases some of it may have taken effect.
#[derive(Clone, Debug, PartialEq)]
pub enum ExecError {
    Refused(String),
    NoAnswer(Problem),
}
