//! What became of each job, and the sums that a replay keeps.

use crate::model::{ReleaseCause, Seconds, Time};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    /// One for each record of the workload.
    pub fates: Vec<Fate>,
    pub end: Time,
    /// It was stopped at a given time.
    pub cut_short: bool,
    /// It ended with hetjobs waiting and nothing running.
    pub hetjobs_stranded: bool,
    pub finished: u64,
    /// CPU-seconds of the runs that were not cut off.
    pub useful_work: f64,
    pub evictions: u64,
    pub wasted_evictions: u64,
    pub rollbacks: u64,
    pub releases: u64,
    /// CPU-seconds of the runs that were evicted.
    pub lost_cpu: f64,
    pub lost_gpu: f64,
    /// Node-seconds.
    pub fenced_idle: f64,
    pub log: Option<Vec<Happening>>,
}

impl History {
    pub fn new(jobs: usize, logged: bool) -> Self {
        Self { fates: vec![Fate::default(); jobs], log: logged.then(Vec::new), ..Self::default() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fate {
    pub arrived: bool,
    /// It has been in the queue, unlike a job that ran when the replay began.
    pub queued: bool,
    pub standing: Standing,
    pub starts: u32,
    pub evictions: u32,
    /// The first start that it was promised.
    pub estimate: Option<Time>,
    pub first_start: Option<Time>,
    /// Of its last run; cleared when it is requeued.
    pub start: Option<Time>,
    pub end: Option<Time>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Standing {
    #[default]
    Waiting,
    /// Held, or unable to start for another reason than room.
    Blocked,
    Running,
    Finished,
    /// By its owner, or by an eviction or a failure after which it was not requeued.
    Cancelled,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Happening {
    pub time: Time,
    pub job: Option<usize>,
    pub step: Step,
}

/// Nodes are given as host lists, and other jobs by index.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Submitted,
    Committed { nodes: String, victims: Vec<usize> },
    Repaired { lost: String },
    Released(ReleaseCause),
    Signalled { by: usize, grace: Seconds },
    Evicted,
    LostNode,
    Cancelled,
    Finished,
    CleanedUp { nodes: String, requeued: bool },
    Started { nodes: String },
    RolledBack { component: usize, nodes: String },
    NodeDown(String),
    NodeUp(String),
}
