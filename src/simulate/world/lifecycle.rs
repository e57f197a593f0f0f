//! A run from its start through signal and cleanup, and back to the queue.

use std::mem;

use super::usage::{amount, shares};
use super::{Event, Standing, Step, World};
use crate::hostlist;
use crate::model::preempt_rules;
use crate::model::{
    Cluster, Eviction, Job, JobState, NodeId, NodeSet, Placement, PreemptAction, Run, RunId, Seconds, Share,
    Time, UNLIMITED_RUN,
};
use crate::simulate::chance::{Purpose, dice};

/// What the world knows of a job that holds resources.
#[derive(Default)]
pub struct Holding {
    pub index: usize,
    /// Once it is signalled: when its grace ends, and what then becomes of it.
    doom: Option<(Time, PreemptAction)>,
    requeue: bool,
    /// The partitions that each component asked for, where there were several.
    asked: Vec<(usize, Vec<String>)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Finished,
    Evicted,
    NodeFailed,
    Cancelled,
}

fn host_list<'a>(cluster: &Cluster, shares: impl Iterator<Item = &'a Share>) -> String {
    hostlist::fold(cluster.node_names(&shares.fold(NodeSet::new(), |all, share| all | &share.nodes)))
}

impl World<'_> {
    /// Starts a waiting job, with one placement for each component.
    pub fn start(&mut self, index: usize, placements: Vec<Placement>, time_limit: Seconds) {
        let Some(place) = self.place_of(index) else { return };
        let mut job = self.queue.remove(place).job;
        let mut holding = Holding { index, ..Holding::default() };
        for (offset, (component, placement)) in job.components.iter_mut().zip(placements).enumerate() {
            if component.partitions.len() > 1 {
                let got = vec![self.cluster.partitions[placement.partition].name.clone()];
                holding.asked.push((offset, mem::replace(&mut component.partitions, got)));
            }
            let (start, end) = (self.now, self.now + time_limit);
            component.run = Some(Run { start, end, preempt_time: None, allocation: placement.allocation });
            component.state = JobState::Running;
        }
        let fate = &mut self.history.fates[index];
        (fate.start, fate.first_start) = (Some(self.now), fate.first_start.or(Some(self.now)));
        self.log(Some(index), |cluster| Step::Started { nodes: host_list(cluster, shares(&job)) });
        let run_time = self.scenario.workload.records[index].run_time.min(time_limit);
        let position = self.occupy(holding, job, self.now + run_time);
        self.waste.started(index, &self.cluster.jobs[position], &self.usage);
        self.settle_dependencies(index);
    }

    /// Takes over a job that ran, or cleaned up, when the snapshot was taken.
    pub(super) fn adopt(&mut self, index: usize, job: Job) {
        let runs = || job.components.iter().filter_map(|component| component.run.as_ref());
        let end = runs().map(|run| run.end).max().unwrap_or(self.now).min(self.now + UNLIMITED_RUN);
        let preempted = runs().any(|run| run.preempt_time.is_some());
        let eviction =
            preempted.then(|| preempt_rules::eviction_of(self.scenario.cluster, &job, self.now)).flatten();
        let cleans_up = job.components.iter().all(|component| component.state != JobState::Running);
        self.history.fates[index].start = runs().map(|run| run.start).min();
        // A run that Slurm is preempting does not reach its end.
        let position = self.occupy(Holding { index, ..Holding::default() }, job, end + Time::from(preempted));
        if cleans_up {
            self.end_run(index, 1, Ending::Finished);
        } else if let Some(eviction) = eviction {
            self.doom(position, end, eviction.action);
            self.schedule(end, Event::Kill(index, 1));
        }
    }

    fn occupy(&mut self, holding: Holding, job: Job, finish: Time) -> usize {
        let fate = &mut self.history.fates[holding.index];
        (fate.standing, fate.starts) = (Standing::Running, fate.starts + 1);
        let is_time_up = self.ideal && job.leader().run.as_ref().is_some_and(|run| run.end <= finish);
        let event = if is_time_up { Event::TimeUp } else { Event::Finish }(holding.index, fate.starts);
        self.schedule(finish, event);
        self.usage.hold(&self.cluster, &job, 1);
        self.usage.keep(&job, 1);
        self.cluster.jobs.push(job);
        self.holdings.push(holding);
        self.news.stir = true;
        self.holdings.len() - 1
    }

    fn position_of(&self, index: usize) -> Option<usize> {
        self.holdings.iter().position(|holding| holding.index == index)
    }

    /// Where this very run is among `cluster.jobs`, if it has not begun to clean up.
    pub fn running(&self, run: RunId) -> Option<usize> {
        let index = self.index_of(run.job);
        let runs = self.history.fates[index].standing == Standing::Running;
        self.position_of(index).filter(|&position| runs && self.cluster.jobs[position].run_id() == Some(run))
    }

    /// When the grace of a signalled run ends.
    fn grace_end(&self, run: RunId) -> Option<Time> {
        self.holdings[self.running(run)?].doom.map(|(end, _)| end)
    }

    /// Signals those victims that are not signalled yet, to make room for `wanted`. Each is killed at
    /// the first multiple of `sweep` after its grace.
    pub fn signal(&mut self, preemptor: usize, wanted: &[Placement], victims: &[Eviction], sweep: Seconds) {
        let mut signalled = Vec::new();
        for victim in victims {
            let Some(position) = self.running(victim.run).filter(|&at| self.holdings[at].doom.is_none())
            else {
                continue;
            };
            let (index, grace_end) = (self.holdings[position].index, self.now + victim.grace);
            self.doom(position, grace_end, victim.action);
            let kill_at = if victim.grace == 0 { self.now } else { self.next_round(grace_end, sweep) };
            self.schedule(kill_at, Event::Kill(index, self.history.fates[index].starts));
            self.history.evictions += 1;
            self.history.fates[index].evictions += 1;
            self.log(Some(index), |_| Step::Signalled { by: preemptor, grace: victim.grace });
            signalled.push(position);
        }
        for position in signalled {
            self.waste.claim(preemptor, wanted, &self.cluster.jobs[position], &self.usage);
        }
    }

    fn doom(&mut self, position: usize, grace_end: Time, action: PreemptAction) {
        self.holdings[position].doom = Some((grace_end, action));
        self.usage.keep(&self.cluster.jobs[position], -1);
        self.news.stir = true;
        self.starving = self.now > self.patient_until;
    }

    /// Marks a signalled run as Slurm marks its own victims.
    pub fn show_preemption(&mut self, victim: RunId) {
        let Some((position, end)) = self.running(victim).zip(self.grace_end(victim)) else { return };
        for run in self.cluster.jobs[position].components.iter_mut().filter_map(|each| each.run.as_mut()) {
            (run.preempt_time, run.end) = (run.preempt_time.or(Some(self.now)), run.end.min(end));
        }
    }

    /// Ends a run whose grace is over, without waiting for the sweep.
    pub fn kill_if_overdue(&mut self, run: RunId) {
        if self.grace_end(run).is_some_and(|end| end <= self.now) {
            let index = self.index_of(run.job);
            self.schedule(self.now, Event::Kill(index, self.history.fates[index].starts));
        }
    }

    pub(super) fn cancel(&mut self, index: usize) {
        if let Some(place) = self.place_of(index) {
            self.queue.remove(place);
            self.history.fates[index].standing = Standing::Cancelled;
            self.log(Some(index), |_| Step::Cancelled);
            self.leave(index);
        } else if let Some(position) = self.position_of(index) {
            if mem::take(&mut self.holdings[position].requeue) {
                self.history.fates[index].standing = Standing::Cancelled;
            }
            self.end_run(index, self.history.fates[index].starts, Ending::Cancelled);
        }
    }

    /// Does nothing if that run is over already.
    pub(super) fn end_run(&mut self, index: usize, run: u32, ending: Ending) {
        let fate = self.history.fates[index];
        let is_on = fate.starts == run && fate.standing == Standing::Running;
        let Some(position) = self.position_of(index).filter(|_| is_on) else { return };
        self.account_for(position, ending);
        if self.holdings[position].doom.is_none() {
            self.usage.keep(&self.cluster.jobs[position], -1);
        }
        let kill_wait = if ending == Ending::Finished { 0 } else { self.scenario.cluster.settings.kill_wait };
        match if self.ideal { 0 } else { kill_wait + self.epilog(index) } {
            0 => self.vacate(position),
            length => self.begin_cleanup(position, length),
        }
    }

    fn account_for(&mut self, position: usize, ending: Ending) {
        let (job, holding) = (&self.cluster.jobs[position], &mut self.holdings[position]);
        let index = holding.index;
        let (step, requeue) = match ending {
            Ending::Finished => (Step::Finished, false),
            Ending::Cancelled => (Step::Cancelled, false),
            Ending::NodeFailed => (Step::LostNode, job.leader().requeueable),
            Ending::Evicted => (Step::Evicted, matches!(holding.doom, Some((_, PreemptAction::Requeue)))),
        };
        holding.requeue = requeue;
        let fate = &mut self.history.fates[index];
        match ending {
            Ending::Finished => self.count_work(position),
            Ending::Evicted => {
                let (lasted, [cpus, gpus]) = (self.now - fate.start.unwrap_or(self.now), held(job));
                self.history.lost_cpu += cpus * lasted as f64;
                self.history.lost_gpu += gpus * lasted as f64;
            }
            Ending::NodeFailed | Ending::Cancelled => {}
        }
        let fate = &mut self.history.fates[index];
        match (requeue, ending) {
            (true, _) => (fate.standing, fate.start) = (Standing::Waiting, None),
            (false, Ending::Finished) => (fate.standing, fate.end) = (Standing::Finished, Some(self.now)),
            (false, _) => (fate.standing, fate.end) = (Standing::Cancelled, Some(self.now)),
        }
        self.log(Some(index), |_| step);
    }

    pub(super) fn count_work(&mut self, position: usize) {
        let start = self.history.fates[self.holdings[position].index].start.unwrap_or(self.now);
        let lasted = self.now - start.max(self.scenario.workload.start);
        self.history.useful_work += held(&self.cluster.jobs[position])[0] * lasted as f64;
    }

    fn epilog(&self, index: usize) -> Seconds {
        let conditions = self.scenario.conditions;
        let run = (index as u64) << 32 | u64::from(self.history.fates[index].starts);
        dice(conditions.seed, Purpose::Cleanup, run).i64(conditions.cleanup.clone())
    }

    fn begin_cleanup(&mut self, position: usize, length: Seconds) {
        for component in &mut self.cluster.jobs[position].components {
            component.state = JobState::Completing;
            component.run.iter_mut().for_each(|run| run.end = self.now);
        }
        self.mark_cleaning(self.nodes_at(position), true);
        self.schedule(self.now + length, Event::Clean(self.holdings[position].index));
        self.news.stir = true;
    }

    fn nodes_at(&self, position: usize) -> Vec<NodeId> {
        shares(&self.cluster.jobs[position]).flat_map(|share| &share.nodes).collect()
    }

    pub(super) fn clear(&mut self, index: usize) {
        let Some(position) = self.position_of(index) else { return };
        self.mark_cleaning(self.nodes_at(position), false);
        self.vacate(position);
    }

    fn vacate(&mut self, position: usize) {
        let (job, holding) =
            (self.cluster.jobs.swap_remove(position.into()), self.holdings.swap_remove(position));
        self.usage.hold(&self.cluster, &job, -1);
        self.news.opening = true;
        let cleaned = |cluster: &Cluster| Step::CleanedUp {
            nodes: host_list(cluster, shares(&job)),
            requeued: holding.requeue,
        };
        self.log(Some(holding.index), cleaned);
        match holding.requeue {
            true => self.requeue(job, holding),
            false => self.leave(holding.index),
        }
    }

    fn requeue(&mut self, mut job: Job, holding: Holding) {
        for (offset, asked) in holding.asked {
            job.components[offset].partitions = asked;
        }
        for component in &mut job.components {
            (component.state, component.run) = (JobState::Pending, None);
            component.restarts = component.restarts.saturating_add(1);
            if !self.ideal {
                job.submit_time = self.now;
                component.eligible_time = Some(self.now + self.cluster.settings.requeue_delay);
            }
        }
        self.enqueue(holding.index, job);
    }

    fn leave(&mut self, index: usize) {
        self.history.finished += 1;
        self.waste.abandoned(index);
        self.note_progress(self.now);
        self.settle_dependencies(index);
        self.news.opening = true;
    }

    /// Takes back a component that had only just got its nodes. They run the epilog, and it loses its
    /// age and waits out the requeue delay.
    pub fn roll_back(&mut self, index: usize, offset: usize, placement: &Placement) {
        let Some(place) = self.place_of(index) else { return };
        let eligible = self.now + self.cluster.settings.requeue_delay;
        self.queue[place].job.components[offset].eligible_time = Some(eligible);
        self.expect_opening(eligible);
        self.clean_nodes(
            placement.allocation.iter().flat_map(|share| &share.nodes).collect(),
            self.epilog(index),
        );
        self.history.rollbacks += 1;
        self.starving = self.now > self.patient_until;
        self.news.stir = true;
        self.log(Some(index), |cluster| Step::RolledBack {
            component: offset,
            nodes: host_list(cluster, placement.allocation.iter()),
        });
    }

    pub(super) fn clean_nodes(&mut self, nodes: Vec<NodeId>, length: Seconds) {
        self.mark_cleaning(nodes.clone(), true);
        self.schedule(self.now + length, Event::NodesClean(nodes));
    }

    pub(super) fn mark_cleaning(&mut self, nodes: Vec<NodeId>, begins: bool) {
        for node in nodes {
            self.usage.clean(node, begins);
            self.cluster.nodes[node as usize].state.completing = self.usage.is_cleaning(node);
        }
        self.news.opening |= !begins;
    }
}

/// CPUs and GPUs in all.
fn held(job: &Job) -> [f64; 2] {
    [0, 1].map(|kind| {
        shares(job).map(|share| amount(&share.each)[kind] as f64 * share.nodes.len() as f64).sum()
    })
}
