//! Runs the planner's cycle for the enforcer, and stores its ledger.

use std::collections::{BTreeMap, BTreeSet};

use super::changes::{record_change, release};
use super::dependents::{self, DependentIndex};
use super::unenforceable::{three_cycles, why_unenforceable};
use super::{declines, will_run};
use crate::enforce::config::Config;
use crate::enforce::observed::Observed;
use crate::model::{Entry, Job, JobId, Policy, ReleaseCause, State, Why, preempt_rules};
use crate::planner::{self, BudgetCheck};
use crate::store::StoredState;

/// What the rest of a pass needs from the plan.
#[derive(Default)]
pub struct Planned {
    /// The committed jobs whose nodes are clear.
    pub clear: BTreeSet<JobId>,
    /// The jobs that cannot be victims while a job in scope waits, for the log.
    pub notices: Vec<String>,
}

/// Plans the queue, and releases the commitments that cannot be enforced. A hetjob that fits but is not
/// started for three backfill cycles counts as starving, and then commits too.
pub fn plan(observed: &Observed, config: &Config, state: &mut StoredState, budget: BudgetCheck) -> Planned {
    let protected = protected_jobs(observed, state);
    let refusals = will_run::current_refusals(observed, state);
    let (now, backfill) = (observed.now, &observed.cluster.settings.backfill);
    let longest_wait = three_cycles(backfill);
    let waited_out = state.enforcer.fitting_since.iter().filter(|(_, since)| now - since >= longest_wait);
    let policy = Policy {
        protected: protected.keys().copied().collect(),
        starving: waited_out.map(|&(number, _)| number.into()).collect(),
        refusals,
        stop_after_scope: true,
        ..config.policy.clone()
    };
    let (plan, ledger) = planner::cycle(&observed.cluster, &policy, &state.ledger, now, budget);
    state.ledger = ledger;
    for change in &plan.changes {
        record_change(change, now, state);
    }
    for commitment in state.ledger.commitments.clone() {
        if let Some(cause) = why_unenforceable(observed, state, &commitment) {
            release(commitment.job, ReleaseCause::NotEnforced(cause), backfill, now, state);
        }
    }
    declines::record(observed, config, &plan, state);

    let in_scope = plan.entries.iter().filter(|entry| config.covers(&observed.cluster.jobs[entry.job]));
    let starting = in_scope.clone().filter(|entry| entry.state == State::Start);
    let (clear, fitting): (BTreeSet<JobId>, _) =
        starting.map(|entry| entry.id).partition(|&job| state.ledger.commitment(job).is_some());
    let earlier = BTreeMap::from_iter(std::mem::take(&mut state.enforcer.fitting_since));
    let since = |job: &JobId| (job.number, earlier.get(&job.number).copied().unwrap_or(now));
    state.enforcer.fitting_since = fitting.iter().map(since).collect();
    Planned { clear, notices: notices(in_scope, protected) }
}

/// The running jobs that the enforcer could not preempt as safely as Slurm would, each with the reason.
fn protected_jobs(observed: &Observed, state: &StoredState) -> BTreeMap<JobId, String> {
    let dependents = DependentIndex::of(&observed.cluster);
    let user_signals = observed.cluster.settings.preemption.send_user_signal;
    let risk = |job: &Job| {
        let is_signalled =
            state.enforcer.preemption(job.run_id()?).is_some_and(|it| it.signal_tried_at.is_some())
                || preempt_rules::preempt_time(job).is_some();
        let waiting = dependents.on(job);
        if is_signalled || (waiting.is_empty() && !user_signals) {
            return None;
        }
        let eviction = preempt_rules::eviction_of(&observed.cluster, job, observed.now)?;
        match user_signals && eviction.grace > 0 {
            true => Some("under send_user_signal, Slurm does not show which signal it expects".to_owned()),
            false => dependents::at_risk(&eviction, &waiting),
        }
    };
    observed.cluster.jobs.iter().filter_map(|job| Some((job.id, risk(job)?))).collect()
}

fn notices<'a>(
    mut entries: impl Iterator<Item = &'a Entry>,
    protected: BTreeMap<JobId, String>,
) -> Vec<String> {
    let one_waits = entries.any(|entry| matches!(entry.why, Why::Waits { .. } | Why::BeyondWindow));
    let mut notices = Vec::new();
    let mut by_reason = BTreeMap::<String, Vec<JobId>>::new();
    for (job, why) in protected.into_iter().filter(|_| one_waits) {
        by_reason.entry(why).or_default().push(job);
    }
    for (why, jobs) in by_reason {
        let others = if jobs.len() > 1 { " and others" } else { "" };
        notices.push(format!("job {}{others} cannot be preempted: {why}", jobs[0]));
    }
    notices
}
