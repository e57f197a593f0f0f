//! Watches what Slurm does by itself for a job that a dry run would have committed.

use std::collections::BTreeMap;

use crate::enforce::observed::{Observed, is_running, nodes_of_job};
use crate::enforce::reconcile::changes::times_of;
use crate::explain::words::kind_of_job;
use crate::hostlist;
use crate::model::preempt_rules::{eviction_of, preempt_time};
use crate::model::{Commitment, Eviction, Job, JobId, JobState, RunId, Time};
use crate::store::{DryRunEvent, LostRun};

/// A job that would have been committed.
pub struct Followed {
    id: JobId,
    since: Time,
    victims: usize,
    ordinary: bool,
    /// How many runs in its partitions Slurm has preempted since.
    preempted: usize,
    /// The runs that were in its partitions at the last pass, and whether Slurm had begun to preempt each.
    running: BTreeMap<RunId, (LostRun, bool)>,
}

impl Followed {
    pub fn new(commitment: &Commitment, observed: &Observed) -> Self {
        let (id, victims, ordinary) =
            (commitment.job, commitment.victims.len(), commitment.components.len() == 1);
        let mut new =
            Self { id, since: observed.now, victims, ordinary, preempted: 0, running: BTreeMap::new() };
        observed.job_or_task(id).inspect(|job| new.watch_neighbours(job, observed));
        new
    }

    /// Adds the events of this pass. Returns a summary once the job has started or left the queue.
    pub fn observe(&mut self, observed: &Observed, events: &mut Vec<DryRunEvent>) -> Option<String> {
        let (id, kind, job) = (self.id, kind_of_job(self.ordinary), observed.job_or_task(self.id));
        // A hetjob that Slurm has rolled back shows as completing before it is pending again.
        let waits =
            |job: &Job| job.is_pending() || job.components.iter().any(|it| it.state == JobState::Completing);
        if let Some(job) = job.as_deref().filter(|job| waits(job)) {
            self.note_preempted(observed, false, events);
            self.watch_neighbours(job, observed);
            return None;
        }
        self.note_preempted(observed, true, events);
        let summary = match job.as_deref().and_then(|job| Some((job, times_of(job)?))) {
            Some((job, times)) => {
                let nodes = hostlist::fold(observed.cluster.node_names(&nodes_of_job(job)));
                let place = if nodes.is_empty() { String::new() } else { format!(" on {nodes}") };
                events.push(DryRunEvent::SlurmStarted { job: id.to_string(), nodes, times });
                format!("Slurm started {kind} {id}{place}")
            }
            None => {
                events.push(DryRunEvent::LeftQueue { job: id.to_string() });
                format!("{kind} {id} left the queue")
            }
        };
        let (waited, preempted, planned) = (observed.now - self.since, self.preempted, self.victims);
        Some(format!(
            "{summary} {waited} s after that decision; preemptions in its partitions: {preempted}, against {planned} in the plan"
        ))
    }

    fn watch_neighbours(&mut self, job: &Job, observed: &Observed) {
        for other in observed.cluster.jobs.iter().filter(|other| shares_a_partition(job, other)) {
            let Some(run) = other.run_id().filter(|&run| is_running(other, run)) else { continue };
            if !self.running.contains_key(&run)
                && let Some(eviction) = eviction_of(&observed.cluster, other, observed.now)
            {
                self.running.insert(run, (lost_run(&eviction, observed.now), eviction.preempted_by_slurm));
            }
        }
    }

    /// Logs the runs that have ended by preemption, and at the last pass those in their grace time too.
    fn note_preempted(&mut self, observed: &Observed, is_last: bool, events: &mut Vec<DryRunEvent>) {
        self.running.retain(|&run, (lost, is_preempted)| {
            let job = observed.job(run.job);
            *is_preempted |= job.is_some_and(|job| shows_preemption(job, run));
            if observed.running(run).is_some() {
                lost.ran_s = (observed.now - run.start).max(0);
            }
            // Slurm says how a job has ended only once it has cleaned up.
            let holds_nodes = job.is_some_and(|job| job.run_id() == Some(run));
            if holds_nodes && !is_last {
                return true;
            }
            if *is_preempted {
                self.preempted += 1;
                events.push(DryRunEvent::SlurmPreempted { job: self.id.to_string(), victim: lost.clone() });
            }
            false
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
