//! Gathers the explanation of one job, as data.

use rustc_hash::FxHashMap;

use super::advice::{Advice, advise};
use super::cycle_input::CycleInput;
use super::planned_preemptions::{PlannedPreemption, PlannedPreemptions};
use super::what_if;
use crate::model::{
    BackfillParams, Cluster, Diagnosis, Entry, Eviction, Job, JobId, Obstacle, Plan, Time, Why,
    noted_message, noted_preemptor, preempt_rules,
};
use crate::planner;
use crate::problem::{Problem, Result};

/// Everything that `hetplan explain` reports about a job.
pub struct Explanation<'a> {
    pub id: JobId,
    /// `None` for a victim that Slurm has forgotten.
    pub job: Option<&'a Job>,
    /// For a pending job, the plan ends at that job.
    pub plan: Plan,
    pub waiting: Option<PendingDetails>,
    /// Its latest preemption: planned, under way or over.
    pub eviction: Option<Eviction>,
    /// The jobs that wait for it to end.
    pub holds_up: Vec<String>,
    pub planned_preemption: Option<PlannedPreemption>,
}

/// Why a pending job waits, and what would help.
pub struct PendingDetails {
    pub entry: Entry,
    pub diagnosis: Diagnosis,
    pub advice: Advice,
    /// For a job without a start in the window, its start under the longest window.
    pub start_past_window: Option<Time>,
}

/// `out_of_time` bounds the plan for a running job, and the search for what would help.
pub fn explain<'a>(
    input: &CycleInput<'a>,
    asked: JobId,
    out_of_time: &mut dyn FnMut() -> bool,
) -> Result<Explanation<'a>> {
    let CycleInput { cluster, policy, ledger, now } = *input;
    let (id, job) = find_job(cluster, asked).map_or((asked, None), |(id, job)| (id, Some(job)));
    let (plan, waiting) = match job {
        Some(job) if job.is_pending() => {
            let paused = input.plan_down_to(id);
            let (plan, mut diagnosis) = paused.diagnose();
            let waiting = plan.entries.last().cloned().map(|entry| {
                let advice = advise(input, paused, &entry, &diagnosis, out_of_time);
                let start_past_window = plan_past_window(input, &entry, &mut diagnosis);
                PendingDetails { entry, diagnosis, advice, start_past_window }
            });
            (plan, waiting)
        }
        Some(job) if job.run_id().is_some() => {
            let mut budget = planner::budget(&cluster.settings.backfill, &mut *out_of_time);
            (planner::cycle(cluster, policy, ledger, now, &mut budget).0, None)
        }
        _ => (Plan { now, ..Plan::default() }, None),
    };
    // If the ledger and the plan both list a run, the plan's record is newer. `max_by_key` returns the last
    // of equal keys.
    let ends_it = |eviction: &&Eviction| {
        eviction.run.job == id
            || (id.task.is_none() && job.is_none() && eviction.records.contains(&id.number))
    };
    let evictions = ledger.evictions.iter().chain(&plan.evictions);
    let eviction = evictions.filter(ends_it).max_by_key(|eviction| eviction.run.start).cloned();
    let is_stored = |eviction: &Eviction| ledger.eviction(eviction.run).is_some();
    let eviction = match job.and_then(|job| preemption_by_slurm(cluster, job, now)) {
        // A plan that counts on such a victim did not cause its preemption.
        Some(by_slurm) if !is_stored(&by_slurm) => Some(by_slurm),
        _ => eviction,
    };
    if job.is_none() && eviction.is_none() {
        return Err(unknown_job(cluster, asked));
    }
    let planned_preemption = job.and_then(|job| PlannedPreemptions::new(cluster, &plan).first_of(job));
    let holds_up = if waiting.is_none() { held_up_by(input, id, &plan, out_of_time) } else { Vec::new() };
    Ok(Explanation { id, job, holds_up, planned_preemption, plan, waiting, eviction })
}

