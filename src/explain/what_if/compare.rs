//! Compares two plans made for the same time.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Entry, Eviction, JobId, Plan, RunId, Seconds, nodes_of};

/// The difference between two plans.
pub struct PlanDiff<'a> {
    /// In the order of the new plan, then the jobs that have left it.
    pub jobs: Vec<JobDiff<'a>>,
    /// The victims of the new plan alone.
    pub new_victims: Vec<&'a Eviction>,
    /// The victims of the old plan alone.
    pub former_victims: Vec<&'a Eviction>,
}

/// A job that the two plans treat differently. At least one of them has it.
pub struct JobDiff<'a> {
    pub kind: DiffKind,
    pub before: Option<&'a Entry>,
    pub after: Option<&'a Entry>,
}

/// How a job's entry differs. The names are values in the JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum DiffKind {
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

impl<'a> PlanDiff<'a> {
    pub fn of(before: &'a Plan, after: &'a Plan) -> Self {
        let (old, new) = (Entries::of(before), Entries::of(after));
        let mut jobs = Vec::new();
        for entry in &after.entries {
            let before = old.counterpart(entry);
            let kind =
                before.map_or(old.lacks(entry).then_some(DiffKind::Added), |before| diff_kind(before, entry));
            jobs.extend(kind.map(|kind| JobDiff { kind, before, after: Some(entry) }));
        }
        for entry in before.entries.iter().filter(|entry| !new.0.contains_key(&entry.id)) {
            let after = new.counterpart(entry);
            let kind =
                after.map_or(new.lacks(entry).then_some(DiffKind::Removed), |after| diff_kind(entry, after));
            jobs.extend(kind.map(|kind| JobDiff { kind, before: Some(entry), after }));
        }
        Self {
            jobs,
            new_victims: victims_only_of(after, before),
            former_victims: victims_only_of(before, after),
        }
    }
}

impl<'a> JobDiff<'a> {
    /// The entry that names the job: a task's own rather than that for the rest of its array.
    pub fn entry(&self) -> &'a Entry {
        let entries = self.after.into_iter().chain(self.before);
        entries.min_by_key(|entry| entry.tasks.is_some()).expect("one of the plans has the job")
    }
}

/// A plan's entries by job id.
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

    /// Whether an entry with no counterpart is really missing. The entry for the rest of an array is not, if
    /// its tasks have their own.
    fn lacks(&self, entry: &Entry) -> bool {
        let first = entry.tasks.as_ref().and_then(|tasks| tasks.iter().next());
        first.is_none() || !self.0.contains_key(&JobId { task: first, ..entry.id })
    }
}

fn diff_kind(before: &Entry, after: &Entry) -> Option<DiffKind> {
    let (old, new) = match (&before.slot, &after.slot) {
        (None, None) => return (before.state != after.state).then_some(DiffKind::Changed),
        (None, Some(_)) => return Some(DiffKind::GainsStart),
        (Some(_), None) => return Some(DiffKind::LosesStart),
        (Some(old), Some(new)) => (old, new),
    };
    let mut placements = old.placements.iter().zip(&new.placements);
    match new.start - old.start {
        delay @ 1.. => Some(DiffKind::Later(delay)),
        delay @ ..0 => Some(DiffKind::Earlier(-delay)),
        0 if before.state != after.state || old.victims != new.victims => Some(DiffKind::Changed),
        0 => placements
            .any(|(old, new)| nodes_of(&old.allocation) != nodes_of(&new.allocation))
            .then_some(DiffKind::Elsewhere),
    }
}

fn victims_only_of<'a>(plan: &'a Plan, other: &Plan) -> Vec<&'a Eviction> {
    let others: BTreeSet<RunId> = other.evictions.iter().map(|eviction| eviction.run).collect();
    plan.evictions.iter().filter(|eviction| !others.contains(&eviction.run)).collect()
}
