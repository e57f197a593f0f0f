//! The result of a cycle.

use super::{Change, Eviction, JobId, JobIdx, PartitionIdx, RunId, Seconds, Share, Stop, TaskSet, Time, Why};

/// When and where each pending job starts, and who is preempted for it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    pub now: Time,
    /// The limit that ended the cycle, if one did.
    pub stopped_by: Option<Stop>,
    /// Every pending job in the order considered, commitments first.
    pub entries: Vec<Entry>,
    /// The eviction of every victim that an entry names, stored or not.
    pub evictions: Vec<Eviction>,
    pub changes: Vec<Change>,
    /// What the planner assumed or does not model, one sentence each.
    pub notes: Vec<String>,
}

/// What the plan says about one pending job.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub job: JobIdx,
    pub id: JobId,
    /// For the entry that stands for many tasks of the array `id`.
    pub tasks: Option<TaskSet>,
    pub state: State,
    pub why: Why,
    /// Present for `Start`, `Preempting` and `Planned`.
    pub slot: Option<Slot>,
}

impl Entry {
    /// `101`, `55_3` or `55_[21-1000000]`.
    pub fn label(&self) -> String {
        match &self.tasks {
            Some(tasks) => format!("{}_[{tasks}]", self.id.number),
            None => self.id.to_string(),
        }
    }

    pub fn start(&self) -> Option<Time> {
        self.slot.as_ref().map(|slot| slot.start)
    }
}

/// What becomes of a pending job in a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum State {
    /// It starts now.
    Start,
    /// It has a commitment, and waits for its victims.
    Preempting,
    /// It has a later start.
    Planned,
    /// It cannot be planned: it is held, depends on something unknown, or never fits.
    Blocked,
    /// It lies beyond `bf_window` or the cycle's budget.
    Deferred,
}

/// The time and the resources that a plan reserves for a job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Slot {
    /// When its resources are first reserved. That is before `start` if it must wait for victims to end.
    pub held_from: Time,
    pub start: Time,
    /// The longest of its components' time limits, or less under `--time-min`.
    pub duration: Seconds,
    /// One for each component.
    pub placements: Vec<Placement>,
    /// When its commitment times out, if it has one.
    pub deadline: Option<Time>,
    /// Each has its eviction in `Plan::evictions`.
    pub victims: Vec<RunId>,
    /// False when a bounded search gave up, so that a better answer may exist.
    pub optimal: bool,
}

/// The partition and the nodes of one component.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Placement {
    pub partition: PartitionIdx,
    pub allocation: Vec<Share>,
}
