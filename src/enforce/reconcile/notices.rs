//! Collects the reasons why hetjobs in scope are left waiting, for the log.

use std::collections::BTreeMap;

use crate::enforce::config::Config;
use crate::enforce::observed::Observed;
use crate::model::{Entry, JobId, Plan, PreemptionBlocker, Why};

/// Something that keeps the enforcer from helping a hetjob.
#[derive(Debug)]
pub enum Notice {
    /// The hetjob may not preempt.
    Blocked { job: JobId, blocker: PreemptionBlocker },
    /// The cycle ended before it came to this hetjob.
    NotReached(Box<Entry>),
    /// These running jobs, at least one, cannot be victims for the same reason.
    Protected { jobs: Vec<JobId>, why: String },
}

pub fn notices(
    observed: &Observed,
    plan: &Plan,
    config: &Config,
    protected: BTreeMap<JobId, String>,
) -> Vec<Notice> {
    let (mut notices, mut one_waits) = (Vec::new(), false);
    for entry in plan.entries.iter().filter(|entry| config.covers(&observed.cluster.jobs[entry.job])) {
        one_waits |= matches!(entry.why, Why::Waits { .. } | Why::BeyondWindow);
        match &entry.why {
            Why::Waits { blocker: Some(blocker), .. } | Why::PreemptionBlocked(blocker) => {
                notices.push(Notice::Blocked { job: entry.id, blocker: blocker.clone() });
            }
            Why::OutOfBudget(_) | Why::Untested(_) => notices.push(Notice::NotReached(entry.clone().into())),
            _ => {}
        }
    }
    let mut by_reason = BTreeMap::<String, Vec<JobId>>::new();
    for (job, why) in protected.into_iter().filter(|_| one_waits) {
        by_reason.entry(why).or_default().push(job);
    }
    notices.extend(by_reason.into_iter().map(|(why, jobs)| Notice::Protected { jobs, why }));
    notices
}
