//! Finds the running jobs that the enforcer could not preempt as safely as Slurm would.

use std::collections::BTreeMap;

use super::dependents;
use crate::enforce::observed::Observed;
use crate::model::{Job, JobId, preempt_rules};
use crate::store::StoredState;

/// The jobs that must not become victims, each with the reason.
pub fn protected_jobs(observed: &Observed, state: &StoredState) -> BTreeMap<JobId, String> {
    let dependents = dependents::DependentIndex::of(&observed.cluster);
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
