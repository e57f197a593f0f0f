//! Takes each victim from chosen to gone: told, signalled, given its grace, then requeued or cancelled.

use std::collections::{BTreeMap, BTreeSet};

use super::controller::{Address, Blow, Command, Fields};
use super::footprint::{Name, with_message, without_message};
use super::hold::Footing;
use super::step::{MAX_TRIES, View};
use crate::hostlist;
use crate::model::{
    Bar, Component, Eviction, Job, JobId, JobState, Ledger, PreemptAction, RunId, Seconds, Time,
};
use crate::planner::preempt_time;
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
    let is_wanted = is_wanted(ledger, ending);
    let is_watched = ending.signal_tried_at.is_some_and(|tried| view.now <= tried + ending.eviction.grace);
    ending.grace_from.is_none() && !is_wanted && !is_watched
}

fn is_wanted(ledger: &Ledger, ending: &Ending) -> bool {
    let by_operator = ending.eviction.for_job.is_none() && !cannot_be_signalled(ending);
    by_operator || claimants(ledger, ending.eviction.run).next().is_some()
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
    let due = ending.due().unwrap_or(tried + ending.eviction.grace);
    let exit = job.and_then(|job| exit_of(job, run));
    if exit.is_some_and(|exit| !(tried..=due + LATE_EXIT).contains(&exit)) {
        stored.record(view.now, Happening::Spared(victim(&ending.eviction)));
        return false;
    }
    let may_return =
        job.is_some_and(|job| exit.is_some() && last_blow(job, &ending.eviction) == Blow::Requeue);
    if may_return && !ending.eviction.adopted && ending.eviction.grace > 0 && ending.tries <= 2 * MAX_TRIES {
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
    let mut adopted = Vec::new();
    for ending in &mut stored.enforcer.endings {
        let job = view.job(ending.eviction.run.job).filter(|job| is_running(job, ending.eviction.run));
        let Some(since) = job.and_then(preempt_time) else { continue };
        if ending.signal_tried_at.is_none() {
            (ending.signal_tried_at, ending.eviction.adopted) = (Some(since), true);
            adopted.push(Happening::Adopted(victim(&ending.eviction)));
        }
        // `PreemptTime` is rounded down.
        ending.grace_from = ending.grace_from.max(Some(since + 1));
    }
    adopted.into_iter().for_each(|what| stored.record(view.now, what));
}

/// Signals the victims whose commitments stand, and ends those whose grace is over.
pub fn advance(
    view: &View,
    footings: &BTreeMap<JobId, Footing>,
    exposed: &BTreeSet<RunId>,
    stored: &mut Stored,
) -> Vec<Command> {
    let Stored { ledger, enforcer, .. } = stored;
    let unsignalled = enforcer.endings.iter().filter(|ending| ending.grace_from.is_none());
    let unready = unsignalled.map(|ending| ending.eviction.run).filter(|run| exposed.contains(run));
    // All victims of a commitment get the signal at once, or none does.
    let delayed = BTreeSet::from_iter(unready.flat_map(|run| claimants(ledger, run)));
    let (mut commands, mut blows) = (Vec::new(), BTreeMap::<Blow, Vec<RunId>>::new());
    for ending in &mut enforcer.endings {
        let run = ending.eviction.run;
        let Some(job) = view.job(run.job).filter(|job| is_running(job, run)) else { continue };
        let claims: Vec<_> = claimants(ledger, run).map(|job| (job, footings.get(&job).copied())).collect();
        if let Some(due) = ending.due() {
            if !ending.told {
                commands.extend(tell(job, ending));
            }
            let is_safe =
                |(_, footing): &(_, _)| matches!(footing, Some(Footing::Stands | Footing::InSlurmsHands));
            if view.now >= due && (claims.is_empty() || claims.iter().any(is_safe)) {
                blows.entry(last_blow(job, &ending.eviction)).or_default().push(run);
            }
            continue;
        }
        let by_operator = ending.eviction.for_job.is_none() && !cannot_be_signalled(ending);
        let mut standing = claims.iter().filter(|(_, footing)| *footing == Some(Footing::Stands)).peekable();
        let is_turn = by_operator || standing.peek().is_some();
        if is_turn && exposed.contains(&run) {
            ending.tries += view.one_try();
        } else if by_operator || standing.any(|(job, _)| !delayed.contains(job)) {
            ending.tries += view.one_try();
            commands.extend(tell(job, ending));
            // Slurm sends no signal of its own where there is no grace.
            let blow =
                if ending.eviction.grace > 0 { Blow::Signal } else { last_blow(job, &ending.eviction) };
            blows.entry(blow).or_default().push(run);
        }
    }
    commands.extend(blows.into_iter().map(|(blow, runs)| Command::End(blow, runs)));
    commands
}

/// As in Slurm, a job that cannot be requeued when its time comes is cancelled.
fn last_blow(job: &Job, eviction: &Eviction) -> Blow {
    let returns = eviction.action == PreemptAction::Requeue && job.leader().requeueable;
    if returns { Blow::Requeue } else { Blow::Cancel }
}

/// Comes before the signal, because a job that has exited takes neither a comment nor a notice.
fn tell(job: &Job, ending: &mut Ending) -> Vec<Command> {
    let message = &ending.eviction.message;
    let mut commands = comment_on(job, |comment| with_message(comment, message));
    if !std::mem::replace(&mut ending.told, true) || ending.signal_tried_at.is_none() {
        // A hetjob has one output, which is its leader's.
        commands.push(Command::Notify(job.leader().number, message.clone()));
    }
    commands
}

fn comment_on(job: &Job, rewrite: impl Fn(&str) -> Option<String>) -> Vec<Command> {
    let update = |offset: usize| {
        let admin_comment = Some(rewrite(&job.components[offset].admin_comment)?);
        Some(Command::Update(Address::of(job, offset), Fields { admin_comment, ..Fields::default() }))
    };
    (0..job.components.len()).filter_map(update).collect()
}

/// The runs that a blow is still right for, by a list of jobs that was read just now.
pub fn confirm(blow: Blow, runs: &[RunId], jobs: &[Job], stored: &Stored) -> Vec<RunId> {
    let jobs = BTreeMap::from_iter(jobs.iter().map(|job| (job.id, job)));
    let still_waits = |id: JobId| {
        let is_pinned =
            |it: &Component| it.reservation.as_deref().and_then(Name::parse).is_some_and(|pin| pin.job == id);
        let is_held = |it: &Component| matches!(it.bar, Some(Bar::Held(_)));
        let waits = |it: &Component| it.state == JobState::Pending && is_pinned(it) && !is_held(it);
        jobs.get(&id).is_some_and(|job| job.components.iter().all(waits))
    };
    let is_right = |run: RunId| {
        let (job, ending) = (jobs.get(&run.job)?, stored.enforcer.ending(run)?);
        Some(match (blow, ending.grace_from) {
            (Blow::Revive, _) => exit_of(job, run).is_some(),
            _ if !is_running(job, run) => false,
            (_, Some(from)) => preempt_time(job).is_none_or(|since| since < from),
            (_, None) if preempt_time(job).is_some() => false,
            (_, None) => ending.eviction.for_job.is_none() || claimants(&stored.ledger, run).any(still_waits),
        })
    };
    runs.iter().copied().filter(|&run| is_right(run) == Some(true)).collect()
}

fn unsignalled<'a>(endings: &'a mut [Ending], runs: &[RunId]) -> impl Iterator<Item = &'a mut Ending> {
    endings.iter_mut().filter(|ending| ending.grace_from.is_none() && runs.contains(&ending.eviction.run))
}

/// To be stored before a blow is dealt.
pub fn before_blow(runs: &[RunId], now: Time, stored: &mut Stored) {
    for ending in unsignalled(&mut stored.enforcer.endings, runs) {
        ending.signal_tried_at.get_or_insert(now);
        note_signal(&mut stored.ledger, &ending.eviction, now);
    }
}

/// To be stored once Slurm has accepted it.
pub fn after_blow(runs: &[RunId], now: Time, stored: &mut Stored) {
    let mut events = Vec::new();
    for ending in unsignalled(&mut stored.enforcer.endings, runs) {
        // `now` is rounded down, and no grace may be short by a part of a second.
        (ending.grace_from, ending.tries) = (Some(now + 1), 0);
        note_signal(&mut stored.ledger, &ending.eviction, now);
        events.push(Happening::Signalled(victim(&ending.eviction)));
    }
    events.into_iter().for_each(|what| stored.record(now, what));
}

fn note_signal(ledger: &mut Ledger, eviction: &Eviction, now: Time) {
    match ledger.evictions.iter_mut().find(|listed| listed.run == eviction.run) {
        Some(listed) => listed.signalled_at = Some(now),
        None => ledger.evictions.push(Eviction { signalled_at: Some(now), ..eviction.clone() }),
    }
}
