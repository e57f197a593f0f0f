//! Records, once for each job and cause, that a job is left to Slurm.

use crate::enforce::config::Config;
use crate::enforce::observed::Observed;
use crate::explain::reason;
use crate::model::{Entry, Job, Obstacle, Plan, PreemptionBlocker, State, Why, preempt_rules};
use crate::store::{EventKind, StoredState};

pub fn record(observed: &Observed, config: &Config, plan: &Plan, state: &mut StoredState) {
    state.enforcer.declined.retain(|(job, _)| observed.job(*job).is_some_and(Job::is_pending));
    for entry in &plan.entries {
        let job = &observed.cluster.jobs[entry.job];
        if !(job.is_hetjob() || config.covers(job)) || !preempt_rules::may_preempt_any(&observed.cluster, job)
        {
            continue;
        }
        let Some((class, cause)) = why_declined(observed, config, entry, state.ledger.paused) else {
            continue;
        };
        let known = (job.id, class.to_owned());
        if !state.enforcer.declined.contains(&known) {
            state.record(
                observed.now,
                EventKind::Declined { job: job.id.to_string(), class: known.1.clone(), cause },
            );
            state.enforcer.declined.push(known);
        }
    }
}

/// The class and the words of the cause. `None` for a job that is served, or could not start anyway.
fn why_declined(
    observed: &Observed,
    config: &Config,
    entry: &Entry,
    is_paused: bool,
) -> Option<(&'static str, String)> {
    let clock = |time| observed.zone.format(time);
    let blocked = |blocker| Some((class_of(blocker), reason::blocker(blocker, &clock)));
    let planned = |class| Some((class, reason::sentence(entry, &observed.cluster, &clock)));
    let job = &observed.cluster.jobs[entry.job];
    let is_eligible = job.begin_time() <= Some(observed.now) && !job.has_dependency();
    match &entry.why {
        _ if matches!(entry.state, State::Start | State::Preempting) || !is_eligible => None,
        Why::Blocked(_) | Why::PartlyRunning | Why::Waits { obstacle: Obstacle::OwnReservation(_), .. } => {
            None
        }
        _ if !config.covers(job) => blocked(&PreemptionBlocker::OutOfScope),
        Why::Waits { blocker: Some(blocker), .. } | Why::PreemptionBlocked(blocker) => blocked(blocker),
        _ if is_paused => blocked(&PreemptionBlocker::Paused),
        Why::OutOfBudget(_) | Why::Untested(_) => planned("not_reached"),
        _ => planned("no_fit"),
    }
}

fn class_of(blocker: &PreemptionBlocker) -> &'static str {
    match blocker {
        PreemptionBlocker::EndsSoonAnyway => "ends_soon",
        PreemptionBlocker::BackingOff(_) => "back_off",
        PreemptionBlocker::Paused => "paused",
        PreemptionBlocker::OutOfScope => "out_of_scope",
        PreemptionBlocker::StaleSnapshot => "stale_snapshot",
        PreemptionBlocker::GraceTooLong { .. } => "long_grace",
        PreemptionBlocker::Unsupported(_) => "unsupported",
        PreemptionBlocker::Cap { .. } => "cap",
        PreemptionBlocker::Shielded(..) => "exempt_victim",
        PreemptionBlocker::Refused(_) => "will_run",
    }
}
