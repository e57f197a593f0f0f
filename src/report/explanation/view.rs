//! What the prose and the JSON of an explanation share.

use crate::estimate::{AmpleLimit, Estimates};
use crate::explain::job::Explanation;
use crate::explain::reason::FormatTime;
use crate::model::{Cluster, Eviction, Seconds};
use crate::report::plan::PlanView;

/// An explanation, with what is needed to render it.
pub struct ExplanationView<'a> {
    pub(super) explanation: &'a Explanation<'a>,
    pub(super) plan: PlanView<'a>,
    pub(super) ample_limit: Option<AmpleLimit>,
}

impl<'a> ExplanationView<'a> {
    pub fn new(cluster: &'a Cluster, explanation: &'a Explanation, clock: FormatTime<'a>) -> Self {
        Self { explanation, plan: PlanView::new(cluster, &explanation.plan, clock), ample_limit: None }
    }

    pub fn with_history(self, estimates: &'a Estimates, ample_limit: Option<AmpleLimit>) -> Self {
        Self { plan: self.plan.with_estimates(estimates), ample_limit, ..self }
    }

    /// The state of a job that is not pending.
    pub(super) fn state_name(&self) -> &'static str {
        self.explanation.job.map_or("gone", |job| job.leader().state.into())
    }

    /// How long a victim has run, or had when it was signalled.
    pub(super) fn run_time(&self, victim: &Eviction) -> Seconds {
        (victim.signalled_at.unwrap_or(self.explanation.plan.now) - victim.run.start).max(0)
    }

    pub(super) fn lost_cpu_seconds(&self, victim: &Eviction) -> u64 {
        victim.cpus.saturating_mul(self.run_time(victim).unsigned_abs())
    }
}
