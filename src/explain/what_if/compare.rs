//! The difference between two plans of one moment.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Entry, Eviction, JobId, Plan, RunId, Seconds, nodes_of};

pub struct Comparison<'a> {
    /// In the order of the new plan, then the jobs that have left it.
    pub moves: Vec<Move<'a>>,
    /// The victims of the new plan alone.
    pub evicted: Vec<&'a Eviction>,
    /// The victims of the old plan alone.
    pub spared: Vec<&'a Eviction>,
}

/// A job that the two plans treat differently. At least one has it.
pub struct Move<'a> {
    pub shift: Shift,
    pub before: Option<&'a Entry>,
    pub after: Option<&'a Entry>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shift {
    Added,
    Removed,
    GainsStart,
    LosesStart,
    Earlier(Seconds),
    Later(Seconds),
    /// Its start stays, or it has none in either, but its state or its victims differ.
    Changed,
    /// Only its nodes differ.
    Elsewhere,
}

impl<'a> Comparison<'a> {
    pub fn of(before: &'a Plan, after: &'a Plan) -> Self {
        // The entry for the rest of an array is the same one, whichever tasks it holds.
        let mut earlier: BTreeMap<JobId, &Entry> =
            before.entries.iter().map(|entry| (entry.id, entry)).collect();
        let mut moves = Vec::new();
        for entry in &after.entries {
            let before = earlier.remove(&entry.id);
            let shift = before.map_or(Some(Shift::Added), |before| shift(before, entry));
            moves.extend(shift.map(|shift| Move { shift, before, after: Some(entry) }));
        }
        let removed = |entry| Move { shift: Shift::Removed, before: Some(entry), after: None };
        moves.extend(earlier.into_values().map(removed));
        Self { moves, evicted: victims_only_of(after, before), spared: victims_only_of(before, after) }
    }
}

impl<'a> Move<'a> {
    /// The newer entry, where there are two.
    pub fn entry(&self) -> &'a Entry {
        self.after.or(self.before).expect("one of the plans has the job")
    }
}

fn shift(before: &Entry, after: &Entry) -> Option<Shift> {
    let (old, new) = match (&before.slot, &after.slot) {
        (None, None) => {
            return (before.state != after.state || before.tasks != after.tasks).then_some(Shift::Changed);
        }
        (None, Some(_)) => return Some(Shift::GainsStart),
        (Some(_), None) => return Some(Shift::LosesStart),
        (Some(old), Some(new)) => (old, new),
    };
    let mut placements = old.placements.iter().zip(&new.placements);
    match new.start - old.start {
        delay @ 1.. => Some(Shift::Later(delay)),
        delay @ ..0 => Some(Shift::Earlier(-delay)),
        0 if before.state != after.state || old.victims != new.victims => Some(Shift::Changed),
        0 => placements
            .any(|(old, new)| nodes_of(&old.allocation) != nodes_of(&new.allocation))
            .then_some(Shift::Elsewhere),
    }
}

fn victims_only_of<'a>(plan: &'a Plan, other: &Plan) -> Vec<&'a Eviction> {
    let others: BTreeSet<RunId> = other.evictions.iter().map(|eviction| eviction.run).collect();
    plan.evictions.iter().filter(|eviction| !others.contains(&eviction.run)).collect()
}
