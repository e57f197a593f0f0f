//! The events of the log, in the form that other programs read.

use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantNames};

use crate::model::{Seconds, Time};

/// One line of the event log. Job ids and node lists are spelt as Slurm spells them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub time: Time,
    #[serde(flatten)]
    pub kind: EventKind,
}

/// What happened. The names of the variants and fields are public, in the log and in the metrics.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, IntoStaticStr, VariantNames)]
#[serde(tag = "event", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EventKind {
    Committed(CommitmentRecord),
    Repaired(CommitmentRecord),
    Started {
        job: String,
        nodes: String,
        waited_s: Seconds,
        /// It is no hetjob.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        ordinary: bool,
    },
    Released {
        job: String,
        cause: String,
        /// It is no hetjob.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        ordinary: bool,
    },
    Signalled(VictimRecord),
    /// Slurm had already begun to preempt the victim.
    Adopted(VictimRecord),
    Evicted {
        #[serde(flatten)]
        victim: VictimRecord,
        #[serde(rename = "fate")]
        outcome: VictimOutcome,
        ran_s: Seconds,
    },
    /// The job is no longer a victim, and runs on.
    Spared(VictimRecord),
    Paused {
        by: String,
    },
    Resumed {
        by: String,
        job: Option<String>,
    },
    /// The job waits, and nobody is preempted for it.
    Declined {
        job: String,
        /// One word for the kind of cause, from a fixed list.
        class: String,
        cause: String,
        /// It is no hetjob.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        ordinary: bool,
    },
}

/// A commitment as it was made or repaired.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommitmentRecord {
    pub job: String,
    pub user: String,
    pub nodes: String,
    pub victims: Vec<String>,
    pub deadline: Time,
    /// The snapshot that it was planned on, relative to the state directory.
    pub snapshot: String,
    /// It is no hetjob.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ordinary: bool,
}

/// A job that is preempted, and for whom.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VictimRecord {
    pub job: String,
    /// Each component's own numeric job id.
    pub records: Vec<u32>,
    pub user: String,
    pub nodes: String,
    pub cpus: u64,
    pub gpus: u64,
    pub for_job: Option<String>,
    pub asked_by: String,
    pub message: String,
    /// Whether Slurm preempted it on our behalf.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_slurm: bool,
    /// Why it got our own signals instead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub why_signals: Option<String>,
}

/// What became of a preempted job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum VictimOutcome {
    Requeued,
    Ended,
}

impl EventKind {
    /// The value of `event` in the log.
    pub fn name(&self) -> &'static str {
        self.into()
    }
}
