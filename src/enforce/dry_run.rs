//! `run --dry-run`: tells each decision once, and then what Slurm did on its own.

use std::collections::{BTreeMap, BTreeSet};

use super::Config;
use super::controller::Controller;
use super::decide::decide;
use super::endings::is_running;
use super::engine::Round;
use super::step::View;
use super::watch::Sentry;
use crate::hostlist;
use crate::model::preempt_rules::preempt_time;
use crate::model::{Job, JobId, JobState, NodeSet, RunId, Time, nodes_of};
use crate::problem::Result;
use crate::store::{Decision, Happening, Stored};

#[derive(Default)]
pub struct DryRun {
    followed: BTreeMap<JobId, Followed>,
    fitting_since: Vec<(u32, Time)>,
}

/// A hetjob that would have been committed.
struct Followed {
    since: Time,
    victims: usize,
    /// The runs in its partitions that Slurm has been seen to preempt since, and the others.
    preempted: BTreeSet<RunId>,
    running: BTreeSet<RunId>,
}

impl DryRun {
    /// One turn of the loop, and what there is to say after it. `stored` is a copy.
    pub fn turn(
        &mut self,
        controller: &mut impl Controller,
        sentry: &mut Sentry,
        mut stored: Stored,
        config: &Config,
        round: &mut Round,
    ) -> Result<Vec<String>> {
        if self.followed.is_empty() && !sentry.wants_a_look(controller)? {
            return Ok(Vec::new());
        }
        let sight = controller.look(false)?;
        let view = View::new(sight.cluster, sight.now, sight.zone, None);
        sentry.saw(&view.cluster, view.now, config);
        let mut lines = Vec::new();
        self.followed.retain(|&job, followed| {
            let outcome = followed.outcome(&view, job);
            lines.extend(outcome.clone());
            outcome.is_none()
        });
        (stored.enforcer.fitting_since, stored.unlogged) =
            (std::mem::take(&mut self.fitting_since), Vec::new());
        let verdict = decide(&view, config, &mut stored, &mut |_| None);
        self.fitting_since = stored.enforcer.fitting_since;
        for event in &stored.unlogged {
            let Happening::Committed(decision) = &event.what else { continue };
            let Some(job) = decision.job.parse().ok().filter(|job| !self.followed.contains_key(job)) else {
                continue;
            };
            lines.push(would(decision));
            let (preempted, running) = Default::default();
            let mut followed =
                Followed { since: view.now, victims: decision.victims.len(), preempted, running };
            followed.outcome(&view, job);
            self.followed.insert(job, followed);
        }
        (round.view, round.notices) = (Some(view), verdict.notices);
        Ok(lines)
    }
}

fn would(decision: &Decision) -> String {
    let Decision { job, user, nodes, victims, .. } = decision;
    let victims = if victims.is_empty() { "nobody".to_owned() } else { victims.join(",") };
    format!("would commit hetjob {job} of {user} to {nodes}, and evict {victims}")
}

impl Followed {
    /// Takes in a look, and tells the end of the story once there is one.
    fn outcome(&mut self, view: &View, id: JobId) -> Option<String> {
        let job = view.job(id);
        let was_requeued =
            |run: &&RunId| view.job(run.job).is_some_and(|job| job.leader().restarts > run.restarts);
        self.preempted.extend(self.running.iter().filter(was_requeued));
        self.running.clear();
        for neighbour in
            view.cluster.jobs.iter().filter(|other| job.is_some_and(|job| shares_a_partition(job, other)))
        {
            let run = neighbour.run_id().filter(|&run| is_running(neighbour, run));
            self.running.extend(run);
            self.preempted.extend(run.filter(|_| preempt_time(neighbour).is_some()));
        }
        let story = match job {
            Some(job) if job.all_are(JobState::Running) => {
                let runs = job.components.iter().filter_map(|component| component.run.as_ref());
                let nodes = runs.fold(NodeSet::new(), |all, run| all | nodes_of(&run.allocation));
                format!("Slurm started hetjob {id} on {}", hostlist::fold(view.cluster.node_names(&nodes)))
            }
            Some(job) if job.components.iter().any(|it| it.state == JobState::Pending) => return None,
            _ => format!("hetjob {id} left the queue"),
        };
        let (waited, preempted, planned) = (view.now - self.since, self.preempted.len(), self.victims);
        Some(format!(
            "{story} {waited} s after that decision; evictions in its partitions: {preempted}, against {planned} in the plan"
        ))
    }
}

fn shares_a_partition(job: &Job, other: &Job) -> bool {
    let mut partitions = job.components.iter().flat_map(|component| &component.partitions);
    other.id != job.id
        && partitions.any(|name| other.components.iter().any(|it| it.partitions.contains(name)))
}
