//! Tracks each victim from the time it is chosen until it is gone or no longer needed.
//!
//! Slurm takes an exit on our signal for the job's own end, so such a job is requeued here.

use std::collections::{BTreeMap, BTreeSet};

use super::method;
use crate::enforce::command::{Command, JobRecordId, JobUpdate, PreemptOp};
use crate::enforce::footprint::without_message;
use crate::enforce::observed::{MAX_TRIES, Observed, is_running};
use crate::hostlist;
use crate::model::preempt_rules::preempt_time;
use crate::model::{Eviction, Job, JobId, JobState, Ledger, PreemptAction, RunId, Seconds, Time};
use crate::store::{EventKind, Preemption, StoredState, VictimOutcome, VictimRecord};

/// An exit up to this long after the grace is put down to the signal. A later one is the job's own.
const LATE_EXIT: Seconds = 60;

/// How late Slurm itself ends a job whose grace is over.
const SLURMS_SWEEP: Seconds = 30;

/// When this run exited by itself. It is `None` until every component has cleaned up.
pub fn exit_of(job: &Job, run: RunId) -> Option<Time> {
    let is_over = job.components.iter().all(|it| matches!(it.state, JobState::Completed | JobState::Failed));
    job.leader().exited_at.filter(|_| is_over && job.leader().restarts == run.restarts)
}

pub fn cannot_be_signalled(preemption: &Preemption) -> bool {
    preemption.grace_from.is_none() && preemption.tries > MAX_TRIES
}

/// Whether `hetplan preempt` asked for it, and it has not been given up.
pub fn is_manual(preemption: &Preemption) -> bool {
    preemption.eviction.for_job.is_none() && !cannot_be_signalled(preemption)
}

/// The jobs whose commitments count on this run's end.
pub fn preemptors(ledger: &Ledger, run: RunId) -> impl Iterator<Item = JobId> {
    ledger.commitments.iter().filter(move |it| it.victims.contains(&run)).map(|commitment| commitment.job)
}

