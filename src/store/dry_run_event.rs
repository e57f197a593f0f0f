//! The events of a dry run's own log, in the form that other programs read.

use serde::{Deserialize, Serialize};

use crate::model::{Seconds, Time};

/// What hetplan would have done, or what Slurm did by itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum DryRunEvent {
    WouldCommit(Decision),
    WouldDecline {
        job: String,
        user: String,
        class: String,
        cause: String,
    },
    /// Slurm has preempted a job in the partitions of `job`, while that waited. It does not say for whom.
    SlurmPreempted {
        job: String,
        victim: LostRun,
    },
    SlurmStarted {
        job: String,
        /// Empty if the job had ended when this was seen.
        nodes: String,
        started_at: Time,
    },
    LeftQueue {
        job: String,
    },
}

/// A commitment that would have been made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub job: String,
    pub user: String,
    pub nodes: String,
    pub submitted_at: Time,
    pub expected_start: Time,
    /// Each would have run to the end of its grace time.
    pub victims: Vec<LostRun>,
    /// What is idle on its nodes at the decision, times the wait for the expected start.
    pub idle_cpu_s: u64,
    pub idle_gpu_s: u64,
}

/// A preempted run of a job, and what it had used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LostRun {
    pub job: String,
    pub user: String,
    pub started_at: Time,
    pub ran_s: Seconds,
    pub cpus: u64,
    pub gpus: u64,
}
