//! Decides when a victim is signalled, requeued or cancelled, and records each of these in the state.

use std::collections::{BTreeMap, BTreeSet};

use super::method::has_open_node;
use super::preemptions::{
    cannot_be_signalled, comment_on, exit_of, final_op, is_manual, preemptors, record_in_ledger, victim,
};
use super::reservations::Phase;
use crate::enforce::command::{Action, Command, PreemptOp};
use crate::enforce::footprint::{ReservationName, with_message};
use crate::enforce::observed::{Observed, is_running};
use crate::model::preempt_rules::preempt_time;
use crate::model::{Component, Eviction, Job, JobId, JobState, PendingReason, RunId, Seconds, Time};
use crate::store::{EventKind, Preemption, StoredState};

/// How often Slurm is asked to end a victim before we do, and how long that may wait for a completing node.
const CALLS_TO_END: u32 = 2;
pub const WAIT_TO_END: Seconds = 3;
/// Each different comment costs a program. Those beyond this number are written after the signal.
const COMMENTS_BEFORE: usize = 16;

/// The victims for each operation of ours, and under `None` those for Slurm.
type Operations = BTreeMap<Option<PreemptOp>, Vec<RunId>>;

fn actions(operations: Operations) -> impl Iterator<Item = Action> {
    operations.into_iter().rev().map(|(op, runs)| match op {
        Some(op) => Action::Run(Command::Preempt(op, runs)),
        None => Action::PreemptBySlurm(runs),
    })
}

/// Ends the victims whose grace is over by `now`, unless their nodes are needed and not yet reserved.
pub fn end_victims(
    observed: &Observed,
    now: Time,
    is_set_up: impl Fn(JobId) -> bool,
    state: &mut StoredState,
) -> Vec<Action> {
    let mut operations = Operations::new();
    for preemption in &mut state.enforcer.preemptions {
        let (run, waiting) = (preemption.eviction.run, || preemptors(&state.ledger, preemption.eviction.run));
        let Some((job, due)) = observed.running(run).zip(preemption.due()) else { continue };
        if now < due || !(waiting().next().is_none() || waiting().any(&is_set_up)) {
            continue;
        }
        let op = match preemption.by_slurm && preemption.tries < CALLS_TO_END {
            true if has_open_node(observed, job) => None,
            true if now < due + WAIT_TO_END => continue,
            _ => Some(final_op(job, &preemption.eviction)),
        };
        preemption.tries += u32::from(op.is_none());
        operations.entry(op).or_default().push(run);
    }
    actions(operations).collect()
}

/// Tells and signals the victims whose commitments are ready. The victims in `awaiting_deferral` must wait,
/// because one of their dependents is not deferred yet.
pub fn start_victims(
    observed: &Observed,
    phases: &BTreeMap<JobId, Phase>,
    awaiting_deferral: &BTreeSet<RunId>,
    state: &mut StoredState,
) -> Vec<Action> {
    let StoredState { ledger, enforcer, .. } = state;
    let unsignalled = enforcer.preemptions.iter().filter(|it| it.grace_from.is_none());
    let unready =
        unsignalled.filter(|it| awaiting_deferral.contains(&it.eviction.run) || cannot_be_signalled(it));
    // All victims of a commitment get the signal at once, or none does.
    let delayed = BTreeSet::from_iter(unready.flat_map(|it| preemptors(ledger, it.eviction.run)));
    let may_signal_for = |job: JobId| phases.get(&job) == Some(&Phase::Ready);
    let (mut notices, mut operations) = (Notices::default(), Operations::new());
    for preemption in &mut enforcer.preemptions {
        let (run, waiting_jobs) = (preemption.eviction.run, || preemptors(ledger, preemption.eviction.run));
        let Some(job) = observed.running(run) else { continue };
        if preemption.grace_from.is_some() {
            // A victim that Slurm preempted by itself needs no signal, but is still told why.
            if !preemption.notified {
                notices.add(job, preemption);
            }
        } else if (is_manual(preemption) || waiting_jobs().any(may_signal_for))
            && (!preemption.by_slurm || has_open_node(observed, job))
        {
            let is_delayed = !is_manual(preemption)
                && waiting_jobs().all(|job| !may_signal_for(job) || delayed.contains(&job));
            let is_unprotected = awaiting_deferral.contains(&run);
            preemption.tries += if is_unprotected || !is_delayed { observed.one_try() } else { 0 };
            if !is_unprotected && !is_delayed {
                notices.add(job, preemption);
                let op = (!preemption.by_slurm).then(|| start_op(job, &preemption.eviction));
                operations.entry(op).or_default().push(run);
            }
        }
    }
    notices.around(actions(operations))
}

/// The first operation on a victim. Like Slurm, it skips the signal where there is no grace.
fn start_op(job: &Job, eviction: &Eviction) -> PreemptOp {
    if eviction.grace > 0 { PreemptOp::Signal } else { final_op(job, eviction) }
}

