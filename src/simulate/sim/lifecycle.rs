//! The life of a run: start, preemption, cleanup and requeue.

use std::mem;

use super::event::{EndCause, SimEvent};
use super::history::{LogKind, SimJobState};
use super::jobs::{ActiveJob, Signalled};
use super::state::SimCluster;
use super::usage::shares;
use crate::hostlist;
use crate::model::{
    Cluster, Eviction, Job, JobIdx, JobState, NodeId, NodeSet, Placement, PreemptAction, Run, RunId, Seconds,
    Share, Time, UNLIMITED_RUN, nodes_of, preempt_rules,
};
use crate::simulate::rng::{Purpose, rng_for};
use crate::simulate::workload::WorkloadIdx;

fn host_list<'a>(cluster: &Cluster, shares: impl Iterator<Item = &'a Share>) -> String {
    hostlist::fold(cluster.node_names(&shares.fold(NodeSet::new(), |all, share| all | &share.nodes)))
}

impl SimCluster<'_> {
    /// Starts a waiting job, with one placement for each component.
    pub fn start(&mut self, index: WorkloadIdx, placements: Vec<Placement>, time_limit: Seconds) {
        let Some(position) = self.queue_position(index) else { return };
        let mut job = self.queue.remove(position).job;
        let mut active = ActiveJob { index, ..ActiveJob::default() };
        for (offset, (component, placement)) in job.components.iter_mut().zip(placements).enumerate() {
            if component.partitions.len() > 1 {
                let got = vec![self.cluster.partitions[placement.partition].name.clone()];
                active.requested_partitions.push((offset, mem::replace(&mut component.partitions, got)));
            }
            let (start, end) = (self.now, self.now + time_limit);
            component.run = Some(Run { start, end, allocation: placement.allocation, ..Run::default() });
            component.state = JobState::Running;
        }
        let outcome = &mut self.history.outcomes[index];
        (outcome.start, outcome.first_start) = (Some(self.now), outcome.first_start.or(Some(self.now)));
        self.log(Some(index), |cluster| LogKind::Started { nodes: host_list(cluster, shares(&job)) });
        let run_time = self.setup.workload.job(index).run_time.min(time_limit);
        let position = self.occupy(active, job, self.now + run_time);
        self.waste.started(index, &self.cluster.jobs[position], &self.usage);
        self.update_dependents(index);
    }

    /// Takes over a job that ran, or cleaned up, when the snapshot was taken.
    pub(super) fn take_over_run(&mut self, index: WorkloadIdx, job: Job) {
        let runs = || job.components.iter().filter_map(|component| component.run.as_ref());
        let end = runs().map(|run| run.end).max().unwrap_or(self.now).min(self.now + UNLIMITED_RUN);
        let preempted = runs().any(|run| run.preempt_time.is_some());
        let eviction =
            preempted.then(|| preempt_rules::eviction_of(self.setup.cluster, &job, self.now)).flatten();
        let cleans_up = job.components.iter().all(|component| component.state != JobState::Running);
        self.history.outcomes[index].start = runs().map(|run| run.start).min();
        // A run that Slurm is preempting does not reach its end.
        let position =
            self.occupy(ActiveJob { index, ..ActiveJob::default() }, job, end + Time::from(preempted));
        if cleans_up {
            self.end_run(index, 1, EndCause::Finished);
        } else if let Some(eviction) = eviction {
            self.begin_grace(position, end, eviction.action);
            self.schedule(end, SimEvent::Kill(index, 1));
        }
    }

    fn occupy(&mut self, active: ActiveJob, job: Job, finish: Time) -> JobIdx {
        let reaches_limit = job.leader().run.as_ref().is_some_and(|run| run.end <= finish);
        let event = if reaches_limit && self.is_idealized() { SimEvent::TimeUp } else { SimEvent::Finish };
        let outcome = &mut self.history.outcomes[active.index];
        (outcome.state, outcome.starts) = (SimJobState::Running, outcome.starts + 1);
        self.schedule(finish, event(active.index, self.history.outcomes[active.index].starts));
        self.usage.add_allocated(&self.cluster, &job, 1);
        self.usage.add_kept(&job, 1);
        self.triggers.job_changed = true;
        self.active.push(active);
        self.cluster.jobs.push(job)
    }

    fn position_of(&self, index: WorkloadIdx) -> Option<JobIdx> {
        self.active.position(|active| active.index == index)
    }

    /// Where this very run is among `cluster.jobs`, if it has not begun to clean up.
    pub fn running(&self, run: RunId) -> Option<JobIdx> {
        let index = self.index_of(run.job);
        let runs = self.history.outcomes[index].state == SimJobState::Running;
        self.position_of(index).filter(|&position| runs && self.cluster.jobs[position].run_id() == Some(run))
    }

    /// When the grace of a signalled run ends.
    fn grace_end(&self, run: RunId) -> Option<Time> {
        self.active[self.running(run)?].signalled.map(|signalled| signalled.grace_end)
    }

    /// Signals the victims that have had no signal yet, to free the resources in `wanted`. Each is killed at
    /// the first time limit check after its grace time; the checks are `period` apart.
    pub fn signal(&mut self, by: WorkloadIdx, wanted: &[Placement], victims: &[Eviction], period: Seconds) {
        let mut signalled = Vec::new();
        for victim in victims {
            let unsignalled = self.running(victim.run).filter(|&at| self.active[at].signalled.is_none());
            let Some(position) = unsignalled else { continue };
            let (index, grace_end) = (self.active[position].index, self.now + victim.grace);
            self.begin_grace(position, grace_end, victim.action);
            let kill_at = if victim.grace == 0 { self.now } else { self.next_tick(grace_end, period) };
            self.schedule(kill_at, SimEvent::Kill(index, self.history.outcomes[index].starts));
            self.history.evictions += 1;
            self.history.outcomes[index].evictions += 1;
            self.log(Some(index), |_| LogKind::Signalled { by, grace: victim.grace });
            signalled.push(position);
        }
        for position in signalled {
            self.waste.track(by, wanted, &self.cluster.jobs[position], &self.usage);
        }
    }

    fn begin_grace(&mut self, position: JobIdx, grace_end: Time, action: PreemptAction) {
        self.active[position].signalled = Some(Signalled { grace_end, action });
        self.usage.add_kept(&self.cluster.jobs[position], -1);
        self.triggers.job_changed = true;
        self.livelocked = self.now > self.stall_deadline;
    }

    /// Sets a signalled run's `PreemptTime` and `EndTime`, as Slurm does for its own victims.
    pub fn show_preemption(&mut self, victim: RunId) {
        let Some((position, end)) = self.running(victim).zip(self.grace_end(victim)) else { return };
        for run in self.cluster.jobs[position].components.iter_mut().filter_map(|each| each.run.as_mut()) {
            (run.preempt_time, run.end) = (run.preempt_time.or(Some(self.now)), run.end.min(end));
        }
    }

    /// Kills a run whose grace time is over, without waiting for the next time limit check.
    pub fn kill_if_overdue(&mut self, run: RunId) {
        if self.grace_end(run).is_some_and(|end| end <= self.now) {
            let index = self.index_of(run.job);
            self.schedule(self.now, SimEvent::Kill(index, self.history.outcomes[index].starts));
        }
    }

    pub(super) fn cancel(&mut self, index: WorkloadIdx) {
        if let Some(position) = self.queue_position(index) {
            self.queue.remove(position);
            self.history.outcomes[index].state = SimJobState::Cancelled;
            self.log(Some(index), |_| LogKind::Cancelled);
            self.retire(index);
        } else if let Some(position) = self.position_of(index) {
            if mem::take(&mut self.active[position].requeue) {
                self.history.outcomes[index].state = SimJobState::Cancelled;
            }
            self.end_run(index, self.history.outcomes[index].starts, EndCause::Cancelled);
        }
    }

    /// Ends the job's run with this number, unless that run is over already.
    pub(super) fn end_run(&mut self, index: WorkloadIdx, run: u32, cause: EndCause) {
        let outcome = self.history.outcomes[index];
        let is_on = outcome.starts == run && outcome.state == SimJobState::Running;
        let Some(position) = self.position_of(index).filter(|_| is_on) else { return };
        self.account_for(position, cause);
        if self.active[position].signalled.is_none() {
            self.usage.add_kept(&self.cluster.jobs[position], -1);
        }
        let kill_wait = if cause == EndCause::Finished { 0 } else { self.setup.cluster.settings.kill_wait };
        match if self.is_idealized() { 0 } else { kill_wait + self.epilog(index) } {
            0 => self.vacate(position),
            length => self.begin_cleanup(position, length),
        }
    }

    fn account_for(&mut self, position: JobIdx, cause: EndCause) {
        let (job, active) = (&self.cluster.jobs[position], &mut self.active[position]);
        let (index, action) = (active.index, active.signalled.map(|signalled| signalled.action));
        let (kind, requeue) = match cause {
            EndCause::Finished => (LogKind::Finished, false),
            EndCause::Cancelled => (LogKind::Cancelled, false),
            EndCause::NodeFailed => (LogKind::LostNode, job.leader().requeueable),
            EndCause::Preempted => (LogKind::Preempted, action == Some(PreemptAction::Requeue)),
        };
        active.requeue = requeue;
        if cause == EndCause::Preempted {
            let lasted = self.now - self.history.outcomes[index].start.unwrap_or(self.now);
            let (cpus, gpus) = allocated(job);
            self.history.lost_cpu_seconds += cpus * lasted as f64;
            self.history.lost_gpu_seconds += gpus * lasted as f64;
        } else if cause == EndCause::Finished {
            self.count_work(position);
        }
        let (outcome, end) = (&mut self.history.outcomes[index], Some(self.now));
        match (requeue, cause) {
            (true, _) => (outcome.state, outcome.start) = (SimJobState::Waiting, None),
            (false, EndCause::Finished) => (outcome.state, outcome.end) = (SimJobState::Finished, end),
            (false, _) => (outcome.state, outcome.end) = (SimJobState::Cancelled, end),
        }
        self.log(Some(index), |_| kind);
    }

    pub(super) fn count_work(&mut self, position: JobIdx) {
        let start = self.history.outcomes[self.active[position].index].start.unwrap_or(self.now);
        let lasted = self.now - start.max(self.setup.workload.start);
        self.history.useful_cpu_seconds += allocated(&self.cluster.jobs[position]).0 * lasted as f64;
    }

    fn epilog(&self, index: WorkloadIdx) -> Seconds {
        let conditions = self.setup.conditions;
        let run = u64::from(index.raw()) << 32 | u64::from(self.history.outcomes[index].starts);
        rng_for(conditions.seed, Purpose::Cleanup, run).i64(conditions.cleanup.clone())
    }

    fn begin_cleanup(&mut self, position: JobIdx, length: Seconds) {
        for component in &mut self.cluster.jobs[position].components {
            component.state = JobState::Completing;
            component.run.iter_mut().for_each(|run| run.end = self.now);
        }
        self.mark_cleaning(self.nodes_at(position), true);
        self.schedule(self.now + length, SimEvent::Clean(self.active[position].index));
        self.triggers.job_changed = true;
    }

    fn nodes_at(&self, position: JobIdx) -> Vec<NodeId> {
        shares(&self.cluster.jobs[position]).flat_map(|share| &share.nodes).collect()
    }

    pub(super) fn finish_cleanup(&mut self, index: WorkloadIdx) {
        let Some(position) = self.position_of(index) else { return };
        self.mark_cleaning(self.nodes_at(position), false);
        self.vacate(position);
    }

    fn vacate(&mut self, position: JobIdx) {
        let (job, active) = (self.cluster.jobs.swap_remove(position), self.active.swap_remove(position));
        self.usage.add_allocated(&self.cluster, &job, -1);
        self.triggers.resources_freed = true;
        let (index, requeued) = (active.index, active.requeue);
        let nodes = |cluster: &Cluster| host_list(cluster, shares(&job));
        self.log(Some(index), |cluster| LogKind::CleanedUp { nodes: nodes(cluster), requeued });
        if requeued { self.requeue(job, active) } else { self.retire(index) }
    }

    fn requeue(&mut self, mut job: Job, active: ActiveJob) {
        for (offset, requested_partitions) in active.requested_partitions {
            job.components[offset].partitions = requested_partitions;
        }
        for component in &mut job.components {
            (component.state, component.run) = (JobState::Pending, None);
            component.restarts = component.restarts.saturating_add(1);
            if !self.is_idealized() {
                job.submit_time = self.now;
                component.eligible_time = Some(self.now + self.cluster.settings.requeue_delay);
            }
        }
        self.enqueue(active.index, job);
    }

    fn retire(&mut self, index: WorkloadIdx) {
        self.history.finished += 1;
        self.waste.abandoned(index);
        self.note_progress(self.now);
        self.update_dependents(index);
        self.triggers.resources_freed = true;
    }

    /// Rolls back a component that has only just been allocated. Its nodes run the epilog, and it loses its
    /// age and waits for the requeue delay.
    pub fn roll_back(&mut self, index: WorkloadIdx, offset: usize, placement: &Placement) {
        let Some(position) = self.queue_position(index) else { return };
        let eligible = self.now + self.cluster.settings.requeue_delay;
        self.queue[position].job.components[offset].eligible_time = Some(eligible);
        self.wake_at(eligible);
        self.clean_nodes(nodes_of(&placement.allocation).iter().collect(), self.epilog(index));
        self.history.rollbacks += 1;
        self.livelocked = self.now > self.stall_deadline;
        self.triggers.job_changed = true;
        self.log(Some(index), |cluster| LogKind::RolledBack {
            component: offset,
            nodes: host_list(cluster, placement.allocation.iter()),
        });
    }

    pub(super) fn clean_nodes(&mut self, nodes: Vec<NodeId>, length: Seconds) {
        self.mark_cleaning(nodes.clone(), true);
        self.schedule(self.now + length, SimEvent::NodesClean(nodes));
    }

    pub(super) fn mark_cleaning(&mut self, nodes: Vec<NodeId>, begins: bool) {
        for node in nodes {
            self.usage.clean(node, begins);
            self.cluster.nodes[node as usize].state.completing = self.usage.is_cleaning(node);
        }
        self.triggers.resources_freed |= !begins;
    }
}

/// The total CPUs and GPUs that are allocated to the job.
fn allocated(job: &Job) -> (f64, f64) {
    let each = job.components.iter().map(preempt_rules::allocated_cpus_and_gpus);
    each.fold((0.0, 0.0), |all, (cpus, gpus)| (all.0 + cpus as f64, all.1 + gpus as f64))
}
