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
        let (old, new) = (Entries::of(before), Entries::of(after));
        let mut moves = Vec::new();
        for entry in &after.entries {
            let before = old.counterpart(entry);
            let shift =
                before.map_or(old.lacks(entry).then_some(Shift::Added), |before| shift(before, entry));
            moves.extend(shift.map(|shift| Move { shift, before, after: Some(entry) }));
        }
        for entry in before.entries.iter().filter(|entry| !new.0.contains_key(&entry.id)) {
            let after = new.counterpart(entry);
            let shift = after.map_or(new.lacks(entry).then_some(Shift::Removed), |after| shift(entry, after));
            moves.extend(shift.map(|shift| Move { shift, before: Some(entry), after }));
        }
        Self { moves, evicted: victims_only_of(after, before), spared: victims_only_of(before, after) }
    }
}

impl<'a> Move<'a> {
    /// The entry that names the job: a task's own rather than that for the rest of its array.
    pub fn entry(&self) -> &'a Entry {
        let entries = self.after.into_iter().chain(self.before);
        entries.min_by_key(|entry| entry.tasks.is_some()).expect("one of the plans has the job")
    }
}

struct Entries<'a>(BTreeMap<JobId, &'a Entry>);

impl<'a> Entries<'a> {
    fn of(plan: &'a Plan) -> Self {
        Self(plan.entries.iter().map(|entry| (entry.id, entry)).collect())
    }

    /// A task may have an entry of its own in one plan, and be among the rest of its array in the other.
    fn counterpart(&self, entry: &Entry) -> Option<&'a Entry> {
        let among_rest = || {
            let (task, rest) = (entry.id.task?, self.0.get(&entry.id.number.into())?);
            rest.tasks.as_ref()?.contains(task).then_some(rest)
        };
        self.0.get(&entry.id).or_else(among_rest).copied()
    }

    /// For an entry with no counterpart. The rest of an array is not lacking if its tasks are here.
    fn lacks(&self, entry: &Entry) -> bool {
        let first = entry.tasks.as_ref().and_then(|tasks| tasks.iter().next());
        first.is_none() || !self.0.contains_key(&JobId { task: first, ..entry.id })
    }
}

fn shift(before: &Entry, after: &Entry) -> Option<Shift> {
    let (old, new) = match (&before.slot, &after.slot) {
        (None, None) => return (before.state != after.state).then_some(Shift::Changed),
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
