//! The result of a cycle.

use super::{Change, JobId, JobIdx, PartitionIdx, RunId, Seconds, Share, TaskSet, Time, Why};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    pub now: Time,
    /// The limit that ended the cycle, if one did.
    pub stopped_by: Option<Stop>,
    /// Every pending job in the order considered, commitments first.
    pub entries: Vec<Entry>,
    /// The eviction of every victim that an entry names, stored or not.
    pub evictions: Vec<super::Eviction>,
    pub changes: Vec<Change>,
    /// What the planner assumed or does not model, one sentence each.
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(clippy::enum_variant_names, reason = "they are Slurm's names")]
pub enum Stop {
    MaxTime,
    MaxJobTest,
    MaxJobStart,
}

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Start,
    Preempting,
    Planned,
    Blocked,
    Deferred,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Slot {
    /// From when the room is kept for it: before `start` where it preempts.
    pub held_from: Time,
    pub start: Time,
    /// The longest of its components' time limits, or less under `--time-min`.
    pub duration: Seconds,
    /// One for each component.
    pub placements: Vec<Placement>,
    /// Only with a commitment.
    pub deadline: Option<Time>,
    /// Each has its eviction in `Plan::evictions`.
    pub victims: Vec<RunId>,
    /// False when a bounded search gave up, so that a better answer may exist.
    pub optimal: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Placement {
    pub partition: PartitionIdx,
    pub allocation: Vec<Share>,
}
