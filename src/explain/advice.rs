//! What would help a waiting job. Every edit that is offered has been planned.

use std::collections::BTreeSet;

use super::edit::Edit;
use super::job::Situation;
use crate::model::{
    Association, Cluster, Component, Diagnosis, Entry, Job, PendingReason, Seconds, State, Time,
    UNLIMITED_RUN, Why,
};
use crate::planner;

/// A shorter limit than this is no use to anyone.
const SHORTEST_MINUTES: Seconds = 5;
/// A gap shrinks while the advice is read, so a limit leaves so much of it over.
const SPARE_MINUTES: Seconds = 5;
/// Of a hetjob with more, only the component to blame is changed.
const FEW_COMPONENTS: usize = 8;
/// From so many minutes on, a limit is a multiple of so many.
const ROUND_MINUTES: [(Seconds, Seconds); 4] = [(2880, 720), (240, 60), (60, 15), (0, 5)];

#[derive(Clone, Debug, PartialEq)]
pub struct Help {
    pub edit: Edit,
    /// The job's state and start once it is edited.
    pub state: State,
    pub start: Time,
    pub victims: usize,
}

#[derive(Debug, Default, PartialEq)]
pub struct Advice {
    /// The earliest start first.
    pub helps: Vec<Help>,
    /// Time ran out before every edit was tried.
    pub cut_short: bool,
}

/// Tries edits of the job behind `entry`, and keeps those that start it sooner.
pub fn advise(
    situation: &Situation,
    entry: &Entry,
    diagnosis: &Diagnosis,
    out_of_time: &mut dyn FnMut() -> bool,
) -> Advice {
    if matches!(entry.state, State::Start | State::Preempting) {
        return Advice::default();
    }
    let job = &situation.cluster.jobs[entry.job];
    let cluster = situation.cluster.clone();
    let mut trials = Trials { situation, entry, cluster, out_of_time, cut_short: false };
    let mut helps = trials.shorter_limits(job);
    for component in culprits(job, entry, diagnosis) {
        let wanted = diagnosis.components.get(component).map_or(0, |seen| seen.wanted);
        helps.extend(trials.fewer_nodes(job, component, wanted));
        let edits = component_edits(situation.cluster, job, component);
        helps.extend(edits.iter().filter_map(|edit| trials.plan_with(edit)));
    }
    helps.extend(job_edits(situation, job).iter().filter_map(|edit| trials.plan_with(edit)));
    helps.sort_by_key(|help| help.start);
    Advice { helps, cut_short: trials.cut_short }
}

struct Trials<'a> {
    situation: &'a Situation<'a>,
    entry: &'a Entry,
    /// A copy, in which only the job itself is ever changed.
    cluster: Cluster,
    out_of_time: &'a mut dyn FnMut() -> bool,
    cut_short: bool,
}

