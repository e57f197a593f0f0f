//! Exempts bystanders from one preemption by raising their priority, and undoes that.
//!
//! Slurm then takes the priority for fixed, and forgets `Nice`. What to restore is stored first, and is
//! also noted in the job's `AdminComment` in case the store is lost.

use std::collections::BTreeMap;

use crate::enforce::command::{Command, JobRecordId, JobUpdate};
use crate::enforce::footprint::{noted_mark, with_mark, without_mark};
use crate::enforce::observed::MAX_TRIES;
use crate::model::{Component, Job, JobState};
use crate::store::{Mark, Restore, StoredState};

/// Only `priority/basic` gives priorities this high. It would put a released job at the end of the queue.
const BASIC_PRIORITIES: u32 = 1 << 31;

/// One exempt component exempts a hetjob, so only the leader is marked.
fn update(job: &Job, fields: JobUpdate) -> Command {
    Command::Update(JobRecordId::of(job, 0), fields)
}

fn is_restored(mark: &Mark, leader: &Component) -> bool {
    match mark.restore {
        Restore::Nice(nice) => leader.priority != mark.priority && leader.nice == nice,
        Restore::Priority(_) => leader.priority != mark.priority,
    }
}

/// Stores the marks, and returns the command that notes them. It also raises `Nice` by one, which Slurm
/// ignores for a job whose priority an administrator has fixed. Nothing else shows that.
pub fn announce<'a>(jobs: impl Iterator<Item = &'a Job>, priority: u32, state: &mut StoredState) -> Command {
    let marks = &mut state.enforcer.marks;
    let mut commands = Vec::new();
    for job in jobs {
        let leader = job.leader();
        marks.retain(|mark| mark.job != job.id || !is_restored(mark, leader));
        // What an earlier mark has yet to restore is the job's own.
        if noted_mark(job).is_none() && marks.iter().all(|mark| mark.job != job.id) {
            let mark = Mark { job: job.id, priority, restore: Restore::Nice(leader.nice), tries: 0 };
            let (admin_comment, nice) =
                (Some(with_mark(&leader.admin_comment, &mark)), Some(leader.nice + 1));
            commands.push(update(job, JobUpdate { admin_comment, nice, ..JobUpdate::default() }));
            marks.push(mark);
        }
    }
    Command::Together(commands)
}

/// Stores which of the noted jobs have a fixed priority, and returns the command that marks them all.
pub fn raise(jobs: &[Job], state: &mut StoredState) -> Command {
    let raise = |job: &Job| {
        let (leader, mut mark) = (job.leader(), noted_mark(job)?);
        let is_fixed = mark.restore == Restore::Nice(leader.nice) || leader.priority >= BASIC_PRIORITIES;
        let mut fields = JobUpdate { priority: Some(mark.priority), ..JobUpdate::default() };
        let is_new = state.enforcer.marks.iter().any(|stored| stored.job == job.id && stored.tries == 0);
        if !is_new {
            // The note of an earlier mark does not show whether the priority is fixed.
            return None;
        }
        if is_fixed && leader.priority != mark.priority {
            mark.restore = Restore::Priority(leader.priority);
            fields.admin_comment = Some(with_mark(&leader.admin_comment, &mark));
        }
        state.enforcer.marks.retain(|stored| stored.job != job.id);
        state.enforcer.marks.push(mark);
        // A running job that is held has priority 0, which cannot be changed without releasing it.
        (leader.priority > 0).then(|| update(job, fields))
    };
    Command::Together(jobs.iter().filter_map(raise).collect())
}

/// Forgets the marks of `jobs` that are undone, and returns the commands, in order, that undo the others.
pub fn undo<'a>(jobs: impl Iterator<Item = &'a Job>, state: &mut StoredState) -> Vec<Command> {
    let mut marks = BTreeMap::from_iter(state.enforcer.marks.drain(..).map(|mark| (mark.job, mark)));
    let (mut released, mut updates) = (Vec::new(), Vec::new());
    for job in jobs {
        let (leader, stored) = (job.leader(), marks.remove(&job.id));
        let tries = stored.as_ref().map_or(0, |mark| mark.tries);
        let Some(mark) = noted_mark(job).or(stored) else { continue };
        let (is_raised, admin_comment) =
            (leader.priority == mark.priority, without_mark(&leader.admin_comment));
        let fields = match mark.restore {
            Restore::Nice(nice) => {
                JobUpdate { nice: (is_raised || leader.nice != nice).then_some(nice), ..JobUpdate::default() }
            }
            Restore::Priority(own) => {
                JobUpdate { priority: is_raised.then_some(own), ..JobUpdate::default() }
            }
        };
        let is_undone = !is_raised && admin_comment.is_none() && (fields.nice.is_none() || tries > MAX_TRIES);
        match leader.state {
            JobState::Completed | JobState::Failed => continue,
            _ if is_undone => continue,
            // It refuses updates unless it is being requeued, which shows only afterwards.
            JobState::Completing => {}
            _ => {
                released.extend((is_raised && fields.nice.is_some()).then(|| JobRecordId::of(job, 0)));
                updates.push(update(job, JobUpdate { admin_comment, ..fields }));
            }
        }
        state.enforcer.marks.push(Mark { tries: tries.saturating_add(1), ..mark });
    }
    state.enforcer.marks.extend(marks.into_values());
    let release = (!released.is_empty()).then_some(Command::Release(released));
    release.into_iter().chain((!updates.is_empty()).then_some(Command::Together(updates))).collect()
}
