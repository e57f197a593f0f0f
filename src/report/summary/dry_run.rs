//! Gathers the events of a dry run: what hetplan would have done, beside what Slurm did.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::enforced::Declined;
use super::waits::Waits;
use crate::model::{Seconds, Time};
use crate::store::{Decision, DryRunEvent, Event, JobTimes, LostRun, Tally};

/// The jobs that a dry run would have committed or declined.
#[derive(Default, Serialize)]
pub struct Comparison {
    pub hetplan: Side,
    pub slurm: Side,
    pub jobs: Vec<ComparedJob>,
    pub declined: Vec<Declined>,
    /// The place of each job in `jobs`.
    #[serde(skip)]
    places: FxHashMap<String, usize>,
    #[serde(skip)]
    declines: FxHashSet<(String, String)>,
    /// Slurm's victims. Each counts once, however many jobs were waiting.
    #[serde(skip)]
    preempted: FxHashSet<(String, Time)>,
}

/// What one scheduler did, or would have done, for these jobs.
#[derive(Default, Serialize)]
pub struct Side {
    pub totals: Tally,
    /// Of the jobs that Slurm started, on either side.
    pub waits: Option<Waits>,
    /// By the victims' owner.
    pub users: BTreeMap<String, Tally>,
}

/// The first decision for a job, and what became of the job.
#[derive(Serialize)]
pub struct ComparedJob {
    pub time: Time,
    #[serde(flatten)]
    pub decision: Decision,
    pub expected_wait_s: Seconds,
    pub slurm: BySlurm,
}

/// What Slurm did while a job waited.
#[derive(Default, Serialize)]
pub struct BySlurm {
    pub started_at: Option<Time>,
    pub wait_s: Option<Seconds>,
    pub nodes: Option<String>,
    pub left_queue: bool,
    pub preempted: Vec<LostRun>,
}

impl Side {
    fn add_victim(&mut self, run: &LostRun) {
        self.totals.add_eviction(run.ran_s, run.cpus, run.gpus);
        self.users.entry(run.user.clone()).or_default().add_eviction(run.ran_s, run.cpus, run.gpus);
    }
}

impl Comparison {
    /// A dry run that is started again repeats its decisions. Only the first counts.
    pub fn add(&mut self, Event { time, kind }: Event<DryRunEvent>) {
        match kind {
            DryRunEvent::WouldCommit(decision) if self.places.contains_key(&decision.job) => {}
            DryRunEvent::WouldCommit(decision) => self.add_decision(time, decision),
            DryRunEvent::WouldDecline { job, user, class, cause } => {
                if self.declines.insert((job.clone(), class.clone())) {
                    *self.hetplan.totals.declined.entry(class.clone()).or_default() += 1;
                    self.declined.push(Declined { time, job, user, class, cause });
                }
            }
            // The events of a job that was decided before the time of the summary are left out.
            DryRunEvent::SlurmPreempted { job, victim } => {
                let Some(&place) = self.places.get(&job) else { return };
                if self.preempted.insert((victim.job.clone(), victim.started_at)) {
                    self.slurm.add_victim(&victim);
                }
                self.jobs[place].slurm.preempted.push(victim);
            }
            DryRunEvent::SlurmStarted { job, nodes, started_at } => {
                let Some(ComparedJob { decision, slurm, .. }) = self.waiting(&job) else { return };
                // Slurm renews the submit time whenever it rolls a hetjob back.
                let wait_s = JobTimes { submitted_at: decision.submitted_at, started_at }.wait_s();
                (slurm.started_at, slurm.wait_s, slurm.nodes) = (Some(started_at), Some(wait_s), Some(nodes));
                self.slurm.totals.served += 1;
            }
            DryRunEvent::LeftQueue { job } => {
                self.waiting(&job).into_iter().for_each(|it| it.slurm.left_queue = true)
            }
        }
    }

    fn add_decision(&mut self, time: Time, decision: Decision) {
        decision.victims.iter().for_each(|victim| self.hetplan.add_victim(victim));
        self.hetplan.totals.served += 1;
        self.hetplan.totals.add_idle(decision.idle_cpu_s, decision.idle_gpu_s);
        self.places.insert(decision.job.clone(), self.jobs.len());
        let expected = JobTimes { submitted_at: decision.submitted_at, started_at: decision.expected_start };
        self.jobs.push(ComparedJob {
            time,
            decision,
            expected_wait_s: expected.wait_s(),
            slurm: BySlurm::default(),
        });
    }

    fn waiting(&mut self, job: &str) -> Option<&mut ComparedJob> {
        Some(&mut self.jobs[*self.places.get(job)?]).filter(|it| it.slurm.started_at.is_none())
    }

    /// Returns `None` if there was no dry run.
    pub fn finish(mut self) -> Option<Self> {
        let started = self.jobs.iter().filter(|job| job.slurm.started_at.is_some());
        self.hetplan.waits = Waits::of(started.clone().map(|job| job.expected_wait_s));
        self.slurm.waits = Waits::of(started.filter_map(|job| job.slurm.wait_s));
        Some(self).filter(|it| !it.jobs.is_empty() || !it.declined.is_empty())
    }
}
