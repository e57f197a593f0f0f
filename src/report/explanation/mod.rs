//! One job's explanation, in plain words and as JSON.

mod json;
mod phrases;
mod prose;

use super::names::job_state_name;
use super::plan::PlanView;
use crate::explain::job::Explanation;
use crate::model::{Cluster, Eviction, Seconds, Time};

pub struct ExplanationView<'a> {
    explanation: &'a Explanation<'a>,
    plan: PlanView<'a>,
    now: Time,
}

impl<'a> ExplanationView<'a> {
    pub fn new(
        cluster: &'a Cluster,
        explanation: &'a Explanation,
        clock: &'a dyn Fn(Time) -> String,
    ) -> Self {
        Self {
            explanation,
            plan: PlanView::new(cluster, &explanation.plan, clock),
            now: explanation.plan.now,
        }
    }

    /// For a job that does not wait.
    fn state_name(&self) -> &'static str {
        self.explanation.job.map_or("gone", |job| job_state_name(job.leader().state))
    }

    /// How long a victim has run, or had when it was signalled.
    fn run_time(&self, victim: &Eviction) -> Seconds {
        (victim.signalled_at.unwrap_or(self.now) - victim.run.start).max(0)
    }

    fn lost_cpu_seconds(&self, victim: &Eviction) -> u64 {
        victim.cpus.saturating_mul(self.run_time(victim).unsigned_abs())
    }
}
