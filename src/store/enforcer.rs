//! What the enforcer has done or is about to do. Each record is written before its action.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::records;
use crate::model::{Eviction, JobId, RunId, Time};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Enforcer {
    /// One for each commitment.
    pub holds: Vec<Hold>,
    pub endings: Vec<Ending>,
    pub gates: Vec<Gate>,
    /// The hetjobs that fit at once and still wait, by number, and since when.
    pub fitting_since: Vec<(u32, Time)>,
    /// The highest `Hold::stamp` so far.
    pub last_stamp: Time,
    /// How many events of each kind there have been.
    pub totals: BTreeMap<String, u64>,
}

impl Enforcer {
    /// Nothing is set up on the cluster, and nobody is being evicted.
    pub fn is_idle(&self) -> bool {
        self.holds.is_empty() && self.endings.is_empty() && self.gates.is_empty()
    }

    pub fn hold(&self, job: JobId) -> Option<&Hold> {
        self.holds.iter().find(|hold| hold.job == job)
    }

    pub fn ending(&self, run: RunId) -> Option<&Ending> {
        self.endings.iter().find(|ending| ending.eviction.run == run)
    }
}

/// The fence and the pins of one commitment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    #[serde(with = "records::job_id")]
    pub job: JobId,
    /// Part of every reservation's name, so a new stamp is a new set of them.
    pub stamp: Time,
    /// The reservation that each component's owner gave it.
    pub own_reservations: Vec<Option<String>>,
    /// When the pins begin by themselves.
    pub opens_at: Time,
    /// Rounds in a row that have had to set something up.
    pub tries: u32,
    /// Slurm's words, if it refused a part.
    pub refusal: Option<String>,
}

/// An eviction in progress. It outlasts the ledger's record, which ends with the run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    #[serde(with = "records::eviction")]
    pub eviction: Eviction,
    /// Its output may have been sent the message.
    pub told: bool,
    /// From when it may have had the signal. The last try is `Eviction::signalled_at`.
    pub signal_tried_at: Option<Time>,
    /// By when it has surely had the signal. Its grace counts from here.
    pub grace_from: Option<Time>,
    /// Rounds spent on its present stage.
    pub tries: u32,
}

impl Ending {
    /// When it may be requeued or cancelled.
    pub fn due(&self) -> Option<Time> {
        self.grace_from.map(|from| from + self.eviction.grace)
    }
}

/// A begin time that keeps a victim's dependent from starting if the victim exits on the signal.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    #[serde(with = "records::job_id")]
    pub job: JobId,
    pub component: usize,
    /// Its conditions before any victim was signalled.
    pub dependency: String,
    /// The begin time that its owner gave it.
    pub own_begin: Option<Time>,
    /// The latest begin time that we may have given it.
    pub until: Time,
    /// The victims that it depends on, while they are being evicted.
    #[serde(with = "records::run_ids")]
    pub victims: Vec<RunId>,
    /// A victim is back in the queue, so the conditions must hold again.
    pub rewrite: bool,
    /// Rounds spent on opening it.
    pub tries: u32,
}
