//! All that can be said about one job, as data.

use rustc_hash::FxHashMap;

use super::advice::{Advice, advise};
use super::threat::Threats;
use super::what_if;
use crate::model::{
    BackfillParams, Cluster, Diagnosis, Entry, Eviction, Job, JobId, Ledger, Obstacle, Plan, Policy, Time,
    Why,
};
use crate::planner;
use crate::problem::{Problem, Result};

/// What a cycle starts from.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub cluster: &'a Cluster,
    pub policy: &'a Policy,
    pub ledger: &'a Ledger,
    pub now: Time,
}

pub struct Explanation<'a> {
    pub id: JobId,
    /// `None` for a victim that Slurm has forgotten.
    pub job: Option<&'a Job>,
    /// For a waiting job, as deep as that job.
    pub plan: Plan,
    pub waiting: Option<Waiting>,
    /// Its latest eviction: planned, under way or over.
    pub eviction: Option<Eviction>,
    /// The jobs that wait for it to end.
    pub holds_up: Vec<String>,
    /// The first job that is planned to preempt on its nodes before it ends, and from when.
    pub threat: Option<(String, Time)>,
}

pub struct Waiting {
    pub entry: Entry,
    pub diagnosis: Diagnosis,
    pub advice: Advice,
    /// For a job without a start in the window, its start under the longest window.
    pub start_past_window: Option<Time>,
}

/// `out_of_time` bounds the plan for a running job, and the search for what would help.
pub fn explain<'a>(
    situation: &Situation<'a>,
    asked: JobId,
    out_of_time: &mut dyn FnMut() -> bool,
) -> Result<Explanation<'a>> {
    let Situation { cluster, policy, ledger, now } = *situation;
    let (id, job) = find(cluster, asked).map_or((asked, None), |(id, job)| (id, Some(job)));
    let (plan, waiting) = match job {
        Some(job) if job.is_pending() => {
            let (plan, mut diagnosis) = planner::diagnose(cluster, policy, ledger, now, id);
            let waiting = plan.entries.last().cloned().map(|entry| {
                let start_past_window = look_further(situation, &entry, &mut diagnosis);
                let advice = advise(situation, &entry, &diagnosis, out_of_time);
                Waiting { entry, diagnosis, advice, start_past_window }
            });
            (plan, waiting)
        }
        Some(job) if job.run_id().is_some() => {
            let mut budget = planner::budget(&cluster.settings.backfill, &mut *out_of_time);
            (planner::cycle(cluster, policy, ledger, now, &mut budget).0, None)
        }
        _ => (Plan { now, ..Plan::default() }, None),
    };
    // Where both list a run, the plan's record is the newer, and the last of equals wins.
    let ends_it = |eviction: &&Eviction| {
        eviction.run.job == id
            || (id.task.is_none() && job.is_none() && eviction.records.contains(&id.number))
    };
    let evictions = ledger.evictions.iter().chain(&plan.evictions);
    let eviction = evictions.filter(ends_it).max_by_key(|eviction| eviction.run.start).cloned();
    if job.is_none() && eviction.is_none() {
        return Err(unknown(cluster, asked));
    }
    let threat = job.and_then(|job| Threats::new(cluster, &plan).to(job));
    let holds_up = if waiting.is_none() { held_up_by(situation, id, &plan, out_of_time) } else { Vec::new() };
    Ok(Explanation { id, job, holds_up, threat, plan, waiting, eviction })
}

/// Finds what a job without a start in the window waits for, and returns when that is over.
fn look_further(situation: &Situation, entry: &Entry, diagnosis: &mut Diagnosis) -> Option<Time> {
    let Situation { cluster, policy, ledger, now } = *situation;
    if entry.why != Why::BeyondWindow || cluster.settings.backfill.window >= BackfillParams::LONGEST_WINDOW {
        return None;
    }
    let mut cluster = cluster.clone();
    cluster.settings.backfill.window = BackfillParams::LONGEST_WINDOW;
    let (plan, further) = planner::diagnose(&cluster, policy, ledger, now, entry.id);
    diagnosis.waits = further.waits;
    plan.entries.last()?.start()
}

/// An array's id stands for its first pending task, or with none for its first task. A record's own
/// numeric id stands for its hetjob or its task.
fn find(cluster: &Cluster, asked: JobId) -> Option<(JobId, &Job)> {
    let as_named = |job: &Job| match (&job.pending_tasks, asked.task) {
        (Some(tasks), Some(task)) => tasks.contains(task).then_some(asked),
        (Some(tasks), None) => Some(JobId { task: tasks.iter().next(), ..asked }),
        (None, task) => (task.is_none() || task == job.id.task).then_some(job.id),
    };
    let same_number = cluster.jobs.iter().filter(|job| job.id.number == asked.number);
    let named = same_number.filter_map(|job| Some((as_named(job)?, job)));
    named.min_by_key(|&(id, job)| (!job.is_pending(), id)).or_else(|| {
        let has_record = |job: &&Job| job.components.iter().any(|part| JobId::from(part.number) == asked);
        cluster.jobs.iter().find(has_record).map(|job| (job.id, job))
    })
}

fn unknown(cluster: &Cluster, asked: JobId) -> Problem {
    let hint = if cluster.jobs_unknown {
        "the snapshot has no job list; add the output of `scontrol show job -d`".into()
    } else if cluster.partial_view {
        "it may have ended, or be one of the jobs that are hidden from you".into()
    } else {
        format!("if it has ended, try `sacct -j {asked}`, or `hetplan status {asked}` if it was preempted")
    };
    Problem::error(format!("job {asked} is not in the queue")).hint(hint)
}

/// A limit or a license does not say who holds it, so its waiters are planned again without the job.
fn held_up_by(
    situation: &Situation,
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
            let starts =
                starts_without.get_or_insert_with(|| starts_if_cancelled(situation, id, out_of_time));
            starts.get(&entry.id).is_some_and(|&start| Some(start) < entry.start())
        }
        _ => false,
    };
    plan.entries.iter().filter(|entry| waits(entry)).map(Entry::label).collect()
}

fn starts_if_cancelled(
    situation: &Situation,
    id: JobId,
    out_of_time: &mut dyn FnMut() -> bool,
) -> FxHashMap<JobId, Time> {
    let mut cluster = situation.cluster.clone();
    what_if::cancel(&mut cluster, id);
    let mut budget = planner::budget(&cluster.settings.backfill, out_of_time);
    let (plan, _) = planner::cycle(&cluster, situation.policy, situation.ledger, situation.now, &mut budget);
    plan.entries.iter().filter_map(|entry| Some((entry.id, entry.start()?))).collect()
}