/// The preemption that a running job's own record shows. Its message is empty unless hetplan asked for it.
fn preemption_by_slurm(cluster: &Cluster, job: &Job, now: Time) -> Option<Eviction> {
    let terms = preempt_rules::eviction_of(cluster, job, now).filter(|it| it.preempted_by_slurm)?;
    // The comment of a job that has been requeued may be that of an earlier run.
    let is_current = |message: &&str| {
        let waits = |id| cluster.jobs.iter().any(|other| other.id == id && other.is_pending());
        terms.run.restarts == 0 || noted_preemptor(message).is_some_and(waits)
    };
    let message = noted_message(&job.leader().admin_comment).filter(is_current).unwrap_or_default();
    Some(Eviction { for_job: noted_preemptor(message), message: message.to_owned(), ..terms })
}

/// Plans a job that has no start in `bf_window` again, with the longest window. Records what it waits for,
/// and returns its start.
fn plan_past_window(input: &CycleInput, entry: &Entry, diagnosis: &mut Diagnosis) -> Option<Time> {
    let cluster = input.cluster;
    if entry.why != Why::BeyondWindow || cluster.settings.backfill.window >= BackfillParams::LONGEST_WINDOW {
        return None;
    }
    let mut cluster = cluster.clone();
    cluster.settings.backfill.window = BackfillParams::LONGEST_WINDOW;
    let (plan, further) = CycleInput { cluster: &cluster, ..*input }.plan_down_to(entry.id).diagnose();
    diagnosis.waits = further.waits;
    plan.entries.last()?.start()
}

/// Finds the job that the user means. An array's id means its first pending task, or else its first task. A
/// record's own numeric id means its hetjob or its task.
fn find_job(cluster: &Cluster, asked: JobId) -> Option<(JobId, &Job)> {
    let as_named = |job: &Job| match (&job.pending_tasks, asked.task) {
        (Some(tasks), Some(task)) => tasks.contains(task).then_some(asked),
        (Some(tasks), None) => Some(JobId { task: tasks.iter().next(), ..asked }),
        (None, task) => (task.is_none() || task == job.id.task).then_some(job.id),
    };
    let same_number = cluster.jobs.iter().filter(|job| job.id.number == asked.number);
    let named = same_number.filter_map(|job| Some((as_named(job)?, job)));
    named.min_by_key(|&(id, job)| (!job.is_pending(), id)).or_else(|| {
        let has_record =
            |job: &&Job| job.components.iter().any(|component| JobId::from(component.number) == asked);
        cluster.jobs.iter().find(has_record).map(|job| (job.id, job))
    })
}

fn unknown_job(cluster: &Cluster, asked: JobId) -> Problem {
    let hint = if cluster.jobs_unknown {
        "the snapshot has no job list; add the output of `scontrol show job -d`".into()
    } else if cluster.partial_view {
        "it may have ended, or be one of the jobs that are hidden from you".into()
    } else {
        format!("if it has ended, try `sacct -j {asked}`, or `hetplan status {asked}` if it was preempted")
    };
    Problem::error(format!("job {asked} is not in the queue")).hint(hint)
}

/// The jobs that wait for job `id` to end. A limit or a license does not say who uses it, so the jobs that
/// wait for one are planned again without this job.
fn held_up_by(
    input: &CycleInput,
    id: JobId,
    plan: &Plan,
    out_of_time: &mut dyn FnMut() -> bool,
) -> Vec<String> {
    let mut starts_without = None;
    let mut waits = |entry: &Entry| match &entry.why {
        Why::Waits { obstacle: Obstacle::Running(job) | Obstacle::Dependency(job), .. } => *job == id,
        Why::Waits {
            obstacle: Obstacle::Limit(_) | Obstacle::License(_) | Obstacle::ArrayThrottle(_),
            ..
        } => {
            let starts = starts_without.get_or_insert_with(|| starts_if_cancelled(input, id, out_of_time));
            starts.get(&entry.id).is_some_and(|&start| Some(start) < entry.start())
        }
        _ => false,
    };
    plan.entries.iter().filter(|entry| waits(entry)).map(Entry::label).collect()
}

fn starts_if_cancelled(
    input: &CycleInput,
    id: JobId,
    out_of_time: &mut dyn FnMut() -> bool,
) -> FxHashMap<JobId, Time> {
    let mut cluster = input.cluster.clone();
    what_if::cancel(&mut cluster, id);
    let mut budget = planner::budget(&cluster.settings.backfill, out_of_time);
    let (plan, _) = planner::cycle(&cluster, input.policy, input.ledger, input.now, &mut budget);
    plan.entries.iter().filter_map(|entry| Some((entry.id, entry.start()?))).collect()
}
