//! `run --dry-run`: logs each decision once, and then what Slurm did by itself.

use std::collections::{BTreeMap, BTreeSet};

use super::poll::ChangeDetector;
use crate::enforce::client::{Freshness, Interest, SlurmClient};
use crate::enforce::config::Config;
use crate::enforce::observed::{Observed, is_running};
use crate::enforce::outcome::Pass;
use crate::enforce::reconcile::plan;
use crate::explain::words::kind_of_job;
use crate::hostlist;
use crate::model::preempt_rules::preempt_time;
use crate::model::{Job, JobId, JobState, NodeSet, RunId, Time, nodes_of};
use crate::problem::Result;
use crate::store::{CommitmentRecord, EventKind, StoredState};

/// What a dry run remembers between passes, in place of the stored state.
#[derive(Default)]
pub struct DryRun {
    followed: BTreeMap<JobId, Followed>,
    fitting_since: Vec<(u32, Time)>,
    declined: Vec<(JobId, String)>,
}

/// A job that would have been committed.
struct Followed {
    since: Time,
    victims: usize,
    ordinary: bool,
    /// The runs in its partitions that Slurm has preempted since.
    preempted: BTreeSet<RunId>,
    /// The runs that were in its partitions at the last pass.
    running: BTreeSet<RunId>,
}

impl DryRun {
    /// Plans on a copy of the stored state, and changes nothing.
    pub fn poll(
        &mut self,
        client: &mut impl SlurmClient,
        detector: &mut ChangeDetector,
        mut state: StoredState,
        config: &Config,
    ) -> Result<Pass> {
        let mut interest = Interest::of(&config.policy.scope, &state);
        interest.jobs.extend(self.followed.keys());
        client.watch(interest);
        if self.followed.is_empty() && !detector.needs_fetch(client)? {
            return Ok(Pass::default());
        }
        let observed = Observed::new(&mut client.fetch(Freshness::Cached)?, None);
        detector.record_fetch(&observed, config);
        let mut lines = Vec::new();
        self.followed.retain(|&job, followed| {
            let outcome = followed.outcome(&observed, job);
            lines.extend(outcome.clone());
            outcome.is_none()
        });
        (state.enforcer.fitting_since, state.unlogged) =
            (std::mem::take(&mut self.fitting_since), Vec::new());
        state.enforcer.declined = std::mem::take(&mut self.declined);
        let planned = plan(&observed, config, &mut state, &mut |_| None);
        (self.fitting_since, self.declined) = (state.enforcer.fitting_since, state.enforcer.declined);
        for event in &state.unlogged {
            if let EventKind::Declined { job, cause, ordinary, .. } = &event.kind {
                lines.push(format!("nobody is preempted for {} {job}: {cause}", kind_of_job(*ordinary)));
            }
            let EventKind::Committed(decision) = &event.kind else { continue };
            let Some(job) = decision.job.parse().ok().filter(|job| !self.followed.contains_key(job)) else {
                continue;
            };
            lines.push(describe(decision));
            let (preempted, running) = Default::default();
            let mut followed = Followed {
                since: observed.now,
                victims: decision.victims.len(),
                ordinary: decision.ordinary,
                preempted,
                running,
            };
            followed.outcome(&observed, job);
            self.followed.insert(job, followed);
        }
        Ok(Pass {
            observed: Some(observed.into()),
            method: planned.method,
            notices: planned.notices,
            dry_run_log: lines,
            ..Pass::default()
        })
    }
}

fn describe(decision: &CommitmentRecord) -> String {
    let CommitmentRecord { job, user, nodes, victims, ordinary, .. } = decision;
    let victims = if victims.is_empty() { "nobody".to_owned() } else { victims.join(",") };
    format!("would commit {} {job} of {user} to {nodes}, and preempt {victims}", kind_of_job(*ordinary))
}

impl Followed {
    /// Notes what Slurm has preempted. Returns a summary once the job has started or left the queue.
    fn outcome(&mut self, observed: &Observed, id: JobId) -> Option<String> {
        let (job, kind) = (observed.job_or_task(id), kind_of_job(self.ordinary));
        let job = job.as_deref();
        let was_requeued =
            |run: &&RunId| observed.job(run.job).is_some_and(|job| job.leader().restarts > run.restarts);
        self.preempted.extend(self.running.iter().filter(was_requeued));
        self.running.clear();
        let is_neighbour = |other: &&Job| job.is_some_and(|job| shares_a_partition(job, other));
        for neighbour in observed.cluster.jobs.iter().filter(is_neighbour) {
            let run = neighbour.run_id().filter(|&run| is_running(neighbour, run));
            self.running.extend(run);
            self.preempted.extend(run.filter(|_| preempt_time(neighbour).is_some()));
        }
        let summary = match job {
            Some(job) if job.all_are(JobState::Running) => {
                let runs = job.components.iter().filter_map(|component| component.run.as_ref());
                let nodes = runs.fold(NodeSet::new(), |all, run| all | nodes_of(&run.allocation));
                let nodes = hostlist::fold(observed.cluster.node_names(&nodes));
                format!("Slurm started {kind} {id} on {nodes}")
            }
            Some(job) if job.is_pending() => return None,
            _ => format!("{kind} {id} left the queue"),
        };
        let (waited, preempted, planned) = (observed.now - self.since, self.preempted.len(), self.victims);
        Some(format!(
            "{summary} {waited} s after that decision; preemptions in its partitions: {preempted}, against {planned} in the plan"
        ))
    }
}

fn shares_a_partition(job: &Job, other: &Job) -> bool {
    let mut partitions = job.components.iter().flat_map(|component| &component.partitions);
    other.id != job.id
        && partitions.any(|name| other.components.iter().any(|it| it.partitions.contains(name)))
}