/// What tells victims why they are preempted.
#[derive(Default)]
struct Notices {
    comments: Vec<Command>,
    messages: Vec<(u32, String)>,
}

impl Notices {
    fn add(&mut self, job: &Job, preemption: &mut Preemption) {
        let message = &preemption.eviction.message;
        self.comments.extend(comment_on(job, |comment| with_message(comment, message)));
        let is_in_doubt = preemption.signal_tried_at.is_none() && !preemption.by_slurm;
        if !std::mem::replace(&mut preemption.notified, true) || is_in_doubt {
            // A hetjob has one output, which is its leader's.
            self.messages.push((job.leader().number, message.clone()));
        }
    }

    /// Notices come before the signals as far as they are quick, because a job that has exited accepts none.
    fn around(self, signals: impl Iterator<Item = Action>) -> Vec<Action> {
        let mut texts = BTreeSet::new();
        let (before, after): (Vec<_>, Vec<_>) = self.comments.into_iter().partition(|command| {
            let Command::Update(_, fields) = command else { return true };
            texts.contains(&fields.admin_comment)
                || (texts.len() < COMMENTS_BEFORE && texts.insert(fields.admin_comment.clone()))
        });
        let together = |commands: Vec<Command>| {
            (!commands.is_empty()).then_some(Action::Run(Command::Together(commands)))
        };
        let messages = (!self.messages.is_empty()).then_some(Action::Run(Command::NotifyAll(self.messages)));
        together(before).into_iter().chain(messages).chain(signals).chain(together(after)).collect()
    }
}

/// The jobs that `confirm` looks at.
pub fn concerned(runs: &[RunId], state: &StoredState) -> BTreeSet<JobId> {
    runs.iter().flat_map(|&run| preemptors(&state.ledger, run).chain([run.job])).collect()
}

/// The runs to which `op` still applies, according to a job list that was read just now.
pub fn confirm(op: PreemptOp, runs: &[RunId], jobs: &[Job], state: &StoredState) -> Vec<RunId> {
    let jobs = BTreeMap::from_iter(jobs.iter().map(|job| (job.id, job)));
    let is_pinned = |it: &Component, id: JobId| {
        it.reservation.as_deref().and_then(ReservationName::parse).is_some_and(|pin| pin.job == id)
    };
    // A controller that has crashed may have forgotten the reservations.
    let lost_its_pins = |id: JobId| {
        jobs.get(&id).is_some_and(|job| {
            job.all_are(JobState::Pending) && !job.components.iter().any(|it| is_pinned(it, id))
        })
    };
    let still_waits = |id: JobId| {
        let is_held = |it: &Component| matches!(it.blocked_reason, Some(PendingReason::Held(_)));
        let waits = |it: &Component| it.state == JobState::Pending && is_pinned(it, id) && !is_held(it);
        jobs.get(&id).is_some_and(|job| job.components.iter().all(waits))
    };
    let still_applies = |run: RunId| {
        let (job, preemption) = (jobs.get(&run.job)?, state.enforcer.preemption(run)?);
        Some(match (op, preemption.grace_from) {
            (PreemptOp::RequeueFinished, _) => exit_of(job, run).is_some(),
            _ if !is_running(job, run) => false,
            (_, Some(from)) => {
                let mut waiting = preemptors(&state.ledger, run).peekable();
                preempt_time(job).is_none_or(|since| since < from)
                    && (waiting.peek().is_none() || !waiting.all(lost_its_pins))
            }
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
pub fn record_attempt(op: PreemptOp, runs: &[RunId], now: Time, state: &mut StoredState) {
    if op == PreemptOp::RequeueFinished {
        return;
    }
    let all = state.enforcer.preemptions.iter_mut();
    all.filter(|it| op != PreemptOp::Signal && runs.contains(&it.eviction.run))
        .for_each(|it| it.ended_at = Some(now));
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
        events.push(EventKind::Signalled(victim(preemption)));
    }
    events.into_iter().for_each(|kind| state.record(now, kind));
}

/// Records that Slurm may have been asked to preempt the runs. Returns whether an earlier try has failed.
pub fn record_call(runs: &[RunId], now: Time, state: &mut StoredState) -> bool {
    let mut is_retry = false;
    for preemption in state.enforcer.preemptions.iter_mut().filter(|it| runs.contains(&it.eviction.run)) {
        preemption.signal_tried_at.get_or_insert(now);
        if preemption.grace_from.is_some() || preemption.eviction.grace == 0 {
            preemption.ended_at = Some(now);
        }
        is_retry |= preemption.tries > 1;
    }
    is_retry
}

/// Dates the end of the runs by the request itself, which a slow controller gets long after `record_call`.
pub fn record_call_made(runs: &[RunId], now: Time, state: &mut StoredState) {
    let called = state.enforcer.preemptions.iter_mut().filter(|it| runs.contains(&it.eviction.run));
    called.filter_map(|it| it.ended_at.as_mut()).for_each(|ended_at| *ended_at = now);
}
