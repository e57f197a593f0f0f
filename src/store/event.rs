//! The events of the log, in the form that other programs read.

use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantNames};

use crate::model::{Seconds, Time};

/// One line of the event log. Job ids and node lists are spelt as Slurm spells them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event<K = EventKind> {
    pub time: Time,
    #[serde(flatten)]
    pub kind: K,
}

/// What happened. The names of the variants and fields are public, in the log and in the metrics.
/// The events of 0.1.0 have no `times` or `cost`, and no optional `user`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, IntoStaticStr, VariantNames)]
#[serde(tag = "event", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EventKind {
    Committed(CommitmentRecord),
    Repaired(CommitmentRecord),
    Started {
        job: String,
        nodes: String,
        /// From the commitment until the start was seen.
        waited_s: Seconds,
        /// It is no hetjob.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        ordinary: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        user: Option<String>,
        #[serde(flatten)]
        times: Option<JobTimes>,
        #[serde(flatten)]
        cost: Option<CommitmentCost>,
    },
    Released {
        job: String,
        cause: String,
        /// It is no hetjob.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        ordinary: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        user: Option<String>,
        #[serde(flatten)]
        cost: Option<CommitmentCost>,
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
        #[serde(default, skip_serializing_if = "Option::is_none")]
        user: Option<String>,
    },
}

/// A job's `SubmitTime` and `StartTime`, as Slurm shows them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobTimes {
    pub submitted_at: Time,
    pub started_at: Time,
}

impl JobTimes {
    pub fn wait_s(self) -> Seconds {
        self.started_at.saturating_sub(self.submitted_at).max(0)
    }
}

/// What a commitment has cost, besides the work of its victims.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CommitmentCost {
    /// The signalled victims on whose nodes the job did not start, and which no other commitment needs.
    pub wasted: Vec<String>,
    /// What no job used on its fenced nodes.
    pub idle_cpu_s: u64,
    pub idle_gpu_s: u64,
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

    /// The time from a served job's submission to its start.
    pub fn wait_s(&self) -> Option<Seconds> {
        let Self::Started { times, .. } = self else { return None };
        times.map(JobTimes::wait_s)
    }

    /// The cost of the commitment that ends with this event.
    pub fn cost(&self) -> Option<&CommitmentCost> {
        let (Self::Started { cost, .. } | Self::Released { cost, .. }) = self else { return None };
        cost.as_ref()
    }
}
