//! What the enforcer has done or is about to do. Each record is written before its action.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::histogram::Histogram;
use super::tally::Tally;
use crate::model::{Eviction, JobId, Policy, Refusal, RunId, Seconds, Time};

/// The enforcer's share of the stored state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EnforcerState {
    /// There is one set for each commitment.
    #[serde(rename = "holds")]
    pub reservation_sets: Vec<ReservationSet>,
    #[serde(rename = "endings")]
    pub preemptions: Vec<Preemption>,
    #[serde(rename = "gates")]
    pub deferrals: Vec<Deferral>,
    /// The pending hetjobs that could start now, by id, and since when.
    pub fitting_since: Vec<(u32, Time)>,
    /// The highest `ReservationSet::generation` so far.
    #[serde(rename = "last_stamp")]
    pub last_generation: Time,
    /// The generation and job of each recent set. Reservations with other names are another enforcer's.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub made: BTreeSet<(Time, JobId)>,
    /// How many events of each kind there have been.
    pub totals: BTreeMap<String, u64>,
    #[serde(default, skip_serializing_if = "Tally::is_empty")]
    pub tally: Tally,
    /// The ledger's victims that have been found of use or wasted, so that none counts twice.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub judged_victims: BTreeSet<RunId>,
    /// From submission to start, of the jobs served.
    #[serde(default, skip_serializing_if = "Histogram::is_empty")]
    pub waits: Histogram,
    /// The nodes on which Slurm would not start a job, and when it said so.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refusals: Vec<(Time, Refusal)>,
    /// The pending jobs that have been logged as declined, with the class of the cause.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub declined: Vec<(JobId, String)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub marks: Vec<Mark>,
    /// Requeued victims that Slurm may yet hold, and how many passes have been spent on releasing each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requeued: Vec<(JobId, u32)>,
    /// How long Slurm took to start the latest jobs once their pins were open.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub start_delays: Vec<Seconds>,
    /// When the latest backfill cycles ran, as far as they were seen.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub backfill_cycles: Vec<Time>,
    /// How victims are preempted on this cluster, and why.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings: Option<RunSettings>,
}

/// What the last pass ran with, so that `plan` and `explain` can obey it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunSettings {
    pub policy: Policy,
    /// The user as whom the enforcer speaks to Slurm.
    pub user: String,
}

impl EnforcerState {
    /// Whether nothing is set up on the cluster, and nobody is being preempted.
    pub fn is_idle(&self) -> bool {
        self.reservation_sets.is_empty()
            && self.preemptions.is_empty()
            && self.deferrals.is_empty()
            && self.marks.is_empty()
            && self.requeued.is_empty()
    }

    pub fn reservations(&self, job: JobId) -> Option<&ReservationSet> {
        self.reservation_sets.iter().find(|set| set.job == job)
    }

    pub fn reservations_mut(&mut self, job: JobId) -> Option<&mut ReservationSet> {
        self.reservation_sets.iter_mut().find(|set| set.job == job)
    }

    pub fn preemption(&self, run: RunId) -> Option<&Preemption> {
        self.preemptions.iter().find(|preemption| preemption.eviction.run == run)
    }
}

/// The reservations of one commitment: a fence, and a pin for each component.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReservationSet {
    pub job: JobId,
    /// The time at which the set was made. It is in each reservation's name, which tells the sets apart.
    #[serde(rename = "stamp")]
    pub generation: Time,
    /// The reservation that each component was submitted to, if any.
    #[serde(rename = "own_reservations")]
    pub original_reservations: Vec<Option<String>>,
    /// When the pins begin by themselves.
    #[serde(rename = "opens_at")]
    pub pins_start_at: Time,
    /// How many passes in a row have had to set something up.
    pub tries: u32,
    /// Slurm's message, if it refused one of the commands.
    pub refusal: Option<String>,
    /// Whether Slurm's will-run test has been passed on these nodes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tested: bool,
    /// Whether the pins are meant to have begun.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub open: bool,
    /// Whether we have yet to create the fence. If Slurm shows one, it is another enforcer's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fence_unsent: bool,
    /// Whether a pass has yet to see the fence, and no reservation of another enforcer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unconfirmed: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idle: Option<IdleMeter>,
}

/// The CPUs and GPUs that no job uses on a commitment's fenced nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct IdleMeter {
    /// When they were last counted, and how many there were.
    pub at: Time,
    pub cpus: u64,
    pub gpus: u64,
    /// The sums until then.
    pub cpu_s: u64,
    pub gpu_s: u64,
}

/// A preemption in progress. It outlasts the ledger's `Eviction`, which ends with the run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Preemption {
    pub eviction: Eviction,
    /// Whether the message may have been written to the job's output.
    #[serde(rename = "told")]
    pub notified: bool,
    /// The first attempt to signal the job. The last is `Eviction::signalled_at`.
    pub signal_tried_at: Option<Time>,
    /// The time by which the job has certainly been signalled. Its grace counts from here.
    pub grace_from: Option<Time>,
    /// How many passes have been spent on signalling it or, after that, on ending or requeueing it.
    pub tries: u32,
    /// Whether Slurm is asked to preempt it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_slurm: bool,
    /// Why it gets our own signals instead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub why_signals: Option<String>,
    /// The last attempt to end it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Time>,
}

impl Preemption {
    pub fn new(eviction: &Eviction) -> Self {
        Self { eviction: eviction.clone(), ..Self::default() }
    }

    /// When the grace ends, and the job may be requeued or cancelled.
    pub fn due(&self) -> Option<Time> {
        self.grace_from.map(|from| from + self.eviction.grace)
    }
}

/// A victim's dependent with a begin time, which keeps it from starting if the victim exits on its signal.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Deferral {
    pub job: JobId,
    pub component: usize,
    /// Its dependency before any victim was signalled.
    pub dependency: String,
    /// The begin time that its owner gave it.
    pub own_begin: Option<Time>,
    /// The latest begin time that we may have given it.
    pub until: Time,
    /// The victims that it depends on.
    pub victims: Vec<RunId>,
    /// Whether a victim has been requeued, so that the dependency must be set again.
    #[serde(rename = "rewrite")]
    pub needs_restore: bool,
    /// How many passes have been spent on restoring it.
    pub tries: u32,
}

/// A bystander whose priority is raised for a moment, so that Slurm does not preempt it with the victims.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub job: JobId,
    /// The priority that it is given.
    pub priority: u32,
    pub restore: Restore,
    /// How often it has been found not undone.
    pub tries: u32,
}

/// What a marked job gets back.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Restore {
    /// A computed priority, with this `Nice`.
    Nice(i64),
    /// This fixed priority.
    Priority(u32),
}
