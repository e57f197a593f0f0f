//! The waiting jobs: their priorities, and how they are shown to the planner.

use std::mem;

use super::usage::Usage;
use super::{Standing, World};
use crate::model::preempt_rules;
use crate::model::{Cluster, Component, Entry, Job, Plan, Policy, Seconds, State, Time};
use crate::planner;
use crate::simulate::workload::least_cpus;

/// Slurm's default `PriorityCalcPeriod`.
const RANKING_PERIOD: Seconds = 300;

pub struct Waiting {
    pub index: usize,
    /// It takes no fewer.
    pub cpus: i64,
    /// No cycle has planned it yet.
    pub is_new: bool,
    pub job: Job,
    room: usize,
    preempts: bool,
}

/// One component of a waiting hetjob, as a job of its own.
#[derive(Clone)]
pub struct Piece {
    pub index: usize,
    pub offset: usize,
    pub job: Job,
}

impl Waiting {
    /// False only when too few CPUs are free or preemptible for it.
    pub fn may_fit(&self, usage: &Usage) -> bool {
        self.cpus <= usage.within_reach(self.room, self.preempts)
    }
}

impl World<'_> {
    pub(super) fn enqueue(&mut self, index: usize, mut job: Job) {
        let fate = &mut self.history.fates[index];
        (fate.queued, fate.standing) = (true, Standing::Waiting);
        let eligible = job.components.iter().filter_map(|component| component.eligible_time).max();
        self.note_progress_of(index, eligible);
        if let Some(later) = eligible.filter(|&eligible| eligible > self.now) {
            self.expect_opening(later);
        }
        if self.ideal {
            job.components.iter_mut().for_each(|component| component.priority = 1);
        } else if self.ranks_jobs() {
            job.components
                .iter_mut()
                .for_each(|each| each.priority = priority(&self.cluster, each, self.ranked_at));
        }
        let waiting = Waiting {
            index,
            cpus: job
                .components
                .iter()
                .map(|each| least_cpus(&each.request).min(u32::MAX.into()) as i64)
                .sum(),
            is_new: true,
            room: Usage::room_of(&self.cluster, &job),
            preempts: preempt_rules::may_preempt_any(&self.cluster, &job),
            job,
        };
        self.queue.insert(self.queue.partition_point(|earlier| earlier.index < index), waiting);
    }

    /// An arrival is progress, but a requeue is not.
    fn note_progress_of(&mut self, index: usize, eligible: Option<Time>) {
        if self.history.fates[index].starts == 0 {
            self.note_progress(eligible.unwrap_or(self.now));
        }
    }

    /// Its place in the queue.
    pub fn place_of(&self, index: usize) -> Option<usize> {
        self.queue.binary_search_by_key(&index, |waiting| waiting.index).ok()
    }

    /// A snapshot that plays alone keeps the priorities that Slurm gave.
    fn ranks_jobs(&self) -> bool {
        !self.ideal && !self.scenario.workload.arrivals().is_empty()
    }

    pub fn refresh_priorities(&mut self) {
        if self.ranks_jobs() && self.now >= self.ranked_at + RANKING_PERIOD {
            self.ranked_at = self.now;
            for component in self.queue.iter_mut().flat_map(|waiting| &mut waiting.job.components) {
                component.priority = priority(&self.cluster, component, self.now);
            }
        }
    }

    /// Runs one cycle over the jobs at these places in the queue, and these pieces, and keeps the new
    /// ledger. In the plan, `Entry::job` is the job's index.
    pub fn plan(&mut self, places: &[usize], pieces: &[Piece], policy: &Policy) -> Plan {
        let holding = self.cluster.jobs.len();
        self.cluster.jobs.extend(places.iter().map(|&place| mem::take(&mut self.queue[place].job)));
        self.cluster.jobs.extend(pieces.iter().map(|piece| piece.job.clone()));
        let (mut plan, ledger) = {
            let mut budget = planner::budget(&self.cluster.settings.backfill, || false);
            planner::cycle(&self.cluster, policy, &self.ledger, self.now, &mut budget)
        };
        self.ledger = ledger;
        for (&place, job) in places.iter().zip(self.cluster.jobs.raw.drain(holding..)) {
            self.queue[place].job = job;
        }
        // A hetjob that runs in part has an entry too.
        plan.entries.retain(|entry| entry.job >= holding);
        for entry in &mut plan.entries {
            let shown = entry.job.index() - holding;
            entry.job = places
                .get(shown)
                .map_or_else(|| pieces[shown - places.len()].index, |&place| self.queue[place].index)
                .into();
        }
        plan
    }

    /// Keeps what a cycle told a job that goes on waiting.
    pub fn note_verdict(&mut self, entry: &Entry, start: Option<Time>) {
        let fate = &mut self.history.fates[entry.job.index()];
        fate.standing = if entry.state == State::Blocked { Standing::Blocked } else { Standing::Waiting };
        if fate.starts == 0 {
            fate.estimate = fate.estimate.or(start);
        }
    }
}

/// Slurm's multifactor priority, with only the factors of QOS and age.
fn priority(cluster: &Cluster, component: &Component, now: Time) -> u32 {
    let weights = &cluster.settings.priority;
    let age = (now - component.eligible_time.unwrap_or(now)) as f64 / weights.max_age.max(1) as f64;
    (1.0 + cluster.priority_from_qos(&component.qos) + f64::from(weights.age) * age.clamp(0.0, 1.0)) as u32
}
