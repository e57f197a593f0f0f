//! Finds the edits that a pending job's owner might make, and that start it much sooner. Each is checked by
//! planning it.

use std::collections::BTreeSet;

use super::cycle_input::CycleInput;
use super::edit::Edit;
use super::trials::Trials;
use crate::model::{
    Association, Cluster, Component, Diagnosis, Entry, Job, PendingReason, Seconds, State, Time,
    UNLIMITED_RUN, Why,
};
use crate::planner::{self, PausedCycle};

const MINUTE: Seconds = 60;
const HOUR: Seconds = 3600;
const DAY: Seconds = 86_400;
/// An edit is worth making if it saves this much time, and a share of the wait.
const LEAST_GAIN: Seconds = 5 * MINUTE;
/// That share, as a divisor. Less time or fewer nodes cost the owner more than other edits do.
const SHARE_FOR_A_CUT: Seconds = 4;
const SHARE_FOR_OTHERS: Seconds = 10;
/// A backfill gap shrinks while the user reads the advice, so a suggested limit leaves this margin.
const MARGIN: Seconds = 5 * MINUTE;
/// For a hetjob with more components than this, only the blocking component is edited.
const FEW_COMPONENTS: usize = 8;
/// Pairs of a threshold and a step: from the threshold up, suggested limits are multiples of the step.
const ROUND_LIMITS: [(Seconds, Seconds); 4] =
    [(2 * DAY, 12 * HOUR), (4 * HOUR, HOUR), (HOUR, 15 * MINUTE), (0, 5 * MINUTE)];

/// An edit that starts the job sooner, and its result.
#[derive(Clone, Debug, PartialEq)]
pub struct Suggestion {
    pub edit: Edit,
    /// The job's state and start once it is edited.
    pub state: State,
    pub start: Time,
    pub victims: usize,
}

impl Suggestion {
    fn of(edit: Edit, Entry { state, slot, .. }: Entry) -> Option<Self> {
        slot.map(|slot| Self { edit, state, start: slot.start, victims: slot.victims.len() })
    }
}

/// All suggestions for one job.
#[derive(Debug, Default, PartialEq)]
pub struct Advice {
    /// The earliest start first.
    pub suggestions: Vec<Suggestion>,
    /// Time ran out before every edit was tried.
    pub cut_short: bool,
}

/// Tries edits of the job behind `entry`, at whose turn the cycle is `paused`.
pub fn advise<'a>(
    input: &CycleInput<'a>,
    paused: PausedCycle<'a, 'a>,
    entry: &Entry,
    diagnosis: &Diagnosis,
    out_of_time: &mut dyn FnMut() -> bool,
) -> Advice {
    if matches!(entry.state, State::Start | State::Preempting) {
        return Advice::default();
    }
    let job = &input.cluster.jobs[entry.job];
    let mut search = EditSearch { trials: Trials::new(*input, paused, entry, out_of_time), now: input.now };
    let (mut suggestions, mut edits) =
        (search.shorter_limits(job, longest_limit(input.cluster, job)), Vec::new());
    for component in components_to_edit(job, entry, diagnosis) {
        let wanted = diagnosis.components.get(component).map_or(0, |diagnosed| diagnosed.wanted);
        suggestions.extend(search.fewer_nodes(job, component, wanted));
        edits.extend(component_edits(input.cluster, job, component));
    }
    edits.extend(job_edits(input, job));
    let others =
        search.trials.each(edits).into_iter().filter_map(|(edit, entry)| Suggestion::of(edit, entry));
    suggestions.extend(others.filter(|other| saves(SHARE_FOR_OTHERS, input.now, entry.start(), other.start)));
    suggestions.sort_by_key(|suggestion| suggestion.start);
    Advice { suggestions, cut_short: search.trials.cut_short }
}

/// The planned start of the job behind `entry` once it is edited, if that gains enough to be mentioned.
pub fn earlier_start(input: &CycleInput, entry: &Entry, edit: &Edit) -> Option<Time> {
    let mut cluster = input.cluster.clone();
    cluster.jobs[entry.job] = edit.applied_to(&cluster.jobs[entry.job]);
    let (mut plan, _) = CycleInput { cluster: &cluster, ..*input }.plan_down_to(entry.id).diagnose();
    let start = plan.entries.pop().filter(|edited| edited.id == entry.id)?.start()?;
    saves(SHARE_FOR_OTHERS, input.now, entry.start(), start).then_some(start)
}

fn saves(share: Seconds, now: Time, before: Option<Time>, start: Time) -> bool {
    before.is_none_or(|before| before - start >= LEAST_GAIN.max((before - now) / share))
}

/// Searches for the smallest cuts of a job's time limit and nodes. No cut takes more than half, unless the job
/// could not run otherwise.
struct EditSearch<'a, 't> {
    trials: Trials<'a, 't>,
    now: Time,
}

impl EditSearch<'_, '_> {
    fn plan_with(&mut self, edit: Edit) -> Option<Suggestion> {
        Suggestion::of(edit.clone(), self.trials.one(edit)?)
    }

