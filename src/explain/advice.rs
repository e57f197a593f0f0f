//! Finds the edits that would start a pending job sooner. Each one is checked by planning it.

use std::collections::BTreeSet;

use super::cycle_input::CycleInput;
use super::edit::Edit;
use crate::model::{
    Association, Cluster, Component, Diagnosis, Entry, Job, PendingReason, Seconds, State, Time,
    UNLIMITED_RUN, Why,
};
use crate::planner;

/// No shorter time limit is suggested.
const SHORTEST_MINUTES: Seconds = 5;
/// A backfill gap shrinks while the user reads the advice, so a suggested limit leaves this margin.
const MARGIN_MINUTES: Seconds = 5;
/// For a hetjob with more components than this, only the blocking component is edited.
const FEW_COMPONENTS: usize = 8;
/// Pairs of a threshold and a granularity: from the threshold up, limits are rounded down to the
/// granularity.
const ROUND_MINUTES: [(Seconds, Seconds); 4] = [(2880, 720), (240, 60), (60, 15), (0, 5)];

/// An edit that starts the job sooner, and its result.
#[derive(Clone, Debug, PartialEq)]
pub struct Suggestion {
    pub edit: Edit,
    /// The job's state and start once it is edited.
    pub state: State,
    pub start: Time,
    pub victims: usize,
}

/// All suggestions for one job.
#[derive(Debug, Default, PartialEq)]
pub struct Advice {
    /// The earliest start first.
    pub suggestions: Vec<Suggestion>,
    /// Time ran out before every edit was tried.
    pub cut_short: bool,
}

/// Tries edits of the job behind `entry`, and keeps those that start it sooner.
pub fn advise(
    input: &CycleInput,
    entry: &Entry,
    diagnosis: &Diagnosis,
    out_of_time: &mut dyn FnMut() -> bool,
) -> Advice {
    if matches!(entry.state, State::Start | State::Preempting) {
        return Advice::default();
    }
    let job = &input.cluster.jobs[entry.job];
    let cluster = input.cluster.clone();
    let mut search = EditSearch { input, entry, cluster, out_of_time, cut_short: false };
    let mut suggestions = search.shorter_limits(job);
    for component in components_to_edit(job, entry, diagnosis) {
        let wanted = diagnosis.components.get(component).map_or(0, |diagnosed| diagnosed.wanted);
        suggestions.extend(search.fewer_nodes(job, component, wanted));
        let edits = component_edits(input.cluster, job, component);
        suggestions.extend(edits.iter().filter_map(|edit| search.plan_with(edit)));
    }
    suggestions.extend(job_edits(input, job).iter().filter_map(|edit| search.plan_with(edit)));
    suggestions.sort_by_key(|suggestion| suggestion.start);
    Advice { suggestions, cut_short: search.cut_short }
}

/// Plans edited copies of one job.
struct EditSearch<'a> {
    input: &'a CycleInput<'a>,
    entry: &'a Entry,
    /// A copy, in which only the job itself is ever changed.
    cluster: Cluster,
    out_of_time: &'a mut dyn FnMut() -> bool,
    cut_short: bool,
}

impl EditSearch<'_> {
    /// The job's entry once it is edited. `None` if the edit changes nothing, or time has run out.
    fn entry_with(&mut self, edit: &Edit) -> Option<Entry> {
        let CycleInput { cluster, policy, ledger, now } = *self.input;
        let job = &cluster.jobs[self.entry.job];
        let edited = edit.applied_to(job);
        if edited == *job {
            return None;
        }
        self.cut_short |= (self.out_of_time)();
        if self.cut_short {
            return None;
        }
        self.cluster.jobs[self.entry.job] = edited;
        let (mut plan, _) = planner::diagnose(&self.cluster, policy, ledger, now, self.entry.id);
        plan.entries.pop().filter(|entry| entry.id == self.entry.id)
    }

    /// `None` unless the edit starts the job sooner.
    fn plan_with(&mut self, edit: &Edit) -> Option<Suggestion> {
        let Entry { state, slot, .. } = self.entry_with(edit)?;
        let slot = slot.filter(|slot| self.entry.start().is_none_or(|before| slot.start < before))?;
        Some(Suggestion { edit: edit.clone(), state, start: slot.start, victims: slot.victims.len() })
    }

    fn shorter_limits(&mut self, job: &Job) -> Vec<Suggestion> {
        let minutes = |length: Seconds| (length + 59) / 60;
        let limits = job.components.iter().map(|component| component.time_limit.unwrap_or(UNLIMITED_RUN));
        let present = self.entry.slot.as_ref().map_or(limits.max().unwrap_or(0), |slot| slot.duration);
        let least = job.components.iter().filter_map(|component| component.time_min).max().map_or(0, minutes);
        let least = least.max(SHORTEST_MINUTES);
        let longest = self.smallest_cuts(least + MARGIN_MINUTES, minutes(present), time_limit);
        let mut suggestions: Vec<Suggestion> =
            longest.into_iter().map(|cut| self.with_margin(cut, least)).collect();
        suggestions.dedup();
        suggestions
    }

    /// Rounds the longest working limit down to leave a margin, unless it is exactly what a partition or QOS
    /// allows.
    fn with_margin(&mut self, (longest, exact): (i64, Suggestion), least: i64) -> Suggestion {
        let longer = self.entry_with(&time_limit(longest + 1));
        if matches!(longer.as_ref().unwrap_or(self.entry).why, Why::Infeasible { .. }) {
            return exact;
        }
        let limit = longest - MARGIN_MINUTES;
        let step = ROUND_MINUTES.iter().find(|&&(from, _)| limit >= from).map_or(1, |&(_, step)| step);
        let round = self.plan_with(&time_limit((limit / step * step).max(least)));
        round.filter(|suggestion| suggestion.start <= exact.start).unwrap_or(exact)
    }

    fn fewer_nodes(&mut self, job: &Job, component: usize, wanted: u32) -> Vec<Suggestion> {
        let request = &job.components[component].request;
        let from = request.min_nodes.max(wanted);
        let least = request.required_nodes.len().max(1) as i64;
        let cuts =
            self.smallest_cuts(least, from.into(), |to| Edit::Nodes { component, from, to: to as u32 });
        cuts.into_iter().map(|(_, suggestion)| suggestion).collect()
    }

    /// Searches the amounts from `least` up to `present`. Returns the largest that gives the earliest
    /// possible start and, for a job without a start, also the largest that gives it any.
    fn smallest_cuts(
        &mut self,
        least: i64,
        present: i64,
        edit: impl Fn(i64) -> Edit,
    ) -> Vec<(i64, Suggestion)> {
        let Some(best) = (least < present).then(|| self.plan_with(&edit(least))).flatten() else {
            return Vec::new();
        };
        let by = best.start;
        let soonest = self.bisect((least, best), present, by, &edit);
        let mut cuts = vec![soonest.clone()];
        if self.entry.slot.is_none() {
            cuts.push(self.bisect(soonest, present, Time::MAX, &edit));
        }
        cuts.dedup();
        cuts
    }

    /// The largest amount below `bad` that starts the job no later than `by`. `good` is known to do so.
    fn bisect(
        &mut self,
        mut good: (i64, Suggestion),
        mut bad: i64,
        by: Time,
        edit: impl Fn(i64) -> Edit,
    ) -> (i64, Suggestion) {
        while bad - good.0 > 1 {
            let middle = good.0.midpoint(bad);
            match self.plan_with(&edit(middle)).filter(|suggestion| suggestion.start <= by) {
                Some(suggestion) => good = (middle, suggestion),
                None => bad = middle,
            }
        }
        good
    }
}

