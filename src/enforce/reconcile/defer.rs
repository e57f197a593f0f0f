//! Defers a victim's dependents for as long as it may exit on its signal.
//!
//! Slurm takes such an exit for the job's own end, which settles every dependency on it. So each dependent
//! first gets a begin time, and gets its dependency back once the victim is requeued. Unlike a hold, a
//! begin time expires by itself if the enforcer dies.

use std::collections::BTreeSet;

use super::dependents::{Dependent, DependentIndex};
use crate::enforce::command::{Command, JobRecordId, JobUpdate};
use crate::enforce::observed::{MAX_TRIES, Observed};
use crate::model::{Eviction, Job, JobId, JobState, PreemptAction, RunId, Seconds, Time};
use crate::store::{Deferral, StoredState};

/// How far past the end of its victims' grace a dependent is deferred. This is renewed when half is left.
const DEFER_MARGIN: Seconds = 600;

/// What remains to be done for the dependents.
#[derive(Default)]
pub struct Deferring {
    pub commands: Vec<Command>,
    /// The victims with a dependent whose begin time Slurm does not show yet.
    pub awaiting_deferral: BTreeSet<RunId>,
}

/// Defers the dependents of current victims, and restores those whose victims are gone.
pub fn reconcile(observed: &Observed, state: &mut StoredState) -> Deferring {
    add_deferrals(observed, state);
    let mut deferring = Deferring::default();
    let preemptions = &state.enforcer.preemptions;
    state.enforcer.deferrals.retain_mut(|deferral| {
        let job = observed.job(deferral.job).filter(|job| deferral.component < job.components.len());
        let dependent = job.map(|job| Dependent { job, offset: deferral.component });
        let Some(dependent) = dependent.filter(|it| it.component().state == JobState::Pending) else {
            return false;
        };
        let victims = preemptions.iter().filter(|it| deferral.victims.contains(&it.eviction.run));
        let grace_end = victims.map(|it| it.due().unwrap_or(observed.now + it.eviction.grace)).max();
        let fields = match grace_end {
            Some(end) => defer(deferral, dependent, end.max(observed.now), &mut deferring.awaiting_deferral),
            None => restore(observed, deferral, dependent),
        };
        let is_needed = grace_end.is_some() || fields.is_some();
        let record = JobRecordId::of(dependent.job, deferral.component);
        deferring.commands.extend(fields.map(|fields| Command::Update(record, fields)));
        is_needed
    });
    deferring
}

fn add_deferrals(observed: &Observed, state: &mut StoredState) {
    let may_be_requeued =
        |it: &&Eviction| it.action == PreemptAction::Requeue && it.grace > 0 && !it.preempted_by_slurm;
    let evictions =
        state.enforcer.preemptions.iter().filter(|it| !it.by_slurm).map(|preemption| &preemption.eviction);
    let runs = Vec::from_iter(evictions.filter(may_be_requeued).map(|eviction| eviction.run));
    if runs.is_empty() {
        return;
    }
    let (index, deferrals) = (DependentIndex::of(&observed.cluster), &mut state.enforcer.deferrals);
    for run in runs {
        for dependent in observed.running(run).map(|job| index.on(job)).unwrap_or_default() {
            let is_its = |it: &Deferral| (it.job, it.component) == (dependent.job.id, dependent.offset);
            let position = deferrals.iter().position(is_its).unwrap_or_else(|| {
                deferrals.push(new_deferral(dependent, observed.now));
                deferrals.len() - 1
            });
            if !deferrals[position].victims.contains(&run) {
                deferrals[position].victims.push(run);
            }
        }
    }
}

fn new_deferral(dependent: Dependent, now: Time) -> Deferral {
    Deferral {
        job: dependent.job.id,
        component: dependent.offset,
        dependency: dependent.component().dependency_text.clone(),
        own_begin: dependent.component().eligible_time.filter(|&begin| begin > now),
        ..Deferral::default()
    }
}

/// The update that moves the dependent's begin time past `grace_end`, unless it is there already.
fn defer(
    deferral: &mut Deferral,
    dependent: Dependent,
    grace_end: Time,
    awaiting_deferral: &mut BTreeSet<RunId>,
) -> Option<JobUpdate> {
    deferral.tries = 0;
    if dependent.component().eligible_time >= Some(grace_end + DEFER_MARGIN / 2) {
        return None;
    }
    awaiting_deferral.extend(&deferral.victims);
    deferral.until = deferral.until.max(grace_end + DEFER_MARGIN);
    Some(JobUpdate { begin: Some(deferral.until), ..JobUpdate::default() })
}

/// The next update that restores a dependent: first its dependency, and in a later pass its begin time. If
/// Slurm keeps refusing the dependency, the begin time is left to expire, which gives an operator time to
/// read the log.
fn restore(observed: &Observed, deferral: &mut Deferral, dependent: Dependent) -> Option<JobUpdate> {
    deferral.tries += observed.one_try();
    if deferral.tries > 2 * MAX_TRIES {
        return None;
    }
    let component = dependent.component();
    if deferral.needs_restore && component.dependency_text != deferral.dependency {
        let is_named = |job: &Job, id: JobId| job.answers_to(id) || job.id == id.number.into();
        let is_listed = |id| observed.cluster.jobs.iter().any(|job| is_named(job, id));
        let dependency = writable(&deferral.dependency, is_listed);
        return Some(JobUpdate { dependency: Some(dependency), ..JobUpdate::default() });
    }
    let own_begin = deferral.own_begin.unwrap_or(0).max(observed.now);
    let is_ours = component.eligible_time.is_some_and(|begin| own_begin < begin && begin <= deferral.until);
    is_ours.then(|| JobUpdate { begin: Some(own_begin), ..JobUpdate::default() })
}

/// Records that Slurm has accepted a restored dependency. That cannot be read back, because Slurm prints
/// only the unfulfilled conditions.
pub fn record_restored(record: &JobRecordId, state: &mut StoredState) {
    let is_its = |it: &&mut Deferral| (it.job, it.component) == (record.job, record.offset.unwrap_or(0));
    state.enforcer.deferrals.iter_mut().filter(is_its).for_each(|deferral| deferral.needs_restore = false);
}

/// Turns a dependency as Slurm prints it into one that Slurm accepts. This drops the state of each
/// condition, and the jobs that Slurm has purged since.
fn writable(printed: &str, is_listed: impl Fn(JobId) -> bool) -> String {
    let separator = if printed.contains('?') { "?" } else { "," };
    let conditions = printed.split(separator).filter_map(|condition| condition.split('(').next());
    let can_be_written = |condition: &&str| match condition.split_once(':') {
        Some((_, job)) => job.trim_end_matches("_*").parse().is_ok_and(&is_listed),
        None => true,
    };
    conditions.filter(can_be_written).collect::<Vec<_>>().join(separator)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conditions_are_written_without_states_or_forgotten_jobs() {
        let written = |printed| writable(printed, |id| id.number != 9);
        assert_eq!(written("afterok:2(unfulfilled),afterany:3_*(unfulfilled)"), "afterok:2,afterany:3_*");
        assert_eq!(
            written("afterok:9(unfulfilled)?aftercorr:3_1(failed)?after:4+5"),
            "aftercorr:3_1?after:4+5"
        );
        assert_eq!(written("singleton(unfulfilled),afternotok:9(unfulfilled)"), "singleton");
    }
}
