//! What a replay records: each job's outcome, the totals and the event log.

use crate::model::{IndexVec, ReleaseCause, Seconds, Time};
use crate::simulate::workload::WorkloadIdx;

/// The record of one replay.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    pub outcomes: IndexVec<WorkloadIdx, JobOutcome>,
    pub end: Time,
    /// `--until` stopped the replay.
    pub cut_short: bool,
    /// The replay ended with hetjobs pending and nothing running.
    pub hetjobs_stranded: bool,
    /// How often hetjobs were reordered to end a deadlock.
    pub deadlocks: u64,
    pub finished: u64,
    /// CPU-seconds of the runs that were not killed or cancelled.
    pub useful_cpu_seconds: f64,
    pub evictions: u64,
    pub wasted_evictions: u64,
    pub rollbacks: u64,
    pub releases: u64,
    /// CPU-seconds of the runs that were preempted.
    pub lost_cpu_seconds: f64,
    pub lost_gpu_seconds: f64,
    /// Node-seconds that commitments kept idle.
    pub fenced_idle_seconds: f64,
    pub log: Option<Vec<LogEntry>>,
}

impl History {
    pub fn new(jobs: usize, logged: bool) -> Self {
        Self {
            outcomes: vec![JobOutcome::default(); jobs].into(),
            log: logged.then(Vec::new),
            ..Self::default()
        }
    }
}

/// What became of one job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct JobOutcome {
    pub arrived: bool,
    /// It has been in the queue, unlike a job that ran when the replay began.
    pub queued: bool,
    pub state: SimJobState,
    pub starts: u32,
    pub evictions: u32,
    /// The first start time that a cycle estimated for it.
    pub estimate: Option<Time>,
    pub first_start: Option<Time>,
    /// The start of its last run. A requeue clears it.
    pub start: Option<Time>,
    pub end: Option<Time>,
}

/// A job's state in a replay.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum SimJobState {
    #[default]
    Waiting,
    /// Held, or unable to start for a reason other than busy resources.
    Blocked,
    Running,
    Finished,
    /// Cancelled by its owner, or not requeued after a preemption or a node failure.
    Cancelled,
}

/// One line of the event log.
#[derive(Clone, Debug, PartialEq)]
pub struct LogEntry {
    pub time: Time,
    pub job: Option<WorkloadIdx>,
    pub kind: LogKind,
}

/// What a log entry reports. Nodes are given as host lists.
#[derive(Clone, Debug, PartialEq)]
pub enum LogKind {
    Submitted,
    Committed {
        nodes: String,
        victims: Vec<WorkloadIdx>,
    },
    Repaired {
        lost: String,
    },
    Released(ReleaseCause),
    Signalled {
        by: WorkloadIdx,
        grace: Seconds,
    },
    Preempted,
    LostNode,
    Cancelled,
    Finished,
    CleanedUp {
        nodes: String,
        requeued: bool,
    },
    Started {
        nodes: String,
    },
    RolledBack {
        component: usize,
        nodes: String,
    },
    /// A hetjob's components were put together in the queue, to end a deadlock.
    Reordered,
    NodeDown(String),
    NodeUp(String),
}
