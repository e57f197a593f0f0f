//! Asks the planner, and gives up the commitments that cannot be seen through.

use std::collections::{BTreeMap, BTreeSet};

use super::step::{MAX_TRIES, View};
use super::{Config, dependents, endings};
use crate::explain::reason;
use crate::hostlist;
use crate::model::preempt_rules;
use crate::model::{
    BackfillParams, Change, Commitment, Job, JobId, JobState, Plan, Policy, ReleaseCause, RunId, Scope,
    Seconds, State, Time, Why,
};
use crate::planner::{self, Budget};
use crate::store::{Decision, Happening, Stored, snapshot_name};

#[derive(Default)]
pub struct Verdict {
    /// The committed jobs whose nodes are clear.
    pub clear: BTreeSet<JobId>,
    pub notices: Vec<String>,
}

/// The time in which Slurm surely runs three whole backfill cycles.
pub fn three_cycles(backfill: &BackfillParams) -> Seconds {
    (3 * (backfill.interval + backfill.max_time)).max(30)
}

pub fn decide(view: &View, config: &Config, stored: &mut Stored, budget: Budget) -> Verdict {
    let protected = protected(view, stored);
    let patience = three_cycles(&view.cluster.settings.backfill);
    let waited_out = stored.enforcer.fitting_since.iter().filter(|(_, since)| view.now - since >= patience);
    let policy = Policy {
        protected: protected.keys().copied().collect(),
        starving: waited_out.map(|&(number, _)| number.into()).collect(),
        ..config.policy.clone()
    };
    let (plan, ledger) = planner::cycle(&view.cluster, &policy, &stored.ledger, view.now, budget);
    stored.ledger = ledger;
    for change in &plan.changes {
        record(change, view.now, stored);
    }
    for commitment in stored.ledger.commitments.clone() {
        if let Some(cause) = hopeless(view, stored, &commitment) {
            release(
                commitment.job,
                ReleaseCause::NotEnforced(cause),
                &view.cluster.settings.backfill,
                view.now,
                stored,
            );
        }
    }

    let in_scope = |position: usize| covers(&policy.scope, &view.cluster.jobs[position]);
    let starting =
        plan.entries.iter().filter(|entry| entry.state == State::Start && in_scope(entry.job.index()));
    let (clear, fitting): (BTreeSet<JobId>, _) =
        starting.map(|entry| entry.id).partition(|&job| stored.ledger.commitment(job).is_some());
    let earlier = BTreeMap::from_iter(std::mem::take(&mut stored.enforcer.fitting_since));
    let since = |job: &JobId| (job.number, earlier.get(&job.number).copied().unwrap_or(view.now));
    stored.enforcer.fitting_since = fitting.iter().map(since).collect();
    Verdict { clear, notices: notices(view, &plan, &policy.scope, &protected) }
}

pub fn covers(scope: &Scope, job: &Job) -> bool {
    job.is_hetjob() && scope.includes(job, job.components.iter().flat_map(|component| &component.partitions))
}

/// The running jobs that we could not evict as Slurm would, and why.
pub fn protected(view: &View, stored: &Stored) -> BTreeMap<JobId, String> {
    let dependents = dependents::Index::of(&view.cluster);
    let user_signals = view.cluster.settings.preemption.send_user_signal;
    let doubt = |job: &Job| {
        let past_saving =
            stored.enforcer.ending(job.run_id()?).is_some_and(|it| it.signal_tried_at.is_some())
                || preempt_rules::preempt_time(job).is_some();
        let waiting = dependents.on(job);
        if past_saving || (waiting.is_empty() && !user_signals) {
            return None;
        }
        let eviction = preempt_rules::eviction_of(&view.cluster, job, view.now)?;
        match user_signals && eviction.grace > 0 {
            true => Some("under send_user_signal, Slurm does not show which signal it expects".to_owned()),
            false => dependents::at_risk(&eviction, &waiting),
        }
    };
    view.cluster.jobs.iter().filter_map(|job| Some((job.id, doubt(job)?))).collect()
}

/// Why a commitment that the planner keeps must go all the same.
fn hopeless(view: &View, stored: &Stored, commitment: &Commitment) -> Option<String> {
    if let Some(hold) = stored.enforcer.hold(commitment.job).filter(|hold| hold.tries > MAX_TRIES) {
        let why = hold.refusal.as_deref().unwrap_or("Slurm does not keep what it accepts");
        return Some(format!("its fence and pins could not be set up: {why}"));
    }
    let is_out_of_reach =
        |&&run: &&RunId| stored.enforcer.ending(run).is_some_and(endings::cannot_be_signalled);
    match commitment.victims.iter().find(is_out_of_reach) {
        Some(run) => Some(format!("job {} could not be signalled, or its dependents not held back", run.job)),
        None => ignored_by_slurm(view, commitment),
    }
}

