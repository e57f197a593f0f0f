//! Watches what Slurm does by itself for a job that a dry run would have committed.

use std::collections::BTreeMap;

use crate::enforce::observed::{Observed, is_running, nodes_of_job};
use crate::enforce::reconcile::changes::times_of;
use crate::explain::words::kind_of_job;
use crate::hostlist;
use crate::model::preempt_rules::{eviction_of, preempt_time};
use crate::model::{Commitment, Component, Eviction, Job, JobId, JobState, RunId, Time};
use crate::store::{DryRunEvent, JobTimes, LostRun};

/// A job that would have been committed.
pub struct Followed {
    id: JobId,
    since: Time,
    victims: usize,
    ordinary: bool,
    /// False once it has started or left the queue. Slurm's victims are then followed to their ends.
    waits: bool,
    /// How many runs in its partitions Slurm has preempted since.
    preempted: usize,
    neighbours: BTreeMap<RunId, Neighbour>,
}

/// A run in the partitions of a job that waits.
struct Neighbour {
    so_far: LostRun,
    is_preempted: bool,
    /// The last reading did not have it. A requeued array task is read only if it is asked for.
    is_missing: bool,
}

impl Followed {
    pub fn new(commitment: &Commitment, observed: &Observed) -> Self {
        let mut new = Self {
            id: commitment.job,
            since: observed.now,
            victims: commitment.victims.len(),
            ordinary: commitment.components.len() == 1,
            waits: true,
            preempted: 0,
            neighbours: BTreeMap::new(),
        };
        if let Some(job) = observed.job_or_task(new.id) {
            new.add_neighbours(&job, observed);
        }
        new
    }

    /// The jobs that the next reading must have.
    pub fn interest(&self) -> impl Iterator<Item = JobId> {
        self.neighbours.iter().filter(|(_, it)| it.is_missing).map(|(run, _)| run.job).chain([self.id])
    }

    pub fn is_over(&self) -> bool {
        !self.waits && self.neighbours.is_empty()
    }

    /// Adds the events of this pass. Returns a sentence when the job has just started or left the queue.
    pub fn observe(&mut self, observed: &Observed, events: &mut Vec<DryRunEvent>) -> Option<String> {
        self.note_preempted(observed, events);
        if !self.waits {
            return None;
        }
        let (id, kind, job) = (self.id, kind_of_job(self.ordinary), observed.job_or_task(self.id));
        // A hetjob that Slurm has rolled back shows as completing before it is pending again.
        let waits = |it: &Component| matches!(it.state, JobState::Pending | JobState::Completing);
        if let Some(job) = job.as_deref().filter(|job| job.components.iter().any(waits)) {
            self.add_neighbours(job, observed);
            return None;
        }
        self.waits = false;
        self.neighbours.retain(|&run, it| it.is_preempted || observed.running(run).is_none());
        let outcome = match job.as_deref().and_then(|job| Some((job, times_of(job)?))) {
            Some((job, JobTimes { started_at, .. })) => {
                let nodes = hostlist::fold(observed.cluster.node_names(&nodes_of_job(job)));
                let place = if nodes.is_empty() { String::new() } else { format!(" on {nodes}") };
                events.push(DryRunEvent::SlurmStarted { job: id.to_string(), nodes, started_at });
                format!("Slurm started {kind} {id}{place}")
            }
            None => {
                events.push(DryRunEvent::LeftQueue { job: id.to_string() });
                format!("{kind} {id} left the queue")
            }
        };
        let preempted = self.preempted + self.neighbours.values().filter(|it| it.is_preempted).count();
        let (waited, planned) = (observed.now - self.since, self.victims);
        Some(format!(
            "{outcome} {waited} s after that decision; preemptions in its partitions: {preempted}, against {planned} in the plan"
        ))
    }

    fn add_neighbours(&mut self, job: &Job, observed: &Observed) {
        for other in observed.cluster.jobs.iter().filter(|other| shares_a_partition(job, other)) {
            let Some(run) = other.run_id().filter(|&run| is_running(other, run)) else { continue };
            if !self.neighbours.contains_key(&run)
                && let Some(eviction) = eviction_of(&observed.cluster, other, observed.now)
            {
                let (so_far, is_preempted) = (lost_run(&eviction, observed.now), eviction.preempted_by_slurm);
                self.neighbours.insert(run, Neighbour { so_far, is_preempted, is_missing: false });
            }
        }
    }

    /// Logs the runs that have ended by preemption, and forgets those that have ended otherwise.
    fn note_preempted(&mut self, observed: &Observed, events: &mut Vec<DryRunEvent>) {
        self.neighbours.retain(|&run, neighbour| {
            let job = observed.job(run.job);
            neighbour.is_preempted |= job.is_some_and(|job| shows_preemption(job, run));
            let was_missing = std::mem::replace(&mut neighbour.is_missing, job.is_none());
            if observed.running(run).is_some() {
                neighbour.so_far.ran_s = (observed.now - run.start).max(0);
                return true;
            }
            if neighbour.is_preempted {
                self.preempted += 1;
                events.push(DryRunEvent::SlurmPreempted {
                    job: self.id.to_string(),
                    victim: neighbour.so_far.clone(),
                });
                return false;
            }
            // Slurm says how a job has ended only once it has cleaned up.
            job.map_or(!was_missing, |job| job.run_id().is_some())
        });
    }
}

/// The run that an eviction would end at `end`.
pub fn lost_run(eviction: &Eviction, end: Time) -> LostRun {
    let Eviction { run, user, cpus, gpus, .. } = eviction;
    let (job, ran_s) = (run.job.to_string(), (end - run.start).max(0));
    LostRun { job, user: user.clone(), started_at: run.start, ran_s, cpus: *cpus, gpus: *gpus }
}

/// Slurm keeps no trace of why it has requeued a job, so any requeue counts.
fn shows_preemption(job: &Job, run: RunId) -> bool {
    job.leader().restarts > run.restarts
        || preempt_time(job).is_some()
        || job.components.iter().any(|component| component.end_state == Some("PREEMPTED"))
}

fn shares_a_partition(job: &Job, other: &Job) -> bool {
    let mut partitions = job.components.iter().flat_map(|component| &component.partitions);
    other.id != job.id
        && partitions.any(|name| other.components.iter().any(|it| it.partitions.contains(name)))
}
