//! Decides when a victim is signalled, requeued or cancelled, and records each of these in the state.

use std::collections::{BTreeMap, BTreeSet};

use super::preemptions::{comment_on, exit_of, final_op, is_manual, preemptors, victim};
use super::reservations::Phase;
use crate::enforce::command::{Command, PreemptOp};
use crate::enforce::footprint::{ReservationName, with_message};
use crate::enforce::observed::{Observed, is_running};
use crate::model::preempt_rules::preempt_time;
use crate::model::{Component, Eviction, Job, JobId, JobState, Ledger, PendingReason, RunId, Time};
use crate::store::{EventKind, Preemption, StoredState};

/// Signals the victims whose commitments are ready, and ends those whose grace is over. The victims in
/// `awaiting_deferral` must wait, because one of their dependents is not deferred yet.
pub fn advance_victims(
    observed: &Observed,
    phases: &BTreeMap<JobId, Phase>,
    awaiting_deferral: &BTreeSet<RunId>,
    state: &mut StoredState,
) -> Vec<Command> {
    let StoredState { ledger, enforcer, .. } = state;
    let runs = enforcer.preemptions.iter().filter(|it| it.grace_from.is_none()).map(|it| it.eviction.run);
    let unready = runs.filter(|run| awaiting_deferral.contains(run));
    // All victims of a commitment get the signal at once, or none does.
    let delayed = BTreeSet::from_iter(unready.flat_map(|run| preemptors(ledger, run)));
    let may_signal_for = |job: JobId| phases.get(&job) == Some(&Phase::Ready);
    let may_end_for = |job: JobId| phases.get(&job).is_some_and(|&phase| phase != Phase::Creating);
    let (mut notifications, mut ops) = (Vec::new(), BTreeMap::<PreemptOp, Vec<RunId>>::new());
    for preemption in &mut enforcer.preemptions {
        let (run, waiting_jobs) = (preemption.eviction.run, || preemptors(ledger, preemption.eviction.run));
        let Some(job) = observed.job(run.job).filter(|job| is_running(job, run)) else { continue };
        let op = match preemption.due() {
            Some(due) => {
                let is_over = observed.now >= due
                    && (waiting_jobs().next().is_none() || waiting_jobs().any(may_end_for));
                is_over.then(|| final_op(job, &preemption.eviction))
            }
            None if is_manual(preemption) || waiting_jobs().any(may_signal_for) => {
                let is_delayed = !is_manual(preemption)
                    && waiting_jobs().all(|job| !may_signal_for(job) || delayed.contains(&job));
                let is_unprotected = awaiting_deferral.contains(&run);
                preemption.tries += if is_unprotected || !is_delayed { observed.one_try() } else { 0 };
                (!is_unprotected && !is_delayed).then(|| start_op(job, &preemption.eviction))
            }
            None => None,
        };
        // A victim that Slurm itself preempted needs no signal, but is still told why.
        let needs_notice = if preemption.grace_from.is_some() { !preemption.notified } else { op.is_some() };
        if needs_notice {
            notifications.extend(notify(job, preemption));
        }
        if let Some(op) = op {
            ops.entry(op).or_default().push(run);
        }
    }
    let notifications = (!notifications.is_empty()).then_some(Command::Together(notifications));
    notifications.into_iter().chain(ops.into_iter().map(|(op, runs)| Command::Preempt(op, runs))).collect()
}

/// The first operation on a victim. Like Slurm, it skips the signal where there is no grace.
fn start_op(job: &Job, eviction: &Eviction) -> PreemptOp {
    if eviction.grace > 0 { PreemptOp::Signal } else { final_op(job, eviction) }
}

/// Tells a victim why it is preempted. This comes before the signal, because a job that has exited accepts
/// neither a comment nor a message.
fn notify(job: &Job, preemption: &mut Preemption) -> Vec<Command> {
    let message = &preemption.eviction.message;
    let mut commands = comment_on(job, |comment| with_message(comment, message));
    if !std::mem::replace(&mut preemption.notified, true) || preemption.signal_tried_at.is_none() {
        // A hetjob has one output, which is its leader's.
        commands.push(Command::Notify(job.leader().number, message.clone()));
    }
    commands
}

/// The runs to which `op` still applies, according to a job list that was read just now.
pub fn confirm(op: PreemptOp, runs: &[RunId], jobs: &[Job], state: &StoredState) -> Vec<RunId> {
    let jobs = BTreeMap::from_iter(jobs.iter().map(|job| (job.id, job)));
    let still_waits = |id: JobId| {
        let is_pinned = |it: &Component| {
            it.reservation.as_deref().and_then(ReservationName::parse).is_some_and(|pin| pin.job == id)
        };
        let is_held = |it: &Component| matches!(it.blocked_reason, Some(PendingReason::Held(_)));
        let waits = |it: &Component| it.state == JobState::Pending && is_pinned(it) && !is_held(it);
        jobs.get(&id).is_some_and(|job| job.components.iter().all(waits))
    };
    let still_applies = |run: RunId| {
        let (job, preemption) = (jobs.get(&run.job)?, state.enforcer.preemption(run)?);
        Some(match (op, preemption.grace_from) {
            (PreemptOp::RequeueFinished, _) => exit_of(job, run).is_some(),
            _ if !is_running(job, run) => false,
            (_, Some(from)) => preempt_time(job).is_none_or(|since| since < from),
            (_, None) if preempt_time(job).is_some() => false,
            (_, None) => {
                preemption.eviction.for_job.is_none() || preemptors(&state.ledger, run).any(still_waits)
            }
        })
    };
    runs.iter().copied().filter(|&run| still_applies(run) == Some(true)).collect()
}

fn unsignalled<'a>(all: &'a mut [Preemption], runs: &[RunId]) -> impl Iterator<Item = &'a mut Preemption> {
    all.iter_mut().filter(|it| it.grace_from.is_none() && runs.contains(&it.eviction.run))
}

/// Records that the runs may have been signalled. It is stored first, so that a crash cannot hide it.
pub fn record_attempt(runs: &[RunId], now: Time, state: &mut StoredState) {
    for preemption in unsignalled(&mut state.enforcer.preemptions, runs) {
        preemption.signal_tried_at.get_or_insert(now);
        preemption.eviction.signalled_at = Some(now);
        record_in_ledger(&mut state.ledger, &preemption.eviction, now);
    }
}

/// Records that Slurm has accepted the signal, which starts the grace time.
pub fn record_signal(runs: &[RunId], now: Time, state: &mut StoredState) {
    let mut events = Vec::new();
    for preemption in unsignalled(&mut state.enforcer.preemptions, runs) {
        // `now` is rounded down, and no grace may be short by a part of a second.
        (preemption.grace_from, preemption.tries) = (Some(now + 1), 0);
        record_in_ledger(&mut state.ledger, &preemption.eviction, now);
        events.push(EventKind::Signalled(victim(&preemption.eviction)));
    }
    events.into_iter().for_each(|kind| state.record(now, kind));
}

fn record_in_ledger(ledger: &mut Ledger, eviction: &Eviction, now: Time) {
    match ledger.evictions.iter_mut().find(|listed| listed.run == eviction.run) {
        Some(listed) => listed.signalled_at = Some(now),
        None => ledger.evictions.push(Eviction { signalled_at: Some(now), ..eviction.clone() }),
    }
}
