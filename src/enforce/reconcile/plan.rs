//! Runs the planner's cycle for the enforcer, and stores its ledger.

use std::collections::{BTreeMap, BTreeSet};

use super::changes::{record_change, release};
use super::notices::{Notice, notices};
use super::protected::protected_jobs;
use super::unenforceable::{three_cycles, why_unenforceable};
use crate::enforce::config::Config;
use crate::enforce::observed::Observed;
use crate::model::{Entry, JobId, Policy, ReleaseCause, State};
use crate::planner::{self, Budget};
use crate::store::StoredState;

/// What the rest of a pass needs from the plan.
#[derive(Default)]
pub struct Planned {
    /// The committed jobs whose nodes are clear.
    pub clear: BTreeSet<JobId>,
    pub notices: Vec<Notice>,
}

/// Plans the queue, and releases the commitments that cannot be enforced. A hetjob that fits but is not
/// started for three backfill cycles counts as starving, and then commits too.
pub fn plan(observed: &Observed, config: &Config, state: &mut StoredState, budget: Budget) -> Planned {
    let protected = protected_jobs(observed, state);
    let (now, backfill) = (observed.now, &observed.cluster.settings.backfill);
    let longest_wait = three_cycles(backfill);
    let waited_out = state.enforcer.fitting_since.iter().filter(|(_, since)| now - since >= longest_wait);
    let policy = Policy {
        protected: protected.keys().copied().collect(),
        starving: waited_out.map(|&(number, _)| number.into()).collect(),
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

    let in_scope = |entry: &Entry| config.covers(&observed.cluster.jobs[entry.job]);
    let starting = plan.entries.iter().filter(|entry| entry.state == State::Start && in_scope(entry));
    let (clear, fitting): (BTreeSet<JobId>, _) =
        starting.map(|entry| entry.id).partition(|&job| state.ledger.commitment(job).is_some());
    let earlier = BTreeMap::from_iter(std::mem::take(&mut state.enforcer.fitting_since));
    let since = |job: &JobId| (job.number, earlier.get(&job.number).copied().unwrap_or(now));
    state.enforcer.fitting_since = fitting.iter().map(since).collect();
    Planned { clear, notices: notices(observed, &plan, config, protected) }
}
