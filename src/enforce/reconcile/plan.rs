//! Runs the planner's cycle for the enforcer, and stores its ledger.

use std::collections::{BTreeMap, BTreeSet};

use super::changes::{record_change, release};
use super::dependents::DependentIndex;
use super::method::{Methods, risk_of_signals};
use super::unenforceable::{record_cycle, three_cycles, why_unenforceable};
use super::{declines, start, will_run};
use crate::enforce::config::Config;
use crate::enforce::observed::Observed;
use crate::model::{Change, Entry, Job, JobId, Policy, ReleaseCause, State, Why, preempt_rules};
use crate::planner::{self, BudgetCheck};
use crate::store::{RunSettings, StoredState};

/// What the rest of a pass needs from the plan.
#[derive(Default)]
pub struct Planned {
    /// The committed jobs whose pins may open.
    pub clear: BTreeSet<JobId>,
    /// The jobs in scope that could start now without a commitment.
    pub fitting: BTreeSet<JobId>,
    /// The jobs that cannot be victims while a job in scope waits, for the log.
    pub notices: Vec<String>,
    pub method: Option<String>,
}

/// Plans the queue, and releases the commitments that cannot be enforced. A hetjob that fits but is not
/// started for three backfill cycles counts as starving, and then commits too.
pub fn plan(observed: &Observed, config: &Config, state: &mut StoredState, budget: BudgetCheck) -> Planned {
    let methods = Methods::of(observed);
    state.enforcer.method = Some(methods.summary());
    state.enforcer.settings =
        Some(RunSettings { policy: config.policy.clone(), user: observed.user.clone() });
    record_cycle(observed, state);
    let protected = protected_jobs(observed, &methods, state);
    let policy = policy_protecting(&protected, observed, config, state);
    let (now, backfill) = (observed.now, &observed.cluster.settings.backfill);
    let (plan, ledger) = planner::cycle(&observed.cluster, &policy, &state.ledger, now, budget);
    let earlier_evictions = std::mem::replace(&mut state.ledger, ledger).evictions;
    for change in &plan.changes {
        if let Change::Started(commitment) = change {
            start::record_delay(observed, commitment, state);
        }
        record_change(change, Some(observed), &earlier_evictions, now, state);
    }
    for commitment in state.ledger.commitments.clone() {
        if let Some(cause) = why_unenforceable(observed, state, &commitment) {
            release(commitment.job, ReleaseCause::NotEnforced(cause), backfill, now, state);
        }
    }
    declines::record(observed, config, &plan, state);

    let in_scope = plan.entries.iter().filter(|entry| config.covers(&observed.cluster.jobs[entry.job]));
    let starting = in_scope.clone().filter(|entry| entry.state == State::Start);
    let (mut clear, fitting): (BTreeSet<JobId>, _) =
        starting.map(|entry| entry.id).partition(|&job| state.ledger.commitment(job).is_some());
    clear.extend(
        state
            .ledger
            .commitments
            .iter()
            .filter(|it| start::waits_only_for_cleanup(observed, it))
            .map(|it| it.job),
    );
    let earlier = BTreeMap::from_iter(std::mem::take(&mut state.enforcer.fitting_since));
    let is_hetjob = |id: &&JobId| observed.job(**id).is_some_and(Job::is_hetjob);
    let since = |job: &JobId| (job.number, earlier.get(&job.number).copied().unwrap_or(now));
    state.enforcer.fitting_since = fitting.iter().filter(is_hetjob).map(since).collect();
    Planned { clear, fitting, method: state.enforcer.method.clone(), notices: notices(in_scope, protected) }
}

/// The policy of the next cycle: the settings, and all that makes the enforcer decline a job or spare one.
pub fn policy(observed: &Observed, config: &Config, state: &mut StoredState) -> Policy {
    policy_protecting(&protected_jobs(observed, &Methods::of(observed), state), observed, config, state)
}

fn policy_protecting(
    protected: &BTreeMap<JobId, String>,
    observed: &Observed,
    config: &Config,
    state: &mut StoredState,
) -> Policy {
    let refusals = will_run::current_refusals(observed, state);
    let (now, backfill) = (observed.now, &observed.cluster.settings.backfill);
    let longest_wait = three_cycles(backfill);
    let waited_out = state.enforcer.fitting_since.iter().filter(|(_, since)| now - since >= longest_wait);
    Policy {
        protected: protected.keys().copied().collect(),
        starving: waited_out.map(|&(number, _)| number.into()).collect(),
        refusals,
        stop_after_scope: true,
        start_delay: start::expected_delay(observed, state),
        ..config.policy.clone()
    }
}

/// The running jobs that the enforcer could not preempt as safely as Slurm would, each with the reason.
fn protected_jobs(observed: &Observed, methods: &Methods, state: &StoredState) -> BTreeMap<JobId, String> {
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
        let why_signals = methods.why_signals(job)?;
        let eviction = preempt_rules::eviction_of(&observed.cluster, job, observed.now)?;
        let risk = risk_of_signals(observed, &dependents, job, &eviction, false)?;
        Some(format!("{risk}; it would need hetplan's own signals, because {why_signals}"))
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
