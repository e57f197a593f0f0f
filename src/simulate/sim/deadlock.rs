//! Ends stock Slurm's deadlock of hetjobs, as an operator would.
//!
//! A rollback puts one component behind its siblings. Two hetjobs can then each have the backfill reservation
//! that the other needs, for ever, and every job that arrives later waits behind them.

use super::history::LogKind;
use super::state::SimCluster;
use crate::model::Job;

impl SimCluster<'_> {
    /// To be called after a backfill cycle. If that has left the partitions of a rolled-back hetjob wholly
    /// idle, its components get their age back. When the last job has arrived, the replay may as well end so.
    pub fn end_deadlock(&mut self) {
        let is_stranded = |job: &Job| job.is_hetjob() && is_split(job) && self.has_idle_partitions(job);
        let stranded = Vec::from_iter((0..self.queue.len()).filter(|&at| is_stranded(&self.queue[at].job)));
        if stranded.is_empty() || self.arrived == self.setup.workload.records.len() || self.waits_for_a_time()
        {
            return;
        }
        for position in stranded {
            let components = &mut self.queue[position].job.components;
            let eldest =
                components.iter().map(|each| (each.eligible_time, each.priority)).min().unwrap_or_default();
            components.iter_mut().for_each(|each| (each.eligible_time, each.priority) = eldest);
            self.log(Some(self.queue[position].index), |_| LogKind::Reordered);
        }
        self.history.deadlocks += 1;
        self.triggers.job_changed = true;
    }

    fn has_idle_partitions(&self, job: &Job) -> bool {
        let names = job.components.iter().flat_map(|component| &component.partitions);
        let mut nodes = names.filter_map(|name| self.cluster.partition(name)).flat_map(|it| &it.nodes);
        nodes.all(|node| self.usage.is_idle(node) && self.cluster.nodes[node as usize].state.outage.is_none())
    }

    /// Whether the end of a reservation or of a requeue delay may yet change the plan.
    fn waits_for_a_time(&self) -> bool {
        let soon = self.now + 1..=self.now + self.cluster.settings.requeue_delay;
        self.cluster.reservations.iter().any(|reservation| reservation.end > self.now)
            || self
                .queue
                .iter()
                .filter_map(|queued| queued.job.begin_time())
                .any(|begins| soon.contains(&begins))
    }
}

/// Whether its components differ in age, and so may lie apart in the queue.
fn is_split(job: &Job) -> bool {
    job.components.iter().any(|component| component.eligible_time != job.leader().eligible_time)
}
