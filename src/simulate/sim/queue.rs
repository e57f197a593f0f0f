//! The pending jobs: their priorities, and how they are passed to the planner.

use std::mem;

use super::history::SimJobState;
use super::jobs::{ComponentJob, QueuedJob};
use super::plan::{Needed, PendingJob, SimCycle, SimEntry, SimPlan};
use super::state::SimCluster;
use super::usage::UsageTotals;
use crate::model::{Cluster, Component, Job, Policy, Seconds, State, Time, preempt_rules};
use crate::simulate::workload::{WorkloadIdx, least_cpus};

/// Slurm's default `PriorityCalcPeriod`.
const RANKING_PERIOD: Seconds = 300;

impl SimCluster<'_> {
    pub(super) fn enqueue(&mut self, index: WorkloadIdx, mut job: Job) {
        let outcome = &mut self.history.outcomes[index];
        (outcome.queued, outcome.state) = (true, SimJobState::Waiting);
        let eligible = job.begin_time();
        // An arrival is progress, but a requeue is not.
        if outcome.starts == 0 {
            self.note_progress(eligible.unwrap_or(self.now));
        }
        if let Some(later) = eligible.filter(|&eligible| eligible > self.now) {
            self.wake_at(later);
        }
        for component in &mut job.components {
            if self.is_idealized() {
                component.priority = 1;
            } else if self.ranks_jobs() {
                component.priority = priority(&self.cluster, component, self.ranked_at);
            }
        }
        let cpus = job.components.iter().map(|each| least_cpus(&each.request).min(u32::MAX.into()) as i64);
        let pool = UsageTotals::pool_of(&self.cluster, &job);
        let preempts = preempt_rules::may_preempt_any(&self.cluster, &job);
        let queued = QueuedJob { index, cpus: cpus.sum(), is_new: true, pool, preempts, job };
        self.queue.insert(self.queue.partition_point(|earlier| earlier.index < index), queued);
    }

    /// The job's position in the queue.
    pub fn queue_position(&self, index: WorkloadIdx) -> Option<usize> {
        self.queue.binary_search_by_key(&index, |queued| queued.index).ok()
    }

    /// Whether priorities are computed. A snapshot without a trace keeps those that Slurm gave.
    fn ranks_jobs(&self) -> bool {
        !self.is_idealized() && !self.setup.workload.arrivals().is_empty()
    }

    pub fn refresh_priorities(&mut self) {
        if self.ranks_jobs() && self.now >= self.ranked_at + RANKING_PERIOD {
            self.ranked_at = self.now;
            for component in self.queue.iter_mut().flat_map(|queued| &mut queued.job.components) {
                component.priority = priority(&self.cluster, component, self.now);
            }
        }
    }

    /// Runs one cycle over the jobs at these queue positions and these single components, and keeps the new
    /// ledger.
    pub fn plan(
        &mut self,
        positions: &[usize],
        components: &[ComponentJob],
        policy: &Policy,
        needed: Needed,
    ) -> SimPlan {
        let needed = self.safely(needed);
        let is_needed = self.test_for(needed);
        let queued = positions.iter().map(|&position| &self.queue[position]);
        let queued = queued.map(|queued| PendingJob { index: queued.index, is_needed: is_needed(queued) });
        let own =
            components.iter().map(|it| PendingJob { index: it.index, is_needed: needed != Needed::MainPass });
        let pending = Vec::from_iter(queued.chain(own));
        drop(is_needed);

        let first_queued = self.cluster.jobs.next_idx();
        self.cluster.jobs.extend(positions.iter().map(|&position| mem::take(&mut self.queue[position].job)));
        self.cluster.jobs.extend(components.iter().map(|component| component.job.clone()));
        let cycle = SimCycle {
            cluster: &self.cluster,
            policy,
            ledger: &self.ledger,
            now: self.now,
            pending: &pending,
            needed,
        };
        let excludes_nodes = components.iter().any(|it| !it.job.leader().request.excluded_nodes.is_empty());
        let mut plan = match &mut self.whole_nodes {
            Some(whole_nodes) if !excludes_nodes => whole_nodes.plan(&cycle),
            _ => cycle.run(),
        };
        for (&position, job) in positions.iter().zip(self.cluster.jobs.drain(first_queued..)) {
            self.queue[position].job = job;
        }
        if let Some(ledger) = plan.ledger.take() {
            self.ledger = ledger;
        }
        plan
    }

    /// Records the state and the start estimate that a cycle gave a job that stays pending.
    pub fn record_estimate(&mut self, entry: &SimEntry, start: Option<Time>) {
        let outcome = &mut self.history.outcomes[entry.job];
        outcome.state =
            if entry.state == State::Blocked { SimJobState::Blocked } else { SimJobState::Waiting };
        if outcome.starts == 0 {
            outcome.estimate = outcome.estimate.or(start);
        }
    }
}

/// Slurm's multifactor priority, with only the factors of QOS and age.
fn priority(cluster: &Cluster, component: &Component, now: Time) -> u32 {
    let weights = &cluster.settings.priority;
    let age = (now - component.eligible_time.unwrap_or(now)) as f64 / weights.max_age.max(1) as f64;
    (1.0 + cluster.priority_from_qos(&component.qos) + f64::from(weights.age) * age.clamp(0.0, 1.0)) as u32
}
