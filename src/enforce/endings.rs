//! Follows each victim from chosen to spared or gone, and revives one that exits on its signal.

use std::collections::BTreeSet;

use super::controller::{Address, Blow, Command, Fields};
use super::footprint::without_message;
use super::step::{MAX_TRIES, View};
use crate::hostlist;
use crate::model::preempt_rules::preempt_time;
use crate::model::{Eviction, Job, JobId, JobState, Ledger, PreemptAction, RunId, Seconds, Time};
use crate::store::{Ending, Fate, Happening, Stored, Victim};

/// An exit this long after the grace still counts as the signal's doing. A later one is the job's own.
const LATE_EXIT: Seconds = 60;

pub fn is_running(job: &Job, run: RunId) -> bool {
    let runs = |state| matches!(state, JobState::Running | JobState::Suspended);
    job.run_id() == Some(run) && job.components.iter().any(|component| runs(component.state))
}

/// When this run exited by itself, once all of it has cleaned up.
pub fn exit_of(job: &Job, run: RunId) -> Option<Time> {
    let is_over = job.components.iter().all(|it| matches!(it.state, JobState::Completed | JobState::Failed));
    job.leader().exited_at.filter(|_| is_over && job.leader().restarts == run.restarts)
}

pub fn cannot_be_signalled(ending: &Ending) -> bool {
    ending.grace_from.is_none() && ending.tries > MAX_TRIES
}

/// An operator wants it, and it has not been given up.
pub fn is_operators(ending: &Ending) -> bool {
    ending.eviction.for_job.is_none() && !cannot_be_signalled(ending)
}

/// The jobs whose commitments count on this run's end.
pub fn claimants(ledger: &Ledger, run: RunId) -> impl Iterator<Item = JobId> {
    ledger.commitments.iter().filter(move |it| it.victims.contains(&run)).map(|commitment| commitment.job)
}

pub fn victim(eviction: &Eviction) -> Victim {
    Victim {
        job: eviction.run.job.to_string(),
        records: eviction.records.clone(),
        user: eviction.user.clone(),
        nodes: hostlist::fold(eviction.nodes.iter().map(String::as_str)),
        cpus: eviction.cpus,
        gpus: eviction.gpus,
        for_job: eviction.for_job.map(|job| job.to_string()),
        asked_by: eviction.asked_by.clone(),
        message: eviction.message.clone(),
    }
}

/// Opens a record for each new victim, and closes those that are spared or gone.
pub fn follow(view: &View, stored: &mut Stored) -> Vec<Command> {
    let (mut commands, mut to_revive) = (Vec::new(), Vec::new());
    for mut ending in std::mem::take(&mut stored.enforcer.endings) {
        let run = ending.eviction.run;
        let stays = match view.job(run.job) {
            Some(job) if is_running(job, run) => {
                let stays = !is_spared(view, &stored.ledger, &ending);
                if !stays {
                    commands.extend(spare(view, job, &ending, stored));
                }
                stays
            }
            _ if ending.signal_tried_at.is_none() => false,
            job => follow_exit(view, job, &mut ending, stored, &mut to_revive),
        };
        stored.enforcer.endings.extend(stays.then_some(ending));
    }
    let listed = BTreeSet::from_iter(stored.ledger.commitments.iter().flat_map(|it| &it.victims));
    for eviction in stored.ledger.evictions.iter().filter(|eviction| listed.contains(&eviction.run)) {
        let run = eviction.run;
        if stored.enforcer.ending(run).is_none() && view.job(run.job).is_some_and(|job| is_running(job, run))
        {
            stored.enforcer.endings.push(Ending { eviction: eviction.clone(), ..Ending::default() });
        }
    }
    adopt(view, stored);
    commands.extend((!to_revive.is_empty()).then_some(Command::End(Blow::Revive, to_revive)));
    commands
}

/// A victim that surely had the signal is finished whatever happens. One that only may have had it
/// is watched for its grace, in case it exits, and then left to run.
fn is_spared(view: &View, ledger: &Ledger, ending: &Ending) -> bool {
    let is_wanted = is_operators(ending) || claimants(ledger, ending.eviction.run).next().is_some();
    let is_watched =
        ending.eviction.signalled_at.is_some_and(|tried| view.now <= tried + ending.eviction.grace);
    ending.grace_from.is_none() && !is_wanted && !is_watched
}