fn time_limit(minutes: i64) -> Edit {
    Edit::TimeLimit(minutes * 60)
}

/// The components to try editing. Any of them may help, since they share nodes and limits.
fn components_to_edit(job: &Job, entry: &Entry, diagnosis: &Diagnosis) -> Vec<usize> {
    let has_many = job.components.len() > FEW_COMPONENTS;
    match (&entry.why, diagnosis.held_up_by) {
        (&Why::Infeasible { component, .. }, _) | (_, Some(component)) if has_many => vec![component],
        _ => (0..job.components.len()).collect(),
    }
}

fn component_edits(cluster: &Cluster, job: &Job, component: usize) -> Vec<Edit> {
    let record = &job.components[component];
    let associations: Vec<_> = associations_of(cluster, job, record).collect();
    let covers = |name: &str| {
        let covers =
            |association: &&Association| association.partition.as_ref().is_none_or(|only| only == name);
        associations.is_empty() || associations.iter().any(covers)
    };
    // The planner checks a partition's accounts and QOS; it cannot check its Unix groups.
    let others = cluster.partitions.iter().filter(|partition| {
        !record.partitions.contains(&partition.name) && !partition.restricted && covers(&partition.name)
    });
    let moves = others.map(|partition| Edit::Partition { component, name: partition.name.clone() });
    moves.chain([Edit::NoConstraint { component }, Edit::NoRequiredNodes { component }]).collect()
}

fn job_edits(input: &CycleInput, job: &Job) -> Vec<Edit> {
    let open_to = |component| open_qos(input.cluster, job, component);
    let open_to_all = job.components.iter().map(open_to).reduce(|one, other| &one & &other);
    let mut edits: Vec<Edit> = open_to_all.into_iter().flatten().map(|name| Edit::Qos(name.into())).collect();
    edits.push(Edit::NoDependency);
    if job.components.iter().any(|component| component.eligible_time > Some(input.now)) {
        edits.push(Edit::NoBeginTime);
    }
    // A user cannot lift an administrator's hold.
    if matches!(&job.leader().blocked_reason, Some(PendingReason::Held(cause)) if cause == "JobHeldUser") {
        edits.push(Edit::Release);
    }
    edits
}

/// The QOS that the owner's association lists, or else those that the owner's jobs in the same
/// account are seen to have.
fn open_qos<'a>(cluster: &'a Cluster, job: &'a Job, component: &'a Component) -> BTreeSet<&'a str> {
    let listed = associations_of(cluster, job, component).flat_map(|association| &association.qos);
    let mut open: BTreeSet<&str> = listed.map(String::as_str).collect();
    if open.is_empty() {
        let own =
            cluster.jobs.iter().filter(|other| other.user == job.user).flat_map(|other| &other.components);
        open.extend(own.filter(|other| other.account == component.account).map(|other| other.qos.as_str()));
    }
    open.retain(|name| cluster.qos(name).is_some());
    open
}

fn associations_of<'a>(
    cluster: &'a Cluster,
    job: &'a Job,
    component: &'a Component,
) -> impl Iterator<Item = &'a Association> {
    let is_own = |association: &&Association| {
        association.user.as_ref() == Some(&job.user) && association.account == component.account
    };
    cluster.associations.iter().filter(is_own)
}