    fn shorter_limits(&mut self, job: &Job, limit: Seconds) -> Vec<Suggestion> {
        let time_min = job.components.iter().filter_map(|component| component.time_min).max();
        let minutes = Vec::from_iter((time_min.unwrap_or(0).max(5 * MINUTE)..limit).step_by(MINUTE as usize));
        let (limit, needed) = self.needed_cut(&minutes, Edit::TimeLimit).unwrap_or((limit, None));
        // The time to a deadline shrinks, so the exact limit would be too long at once.
        let needed = needed.filter(|_| !matches!(self.trials.entry.why, Why::MissesDeadline(_)));
        // Half of no limit is none. Its owner has most likely forgotten to set one.
        let half = if limit >= UNLIMITED_RUN { DAY } else { limit / 2 };
        let least = time_min.unwrap_or(half);
        let limits =
            Vec::from_iter(round_limits().take_while(|&it| it + MARGIN < limit).filter(|&it| it >= least));
        let before = needed.as_ref().map(|needed| needed.start).or(self.trials.entry.start());
        let cuts = self.smallest_cuts(&limits, before, |limit| Edit::TimeLimit(limit + MARGIN), |_| 0);
        let without_margin = |(limit, with_margin): (Seconds, Suggestion)| {
            self.plan_with(Edit::TimeLimit(limit)).filter(|exact| exact.start <= with_margin.start)
        };
        cuts.into_iter().filter_map(without_margin).chain(needed).collect()
    }

    fn fewer_nodes(&mut self, job: &Job, component: usize, wanted: u32) -> Vec<Suggestion> {
        let request = &job.components[component].request;
        let from = request.min_nodes.max(wanted);
        let edit = |to: i64| Edit::Nodes { component, from, to: to as u32 };
        let mut counts = Vec::from_iter(request.required_nodes.len().max(1) as i64..from.into());
        let (nodes, needed) = self.needed_cut(&counts, edit).unwrap_or((from.into(), None));
        counts.retain(|&count| count < nodes && count * 2 >= nodes);
        let before = needed.as_ref().map(|needed| needed.start).or(self.trials.entry.start());
        // The same work takes longer on fewer nodes, which an earlier start must make up for.
        let duration = self.trials.entry.slot.as_ref().map_or(0, |slot| slot.duration);
        let cuts = self.smallest_cuts(&counts, before, edit, |count| duration * (nodes - count) / count);
        cuts.into_iter().map(|(_, suggestion)| suggestion).chain(needed).collect()
    }

    /// For a job that can never run as it is: the largest of the ascending `amounts` with which it can, and the
    /// start that it then has, if any.
    fn needed_cut(
        &mut self,
        amounts: &[i64],
        edit: impl Fn(i64) -> Edit,
    ) -> Option<(i64, Option<Suggestion>)> {
        if self.trials.entry.state != State::Blocked {
            return None;
        }
        let can_run = |amount| self.trials.one(edit(amount)).filter(|entry| entry.state != State::Blocked);
        let (amount, entry) = largest(amounts, can_run)?;
        Some((amount, Suggestion::of(edit(amount), entry)))
    }

    /// The largest of the ascending `amounts` that gains much over the start `before`, and the largest that gives
    /// the earliest start, if that gains much again. `delay` is how much later the job ends for a cut.
    fn smallest_cuts(
        &mut self,
        amounts: &[i64],
        before: Option<Time>,
        edit: impl Fn(i64) -> Edit,
        delay: impl Fn(i64) -> Seconds,
    ) -> Vec<(i64, Suggestion)> {
        let now = self.now;
        let gains_much = |before, start| saves(SHARE_FOR_A_CUT, now, before, start);
        let Some(earliest) = amounts.first().and_then(|&least| self.plan_with(edit(least))) else {
            return Vec::new();
        };
        let mut largest_with = |is_good: &dyn Fn(Time) -> bool| {
            largest(amounts, |amount| self.plan_with(edit(amount)).filter(|found| is_good(found.start)))
        };
        if !gains_much(before, earliest.start) {
            return Vec::new();
        }
        let pays = |(amount, cut): &(i64, Suggestion), over: Option<Time>| {
            gains_much(over, cut.start) && over.is_none_or(|over| cut.start + delay(*amount) < over)
        };
        let modest = largest_with(&|start| gains_much(before, start)).filter(|cut| pays(cut, before));
        let to_beat = modest.as_ref().map(|(_, modest)| modest.start).or(before);
        let deeper =
            gains_much(to_beat, earliest.start).then(|| largest_with(&|start| start <= earliest.start));
        let deeper = deeper.flatten().filter(|cut| pays(cut, to_beat));
        deeper.into_iter().chain(modest).collect()
    }
}

/// The largest of the ascending `amounts` for which `test` finds something, by bisection. If it finds nothing for
/// one amount, it is taken to find nothing for any larger one.
fn largest<T>(amounts: &[i64], mut test: impl FnMut(i64) -> Option<T>) -> Option<(i64, T)> {
    let (&least, mut left) = amounts.split_first()?;
    let mut best = (least, test(least)?);
    while let Some(&middle) = left.get(left.len() / 2) {
        left = match test(middle) {
            Some(found) => {
                best = (middle, found);
                &left[left.len() / 2 + 1..]
            }
            None => &left[..left.len() / 2],
        };
    }
    Some(best)
}

/// All limits that a person would write, ascending.
fn round_limits() -> impl Iterator<Item = Seconds> {
    let step = |limit| ROUND_LIMITS.iter().find(|&&(from, _)| limit >= from).map(|&(_, step)| step);
    std::iter::successors(step(0), move |&limit| Some(limit + step(limit)?))
}

/// The time limit of the job's longest component. One without a limit has that of its partition.
fn longest_limit(cluster: &Cluster, job: &Job) -> Seconds {
    let limit = |component: &Component| {
        let partition = component.partitions.first().and_then(|name| cluster.partition(name));
        planner::time_limit(
            component,
            partition.or_else(|| cluster.partitions.iter().find(|it| it.is_default)),
        )
    };
    job.components.iter().map(limit).max().unwrap_or(0).min(UNLIMITED_RUN)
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