fn ignored_by_slurm(view: &View, commitment: &Commitment) -> Option<String> {
    let job = view.job(commitment.job)?;
    let pins = view.footprint.reservations.iter().filter(|(name, _)| name.job == commitment.job);
    let begun = pins.map(|(_, pin)| pin.start).filter(|&start| start <= view.now);
    let eligible = job.components.iter().filter_map(|component| component.eligible_time);
    let since = begun.chain(eligible).fold(commitment.clear_since?.max(view.steady_since?), Time::max);
    let waiting = job.components.iter().filter(|component| component.state == JobState::Pending);
    let reasons = BTreeSet::from_iter(waiting.map(|component| component.reason.as_str()));
    (view.now - since > three_cycles(&view.cluster.settings.backfill)).then(|| {
        let reasons = Vec::from_iter(reasons).join(", ");
        format!("its nodes were clear for three backfill cycles; Slurm's reason is {reasons}")
    })
}

pub fn release(job: JobId, cause: ReleaseCause, backfill: &BackfillParams, now: Time, stored: &mut Stored) {
    if let Some(change) = planner::release(&mut stored.ledger, job, cause, backfill, now) {
        record(&change, now, stored);
    }
}

fn record(change: &Change, now: Time, stored: &mut Stored) {
    let decision = |job: &JobId| stored.ledger.commitment(*job).map(|commitment| decision(commitment, now));
    let what = match change {
        Change::Committed(job) => decision(job).map(Happening::Committed),
        Change::Repaired(job, _) => decision(job).map(Happening::Repaired),
        Change::Started(commitment) => Some(Happening::Started {
            job: commitment.job.to_string(),
            nodes: hostlist::fold(commitment.nodes()),
            waited_s: now - commitment.made_at,
        }),
        Change::Released(commitment, cause) => {
            Some(Happening::Released { job: commitment.job.to_string(), cause: reason::release_cause(cause) })
        }
    };
    if let Change::Started(ended) | Change::Released(ended, _) = change {
        // The job may commit again in the same cycle, and then starts from nothing.
        stored.enforcer.holds.iter_mut().filter(|hold| hold.job == ended.job).for_each(|hold| hold.tries = 0);
    }
    if let Some(what) = what {
        stored.record(now, what);
    }
}

fn decision(commitment: &Commitment, now: Time) -> Decision {
    Decision {
        job: commitment.job.to_string(),
        user: commitment.user.clone(),
        nodes: hostlist::fold(commitment.nodes()),
        victims: commitment.victims.iter().map(|run| run.job.to_string()).collect(),
        deadline: commitment.deadline,
        snapshot: snapshot_name(now),
    }
}

fn notices(view: &View, plan: &Plan, scope: &Scope, protected: &BTreeMap<JobId, String>) -> Vec<String> {
    let clock = |time| view.zone.format(time);
    let mut notices = Vec::new();
    let mut one_waits = false;
    for entry in plan.entries.iter().filter(|entry| covers(scope, &view.cluster.jobs[entry.job])) {
        one_waits |= matches!(entry.why, Why::Waits { .. } | Why::BeyondWindow);
        match &entry.why {
            Why::Waits { blocker: Some(blocker), .. } | Why::PreemptionBlocked(blocker) => {
                let why = reason::blocker(blocker, &clock);
                notices.push(format!("nobody is evicted for hetjob {}: {why}", entry.id));
            }
            Why::OutOfBudget(_) | Why::Untested(_) => {
                let why = reason::sentence(entry, &view.cluster, &clock);
                notices.push(format!("the cycle stopped short of hetjob {}: {why}", entry.id));
            }
            _ => {}
        }
    }
    let mut by_cause = BTreeMap::<&str, Vec<String>>::new();
    for (job, why) in protected.iter().filter(|_| one_waits) {
        by_cause.entry(why).or_default().push(job.to_string());
    }
    notices.extend(by_cause.into_iter().map(|(why, jobs)| match &jobs[..] {
        [job] => format!("job {job} is no victim: {why}"),
        _ => format!("job {} and others are no victims: {why}", jobs[0]),
    }));
    notices
}
