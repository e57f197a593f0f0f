//! Keeps the other tasks of an array in step with those that have a commitment.
//!
//! Slurm does not count a pinned task against the array's throttle. It would preempt for further tasks and
//! start them in its place, so they keep a begin time until no task of the array has a commitment.

use std::collections::{BTreeMap, BTreeSet};

use crate::enforce::command::{Command, JobRecordId, JobUpdate};
use crate::enforce::footprint::{with_head_start, without_note};
use crate::enforce::observed::Observed;
use crate::model::{Job, JobId, Seconds, Time};
use crate::store::StoredState;

/// How long the begin time outlasts the start of the pins, so that it is seldom renewed.
const MARGIN: Seconds = 30;

/// What is to be done for the pending tasks without a commitment, where that differs from other jobs.
#[derive(Default)]
pub struct Siblings {
    pub commands: Vec<Command>,
    /// The records that must keep their head start in this pass.
    pub kept: BTreeSet<JobId>,
}

/// `fitting` are the jobs that could start now without a commitment.
pub fn reconcile(observed: &Observed, fitting: &BTreeSet<JobId>, state: &StoredState) -> Siblings {
    let mut pins_start = BTreeMap::<u32, Time>::new();
    for set in state.enforcer.reservation_sets.iter().filter(|set| set.job.task.is_some()) {
        let latest = pins_start.entry(set.job.number).or_default();
        *latest = set.pins_start_at.max(*latest);
    }
    let records = || observed.cluster.jobs.iter().filter(|job| pins_start.contains_key(&job.id.number));
    let throttled =
        BTreeSet::from_iter(records().filter(|job| job.throttle.is_some()).map(|job| job.id.number));
    let mut siblings = Siblings::default();
    for job in records().filter(|job| job.is_pending() && state.ledger.commitment(job.id).is_none()) {
        let holds = |id: &JobId| {
            id.number == job.id.number
                && job.pending_tasks.as_ref().zip(id.task).is_some_and(|(tasks, task)| tasks.contains(task))
        };
        // An update of this record would also reach the tasks that this pass splits off.
        let is_splitting = state.ledger.commitments.iter().any(|commitment| holds(&commitment.job));
        let is_throttled = throttled.contains(&job.id.number) && !fitting.contains(&job.id);
        if is_splitting || is_throttled {
            siblings.kept.insert(job.id);
        }
        if is_throttled && !is_splitting {
            let starting =
                Vec::from_iter(fitting.iter().filter(|id| holds(id)).map(|&id| lift(observed, job, id)));
            let is_whole = starting.is_empty();
            siblings.commands.extend(starting);
            siblings
                .commands
                .extend(is_whole.then(|| delay(observed, job, pins_start[&job.id.number])).flatten());
        }
    }
    siblings
}

/// Splits one task off, without its head start.
fn lift(observed: &Observed, array: &Job, task: JobId) -> Command {
    let begin = Some(observed.footprint.head_starts.get(&(array.id, 0)).map_or(observed.now, |it| it.own));
    let fields = JobUpdate {
        admin_comment: without_note(&array.leader().admin_comment),
        begin,
        ..JobUpdate::default()
    };
    Command::Update(JobRecordId { job: task, offset: None, tasks: None }, fields)
}

fn delay(observed: &Observed, job: &Job, until: Time) -> Option<Command> {
    let ours = observed.footprint.head_starts.get(&(job.id, 0)).map(|it| it.until);
    let own = job.begin_time().filter(|&begin| begin > observed.now);
    (ours.max(own) < Some(until)).then(|| {
        let admin_comment =
            Some(with_head_start(&job.leader().admin_comment, until + MARGIN, own.unwrap_or(0)));
        let fields = JobUpdate { admin_comment, begin: Some(until + MARGIN), ..JobUpdate::default() };
        Command::Update(JobRecordId::of(job, 0), fields)
    })
}