/// The victim as the event log describes it.
pub fn victim(preemption: &Preemption) -> VictimRecord {
    let eviction = &preemption.eviction;
    VictimRecord {
        by_slurm: preemption.by_slurm,
        why_signals: preemption.why_signals.clone(),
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

/// Opens a record for each new victim, and closes the records of those that are gone or no longer needed.
pub fn track(observed: &Observed, state: &mut StoredState) -> Vec<Command> {
    let (mut commands, mut to_requeue) = (Vec::new(), Vec::new());
    let running = |state: &StoredState| {
        Vec::from_iter(state.enforcer.preemptions.iter().filter_map(|it| observed.running(it.eviction.run)))
    };
    record_slurms_victims(&running(state), observed.now, state);
    for mut preemption in std::mem::take(&mut state.enforcer.preemptions) {
        let run = preemption.eviction.run;
        let stays = match observed.job(run.job) {
            Some(job) if is_running(job, run) => {
                follow_ledger(&mut preemption, &state.ledger);
                let stays = !may_run_on(observed, &state.ledger, &preemption);
                if !stays {
                    commands.extend(call_off(job, &preemption, observed.now, state));
                }
                stays
            }
            _ if preemption.signal_tried_at.is_none() => false,
            job => track_exit(observed, job, &mut preemption, state, &mut to_requeue),
        };
        state.enforcer.preemptions.extend(stays.then_some(preemption));
    }
    let listed = BTreeSet::from_iter(state.ledger.commitments.iter().flat_map(|it| &it.victims));
    for eviction in state.ledger.evictions.iter().filter(|eviction| listed.contains(&eviction.run)) {
        if state.enforcer.preemption(eviction.run).is_none() && observed.running(eviction.run).is_some() {
            state.enforcer.preemptions.push(Preemption::new(eviction));
        }
    }
    method::choose(observed, state);
    record_slurms_victims(&running(state), observed.now, state);
    commands
        .extend((!to_requeue.is_empty()).then_some(Command::Preempt(PreemptOp::RequeueFinished, to_requeue)));
    commands
}

/// A victim that has passed to another commitment is told so.
fn follow_ledger(preemption: &mut Preemption, ledger: &Ledger) {
    let ours = &mut preemption.eviction;
    let listed = ledger.eviction(ours.run).filter(|it| ours.for_job.is_some() && it.for_job != ours.for_job);
    if let Some(Eviction { for_job, asked_by, message, .. }) = listed.cloned() {
        (ours.for_job, ours.asked_by, ours.message, preemption.notified) =
            (for_job, asked_by, message, false);
    }
}

/// Whether a victim may run on after all. One that has certainly been signalled never may. One whose signal
/// is in doubt is watched for its grace time first, in case it exits.
fn may_run_on(observed: &Observed, ledger: &Ledger, preemption: &Preemption) -> bool {
    let eviction = &preemption.eviction;
    let is_wanted = is_manual(preemption) || preemptors(ledger, eviction.run).next().is_some();
    let is_watched = eviction.signalled_at.is_some_and(|tried| observed.now <= tried + eviction.grace);
    preemption.grace_from.is_none() && !is_wanted && !is_watched
}

/// Lets a job run on, and takes back what it was told.
fn call_off(job: &Job, preemption: &Preemption, now: Time, state: &mut StoredState) -> Vec<Command> {
    let eviction = &preemption.eviction;
    state.ledger.evictions.retain(|listed| listed.run != eviction.run);
    state.record(now, EventKind::Spared(victim(preemption)));
    if !preemption.notified {
        return Vec::new();
    }
    let mut commands = comment_on(job, |comment| without_message(comment, &eviction.message));
    commands.push(Command::Notify(job.leader().number, "The preemption is called off".to_owned()));
    commands
}

/// Handles a signalled victim that no longer runs. Returns whether its record must stay open.
fn track_exit(
    observed: &Observed,
    job: Option<&Job>,
    preemption: &mut Preemption,
    state: &mut StoredState,
    to_requeue: &mut Vec<RunId>,
) -> bool {
    let eviction = &preemption.eviction;
    let (run, tried) = (eviction.run, preemption.signal_tried_at.unwrap_or(observed.now));
    let is_requeued = job.is_some_and(|job| job.leader().restarts > run.restarts);
    // While it is completing, an exit and a cancellation look alike.
    if !is_requeued && job.is_some_and(|job| job.components.iter().any(|it| it.run.is_some())) {
        return true;
    }
    let due = preemption.due().unwrap_or(eviction.signalled_at.unwrap_or(tried) + eviction.grace);
    let exit = job.and_then(|job| exit_of(job, run));
    // Slurm records an exit during its own grace as a preemption.
    let is_unconfirmed = preemption.by_slurm && preemption.grace_from.is_none();
    if exit.is_some_and(|exit| is_unconfirmed || !(tried..=due + LATE_EXIT).contains(&exit)) {
        state.record(observed.now, EventKind::Spared(victim(preemption)));
        return false;
    }
    let should_requeue =
        job.is_some_and(|job| exit.is_some() && final_op(job, eviction) == PreemptOp::Requeue);
    if should_requeue
        && !eviction.preempted_by_slurm
        && !preemption.by_slurm
        && eviction.grace > 0
        && preemption.tries <= 2 * MAX_TRIES
    {
        preemption.tries += observed.one_try();
        to_requeue.push(run);
        return true;
    }
    for deferral in state.enforcer.deferrals.iter_mut().filter(|deferral| deferral.victims.contains(&run)) {
        deferral.needs_restore |= is_requeued;
    }
    let outcome = if is_requeued { VictimOutcome::Requeued } else { VictimOutcome::Ended };
    if is_unconfirmed {
        record_in_ledger(&mut state.ledger, eviction, tried);
        state.record(observed.now, EventKind::Signalled(victim(preemption)));
    }
    if is_requeued && job.is_some_and(|job| preemption.by_slurm || job.leader().expedited) {
        state.enforcer.requeued.push((run.job, 0));
    }
    // Slurm renews the submit time at a requeue.
    let requeued_at = job.map(|job| job.submit_time).filter(|&time| is_requeued && time >= tried);
    let ended =
        job.and_then(|job| job.leader().ran).filter(|&(start, _)| start == run.start).map(|(_, end)| end);
    let end = exit
        .or(ended)
        .or(preemption.ended_at)
        .or(requeued_at)
        .unwrap_or(observed.now.min(due + SLURMS_SWEEP));
    let ran_s = (end - run.start).max(0);
    state.record(observed.now, EventKind::Evicted { victim: victim(preemption), outcome, ran_s });
    false
}

/// Notes which victims among `jobs` Slurm has begun to preempt, asked by us or not. They get no signal from us,
/// and Slurm's grace time in full.
pub fn record_slurms_victims(jobs: &[&Job], now: Time, state: &mut StoredState) {
    let (jobs, mut events) = (BTreeMap::from_iter(jobs.iter().map(|&job| (job.id, job))), Vec::new());
    for preemption in &mut state.enforcer.preemptions {
        let run = preemption.eviction.run;
        let Some(job) = jobs.get(&run.job).filter(|job| is_running(job, run)) else { continue };
        let is_asked =
            preemption.by_slurm && preemption.grace_from.is_none() && preemption.signal_tried_at.is_some();
        let Some(since) = preempt_time(job) else {
            preemption.signal_tried_at.take_if(|_| is_asked);
            continue;
        };
        if is_asked || preemption.signal_tried_at.is_none() {
            (preemption.signal_tried_at, preemption.eviction.preempted_by_slurm) = (Some(since), true);
            preemption.tries = 0;
            record_in_ledger(&mut state.ledger, &preemption.eviction, since);
            events.push(if is_asked { EventKind::Signalled } else { EventKind::Adopted }(victim(preemption)));
        }
        // `PreemptTime` is rounded down.
        preemption.grace_from = preemption.grace_from.max(Some(since + 1));
    }
    events.into_iter().for_each(|kind| state.record(now, kind));
}

pub fn record_in_ledger(ledger: &mut Ledger, eviction: &Eviction, signalled_at: Time) {
    let signalled_at = Some(signalled_at);
    match ledger.evictions.iter_mut().find(|listed| listed.run == eviction.run) {
        Some(listed) => {
            listed.signalled_at = signalled_at;
            listed.preempted_by_slurm |= eviction.preempted_by_slurm;
        }
        None => ledger.evictions.push(Eviction { signalled_at, ..eviction.clone() }),
    }
}

/// As in Slurm, a job that cannot be requeued when its time comes is cancelled.
pub fn final_op(job: &Job, eviction: &Eviction) -> PreemptOp {
    let returns = eviction.action == PreemptAction::Requeue && job.leader().requeueable;
    if returns { PreemptOp::Requeue } else { PreemptOp::Cancel }
}

/// Rewrites the `AdminComment` of each component for which `rewrite` returns a new text.
pub fn comment_on(job: &Job, rewrite: impl Fn(&str) -> Option<String>) -> Vec<Command> {
    let update = |offset: usize| {
        let admin_comment = Some(rewrite(&job.components[offset].admin_comment)?);
        let update = JobUpdate { admin_comment, ..JobUpdate::default() };
        Some(Command::Update(JobRecordId::of(job, offset), update))
    };
    (0..job.components.len()).filter_map(update).collect()
}
