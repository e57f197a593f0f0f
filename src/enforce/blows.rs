//! When a victim may be signalled, requeued or cancelled, and what is stored around that.

use std::collections::{BTreeMap, BTreeSet};

use super::controller::{Blow, Command};
use super::endings::{claimants, comment_on, exit_of, is_operators, is_running, last_blow, victim};
use super::footprint::{Name, with_message};
use super::hold::Footing;
use super::step::View;
use crate::model::preempt_rules::preempt_time;
use crate::model::{Component, Eviction, Job, JobId, JobState, Ledger, PendingReason, RunId, Time};
use crate::store::{Ending, Happening, Stored};

/// Signals the victims whose commitments stand, and ends those whose grace is over. `exposed` are
/// those with a dependent that is not yet held back.
pub fn order(
    view: &View,
    footings: &BTreeMap<JobId, Footing>,
    exposed: &BTreeSet<RunId>,
    stored: &mut Stored,
) -> Vec<Command> {
    let Stored { ledger, enforcer, .. } = stored;
    let unready =
        enforcer.endings.iter().filter(|it| it.grace_from.is_none() && exposed.contains(&it.eviction.run));
    // All victims of a commitment get the signal at once, or none does.
    let delayed = BTreeSet::from_iter(unready.flat_map(|ending| claimants(ledger, ending.eviction.run)));
    let stands = |job: JobId| footings.get(&job) == Some(&Footing::Stands);
    let is_safe = |job: JobId| stands(job) || footings.get(&job) == Some(&Footing::InSlurmsHands);
    let (mut telling, mut blows) = (Vec::new(), BTreeMap::<Blow, Vec<RunId>>::new());
    for ending in &mut enforcer.endings {
        let (run, claims) = (ending.eviction.run, || claimants(ledger, ending.eviction.run));
        let Some(job) = view.job(run.job).filter(|job| is_running(job, run)) else { continue };
        let blow = match ending.due() {
            Some(due) => {
                let is_over = view.now >= due && (claims().next().is_none() || claims().any(is_safe));
                is_over.then(|| last_blow(job, &ending.eviction))
            }
            None if is_operators(ending) || claims().any(stands) => {
                let is_delayed =
                    !is_operators(ending) && claims().all(|job| !stands(job) || delayed.contains(&job));
                let is_exposed = exposed.contains(&run);
                ending.tries += if is_exposed || !is_delayed { view.one_try() } else { 0 };
                (!is_exposed && !is_delayed).then(|| first_blow(job, &ending.eviction))
            }
            None => None,
        };
        // An adopted victim has had its signal, and is told all the same.
        let is_news = if ending.grace_from.is_some() { !ending.told } else { blow.is_some() };
        if is_news {
            telling.extend(tell(job, ending));
        }
        if let Some(blow) = blow {
            blows.entry(blow).or_default().push(run);
        }
    }
    let telling = (!telling.is_empty()).then_some(Command::Together(telling));
    telling.into_iter().chain(blows.into_iter().map(|(blow, runs)| Command::End(blow, runs))).collect()
}

/// Slurm sends no signal of its own where there is no grace.
fn first_blow(job: &Job, eviction: &Eviction) -> Blow {
    if eviction.grace > 0 { Blow::Signal } else { last_blow(job, eviction) }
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

/// The runs that a blow is still right for, by a list of jobs that was read just now.
pub fn confirm(blow: Blow, runs: &[RunId], jobs: &[Job], stored: &Stored) -> Vec<RunId> {
    let jobs = BTreeMap::from_iter(jobs.iter().map(|job| (job.id, job)));
    let still_waits = |id: JobId| {
        let is_pinned =
            |it: &Component| it.reservation.as_deref().and_then(Name::parse).is_some_and(|pin| pin.job == id);
        let is_held = |it: &Component| matches!(it.blocked_reason, Some(PendingReason::Held(_)));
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
        ending.eviction.signalled_at = Some(now);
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
