//! Records, once for each job and cause, that a job is left to Slurm.

use std::collections::{BTreeMap, BTreeSet};

use crate::enforce::config::Config;
use crate::enforce::observed::Observed;
use crate::explain::reason;
use crate::model::{Entry, Job, Obstacle, Plan, PreemptionBlocker, State, Why, preempt_rules};
use crate::store::{DeclineClass, EventKind, StoredState};

pub fn record(observed: &Observed, config: &Config, plan: &Plan, state: &mut StoredState) {
    state.enforcer.declined.retain(|(job, _)| observed.job(*job).is_some_and(Job::is_pending));
    let clock = |time| observed.zone.format(time);
    let mut logged = BTreeSet::from_iter(state.enforcer.declined.iter().cloned());
    let entries = BTreeMap::from_iter(plan.entries.iter().map(|entry| (entry.job, entry)));
    for (at, job) in observed.cluster.jobs.iter_enumerated().filter(|(_, job)| job.is_pending()) {
        let is_eligible = job.begin_time() <= Some(observed.now) && !job.has_dependency();
        if !is_eligible || !preempt_rules::may_preempt_any(&observed.cluster, job) {
            continue;
        }
        // The cycle ends with the last job in scope, so one out of scope may have no entry.
        let cause = match config.covers(job) {
            true => entries.get(&at).and_then(|entry| why_declined(observed, entry, state.ledger.paused)),
            false => job.is_hetjob().then(|| {
                (
                    class_of(&PreemptionBlocker::OutOfScope),
                    reason::blocker(&PreemptionBlocker::OutOfScope, &clock),
                )
            }),
        };
        let Some((class, cause)) = cause else { continue };
        let known = (job.id, class.to_string());
        // Most ordinary jobs of a full cluster wait, and that is no news.
        let is_news = job.is_hetjob()
            || !matches!(class, DeclineClass::NoFit | DeclineClass::NotReached | DeclineClass::EndsSoon);
        if is_news && logged.insert(known.clone()) {
            state.record(
                observed.now,
                EventKind::Declined {
                    job: job.id.to_string(),
                    class: known.1.clone(),
                    cause,
                    ordinary: !job.is_hetjob(),
                    user: Some(job.user.clone()),
                },
            );
            state.enforcer.declined.push(known);
        }
    }
}

/// The class and the words of the cause. `None` for a job that is served, or could not start anyway.
fn why_declined(observed: &Observed, entry: &Entry, is_paused: bool) -> Option<(DeclineClass, String)> {
    let clock = |time| observed.zone.format(time);
    let blocked = |blocker| Some((class_of(blocker), reason::blocker(blocker, &clock)));
    let planned = |class| Some((class, reason::sentence(entry, &observed.cluster, &clock)));
    match &entry.why {
        _ if matches!(entry.state, State::Start | State::Preempting) => None,
        Why::Blocked(_) | Why::PartlyRunning | Why::Waits { obstacle: Obstacle::OwnReservation(_), .. } => {
            None
        }
        Why::Waits { blocker: Some(blocker), .. } | Why::PreemptionBlocked(blocker) => blocked(blocker),
        _ if is_paused => blocked(&PreemptionBlocker::Paused),
        Why::OutOfBudget(_) | Why::Untested(_) => planned(DeclineClass::NotReached),
        _ => planned(DeclineClass::NoFit),
    }
}

fn class_of(blocker: &PreemptionBlocker) -> DeclineClass {
    match blocker {
        PreemptionBlocker::EndsSoonAnyway => DeclineClass::EndsSoon,
        PreemptionBlocker::BackingOff(_) => DeclineClass::BackOff,
        PreemptionBlocker::Paused => DeclineClass::Paused,
        PreemptionBlocker::OutOfScope => DeclineClass::OutOfScope,
        PreemptionBlocker::StaleSnapshot => DeclineClass::StaleSnapshot,
        PreemptionBlocker::GraceTooLong { .. } => DeclineClass::LongGrace,
        PreemptionBlocker::Unsupported(_) => DeclineClass::Unsupported,
        PreemptionBlocker::Cap { .. } => DeclineClass::Cap,
        PreemptionBlocker::Shielded(..) => DeclineClass::ExemptVictim,
        PreemptionBlocker::NearLimit(_) => DeclineClass::NearLimit,
        PreemptionBlocker::Refused(_) => DeclineClass::WillRun,
    }
}
