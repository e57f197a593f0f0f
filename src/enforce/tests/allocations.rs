//! The fake slurmctld's priorities, and how it preempts for an allocation.

use super::slurmctld::{NODE_CPUS, Response, Slurmctld};
use crate::enforce::client::Candidates;
use crate::enforce::command::{Allocation, JobUpdate};
use crate::enforce::observed::nodes_held;
use crate::enforce::real_preemption::REQUEST_PRIORITY;
use crate::model::*;

pub const LOW_PRIORITY: u32 = 100;

impl Slurmctld {
    /// A new priority zeroes `Nice` and is fixed, and a fixed one makes Slurm ignore a new `Nice`.
    pub(super) fn update_priority(&mut self, id: JobId, fields: &JobUpdate) {
        if let Some(priority) = fields.priority {
            self.fixed_priorities.insert(id);
            let leader = &mut self.job_mut(id).components[0];
            (leader.priority, leader.nice) = (priority, 0);
        }
        if let Some(nice) = fields.nice.filter(|_| !self.fixed_priorities.contains(&id)) {
            let leader = &mut self.job_mut(id).components[0];
            (leader.priority, leader.nice) = ((i64::from(LOW_PRIORITY) - nice) as u32, nice);
        }
    }

    pub(super) fn release(&mut self, id: JobId) {
        self.fixed_priorities.remove(&id);
        self.update_priority(id, &JobUpdate { nice: Some(0), ..JobUpdate::default() });
        self.job_mut(id).components[0].blocked_reason = None;
    }

    fn nodes_named(&self, allocation: &Allocation) -> Vec<NodeId> {
        (0..)
            .zip(&self.cluster.nodes)
            .filter(|(_, node)| allocation.nodes.contains(&node.name))
            .map(|(id, _)| id)
            .collect()
    }

    fn takeable(&self, nodes: &[NodeId]) -> Vec<&Job> {
        let is_there =
            |job: &Job| nodes.iter().any(|&node| self.jobs_on(node).any(|(it, _)| it.id == job.id));
        let is_exposed = |it: &Component| {
            it.qos == "low" && it.state == JobState::Running && it.priority < REQUEST_PRIORITY
        };
        self.cluster
            .jobs
            .iter()
            .filter(|job| job.components.iter().all(is_exposed) && is_there(job))
            .collect()
    }

    pub fn candidates(&self, allocation: &Allocation) -> Candidates {
        self.reservation(&allocation.reservation).ok_or("Requested reservation is invalid")?;
        // Slurm lists a hetjob only for the nodes of its leader.
        let nodes = self.nodes_named(allocation);
        let leaders = self.takeable(&nodes).into_iter().map(Job::leader);
        let listed = leaders.filter(|leader| nodes.iter().any(|&node| nodes_held(leader).contains(node)));
        Ok(listed.map(|leader| leader.number).collect())
    }

    /// Takes the oldest jobs first, which are those that the planner spares.
    pub(super) fn allocate(&mut self, allocation: &Allocation) -> Response {
        self.candidates(allocation)?;
        let nodes = self.nodes_named(allocation);
        let tenants = || nodes.iter().flat_map(|&node| self.jobs_on(node));
        let all = NODE_CPUS * nodes.len() as u32;
        let mut lacking = (allocation.cpus.unwrap_or(all) + tenants().map(|(_, cpus)| cpus).sum::<u32>())
            .saturating_sub(all);
        let mut taken = Vec::new();
        for job in self.takeable(&nodes) {
            if lacking > 0 {
                lacking = lacking
                    .saturating_sub(tenants().filter(|(it, _)| it.id == job.id).map(|(_, cpus)| cpus).sum());
                taken.push(job.id);
            }
        }
        if lacking == 0 && tenants().all(|(job, _)| job.leader().state != JobState::Completing) {
            // A queued request that fits is granted, and ends at once.
            self.queued.retain(|queued| !taken.is_empty() || queued != allocation);
            taken.into_iter().for_each(|id| self.take(id));
        }
        Ok(())
    }

    fn take(&mut self, id: JobId) {
        if preempt_rules::preempt_time(self.job(id)).is_none() {
            self.taken.insert(self.job(id).run_id().unwrap());
        }
        self.preempt(id);
        let leader = self.job(id).leader();
        let is_due = leader.run.as_ref().unwrap().end <= self.now;
        let next = if leader.requeueable { JobState::Pending } else { JobState::Failed };
        let exits = !is_due && self.exit_on_signal.remove(&id);
        if is_due || exits {
            self.end(id, next, false);
        }
        if exits && self.holds_requeued && next == JobState::Pending {
            self.job_mut(id).components[0].blocked_reason =
                Some(PendingReason::Held("JobHoldMaxRequeue".into()));
        }
    }
}