impl Trials<'_> {
    /// The job's entry once it is edited. `None` if the edit changes nothing, or time has run out.
    fn entry_with(&mut self, edit: &Edit) -> Option<Entry> {
        let Situation { cluster, policy, ledger, now } = *self.situation;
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
    fn plan_with(&mut self, edit: &Edit) -> Option<Help> {
        let Entry { state, slot, .. } = self.entry_with(edit)?;
        let slot = slot.filter(|slot| self.entry.start().is_none_or(|before| slot.start < before))?;
        Some(Help { edit: edit.clone(), state, start: slot.start, victims: slot.victims.len() })
    }

    fn shorter_limits(&mut self, job: &Job) -> Vec<Help> {
        let minutes = |length: Seconds| (length + 59) / 60;
        let limits = job.components.iter().map(|part| part.time_limit.unwrap_or(UNLIMITED_RUN));
        let present = self.entry.slot.as_ref().map_or(limits.max().unwrap_or(0), |slot| slot.duration);
        let least = job.components.iter().filter_map(|part| part.time_min).max().map_or(0, minutes);
        let least = least.max(SHORTEST_MINUTES);
        let longest = self.smallest_cuts(least + SPARE_MINUTES, minutes(present), time_limit);
        let mut helps: Vec<Help> =
            longest.into_iter().map(|cut| self.with_time_to_spare(cut, least)).collect();
        helps.dedup();
        helps
    }

    /// A round limit below the longest that works, unless that one is just what a partition or QOS allows.
    fn with_time_to_spare(&mut self, (longest, exact): (i64, Help), least: i64) -> Help {
        let longer = self.entry_with(&time_limit(longest + 1));
        if matches!(longer.as_ref().unwrap_or(self.entry).why, Why::Infeasible { .. }) {
            return exact;
        }
        let limit = longest - SPARE_MINUTES;
        let step = ROUND_MINUTES.iter().find(|&&(from, _)| limit >= from).map_or(1, |&(_, step)| step);
        let round = self.plan_with(&time_limit((limit / step * step).max(least)));
        round.filter(|help| help.start <= exact.start).unwrap_or(exact)
    }

    fn fewer_nodes(&mut self, job: &Job, component: usize, wanted: u32) -> Vec<Help> {
        let request = &job.components[component].request;
        let from = request.min_nodes.max(wanted);
        let least = request.required_nodes.len().max(1) as i64;
        let cuts =
            self.smallest_cuts(least, from.into(), |to| Edit::Nodes { component, from, to: to as u32 });
        cuts.into_iter().map(|(_, help)| help).collect()
    }

    /// Of the amounts from `least` up to the `present` one: the largest that gives the earliest start
    /// of all, and for a job without a start, also the largest that gives it one.
    fn smallest_cuts(&mut self, least: i64, present: i64, edit: impl Fn(i64) -> Edit) -> Vec<(i64, Help)> {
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

    /// The largest amount below `bad` that starts the job `by` then, given one that is `good`.
    fn bisect(
        &mut self,
        mut good: (i64, Help),
        mut bad: i64,
        by: Time,
        edit: impl Fn(i64) -> Edit,
    ) -> (i64, Help) {
        while bad - good.0 > 1 {
            let middle = good.0.midpoint(bad);
            match self.plan_with(&edit(middle)).filter(|help| help.start <= by) {
                Some(help) => good = (middle, help),
                None => bad = middle,
            }
        }
        good
    }
}

fn time_limit(minutes: i64) -> Edit {
    Edit::TimeLimit(minutes * 60)
}

/// The components that are worth changing. Any may be, since they share nodes and limits.
fn culprits(job: &Job, entry: &Entry, diagnosis: &Diagnosis) -> Vec<usize> {
    match (&entry.why, diagnosis.held_up_by) {
        _ if job.components.len() <= FEW_COMPONENTS => (0..job.components.len()).collect(),
        (&Why::Infeasible { component, .. }, _) | (_, Some(component)) => vec![component],
        _ => (0..job.components.len()).collect(),
    }
}

fn component_edits(cluster: &Cluster, job: &Job, component: usize) -> Vec<Edit> {
    let part = &job.components[component];
    let associations: Vec<_> = associations_of(cluster, job, part).collect();
    let covers = |name: &str| {
        let covers =
            |association: &&Association| association.partition.as_ref().is_none_or(|only| only == name);
        associations.is_empty() || associations.iter().any(covers)
    };
    // The planner checks a partition's accounts and QOS; it cannot check its Unix groups.
    let others = cluster.partitions.iter().filter(|partition| {
        !part.partitions.contains(&partition.name) && !partition.restricted && covers(&partition.name)
    });
    let moves = others.map(|partition| Edit::Partition { component, name: partition.name.clone() });
    moves.chain([Edit::NoConstraint { component }, Edit::NoRequiredNodes { component }]).collect()
}

fn job_edits(situation: &Situation, job: &Job) -> Vec<Edit> {
    let open_to = |part| open_qos(situation.cluster, job, part);
    let open_to_all = job.components.iter().map(open_to).reduce(|one, other| &one & &other);
    let mut edits: Vec<Edit> = open_to_all.into_iter().flatten().map(|name| Edit::Qos(name.into())).collect();
    edits.push(Edit::NoDependency);
    if job.components.iter().any(|part| part.eligible_time > Some(situation.now)) {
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
fn open_qos<'a>(cluster: &'a Cluster, job: &'a Job, part: &'a Component) -> BTreeSet<&'a str> {
    let listed = associations_of(cluster, job, part).flat_map(|association| &association.qos);
    let mut open: BTreeSet<&str> = listed.map(String::as_str).collect();
    if open.is_empty() {
        let own =
            cluster.jobs.iter().filter(|other| other.user == job.user).flat_map(|other| &other.components);
        open.extend(own.filter(|other| other.account == part.account).map(|other| other.qos.as_str()));
    }
    open.retain(|name| cluster.qos(name).is_some());
    open
}

fn associations_of<'a>(
    cluster: &'a Cluster,
    job: &'a Job,
    part: &'a Component,
) -> impl Iterator<Item = &'a Association> {
    let is_own = |association: &&Association| {
        association.user.as_ref() == Some(&job.user) && association.account == part.account
    };
    cluster.associations.iter().filter(is_own)
}