fn spare(view: &View, job: &Job, ending: &Ending, stored: &mut Stored) -> Vec<Command> {
    let eviction = &ending.eviction;
    stored.ledger.evictions.retain(|listed| listed.run != eviction.run);
    stored.record(view.now, Happening::Spared(victim(eviction)));
    if !ending.told {
        return Vec::new();
    }
    let mut commands = comment_on(job, |comment| without_message(comment, &eviction.message));
    commands.push(Command::Notify(job.leader().number, "The preemption is called off".to_owned()));
    commands
}

/// Follows a signalled victim that no longer runs, and says whether there is more to do for it.
fn follow_exit(
    view: &View,
    job: Option<&Job>,
    ending: &mut Ending,
    stored: &mut Stored,
    to_revive: &mut Vec<RunId>,
) -> bool {
    let (run, tried) = (ending.eviction.run, ending.signal_tried_at.unwrap_or(view.now));
    let is_requeued = job.is_some_and(|job| job.leader().restarts > run.restarts);
    // While it is completing, an exit and a cancellation look alike.
    if !is_requeued && job.is_some_and(|job| job.components.iter().any(|it| it.run.is_some())) {
        return true;
    }
    let due = ending.due().unwrap_or(ending.eviction.signalled_at.unwrap_or(tried) + ending.eviction.grace);
    let exit = job.and_then(|job| exit_of(job, run));
    if exit.is_some_and(|exit| !(tried..=due + LATE_EXIT).contains(&exit)) {
        stored.record(view.now, Happening::Spared(victim(&ending.eviction)));
        return false;
    }
    let may_return =
        job.is_some_and(|job| exit.is_some() && last_blow(job, &ending.eviction) == Blow::Requeue);
    if may_return
        && !ending.eviction.preempted_by_slurm
        && ending.eviction.grace > 0
        && ending.tries <= 2 * MAX_TRIES
    {
        ending.tries += view.one_try();
        to_revive.push(run);
        return true;
    }
    for gate in stored.enforcer.gates.iter_mut().filter(|gate| gate.victims.contains(&run)) {
        gate.rewrite |= is_requeued;
    }
    let fate = if is_requeued { Fate::Requeued } else { Fate::Ended };
    let ran_s = (exit.unwrap_or(due.min(view.now)) - run.start).max(0);
    stored.record(view.now, Happening::Evicted { victim: victim(&ending.eviction), fate, ran_s });
    false
}

/// Slurm has signalled these itself, so they get no signal from us, and Slurm's grace in full.
fn adopt(view: &View, stored: &mut Stored) {
    let mut preempted_by_slurm = Vec::new();
    for ending in &mut stored.enforcer.endings {
        let job = view.job(ending.eviction.run.job).filter(|job| is_running(job, ending.eviction.run));
        let Some(since) = job.and_then(preempt_time) else { continue };
        if ending.signal_tried_at.is_none() {
            (ending.signal_tried_at, ending.eviction.preempted_by_slurm) = (Some(since), true);
            preempted_by_slurm.push(Happening::Adopted(victim(&ending.eviction)));
        }
        // `PreemptTime` is rounded down.
        ending.grace_from = ending.grace_from.max(Some(since + 1));
    }
    preempted_by_slurm.into_iter().for_each(|what| stored.record(view.now, what));
}

/// As in Slurm, a job that cannot be requeued when its time comes is cancelled.
pub fn last_blow(job: &Job, eviction: &Eviction) -> Blow {
    let returns = eviction.action == PreemptAction::Requeue && job.leader().requeueable;
    if returns { Blow::Requeue } else { Blow::Cancel }
}

pub fn comment_on(job: &Job, rewrite: impl Fn(&str) -> Option<String>) -> Vec<Command> {
    let update = |offset: usize| {
        let admin_comment = Some(rewrite(&job.components[offset].admin_comment)?);
        Some(Command::Update(Address::of(job, offset), Fields { admin_comment, ..Fields::default() }))
    };
    (0..job.components.len()).filter_map(update).collect()
}
