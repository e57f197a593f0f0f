//! The nodes that are taken when a cycle begins, and until when.

use std::cmp::Reverse;

use super::bits::{NodeBits, add_nodes, overlaps};
use super::machine::UniformMachine;
use crate::model::{Eviction, JobState, RunId, Seconds, Stage, Time};
use crate::planner::is_freshly_completing;
use crate::simulate::sim::plan::SimCycle;
use crate::simulate::sim::usage::shares;

/// The jobs that run or clean up, and the nodes that are down or completing.
pub struct ActiveJobs {
    /// The nodes of the job at each position of the cluster, as last seen.
    runs: Vec<(Option<RunId>, Vec<u64>)>,
    /// The latest end first.
    pub holders: Vec<Holder>,
    /// The grace time of the jobs that can be preempted, if there is any.
    pub grace: Option<Seconds>,
    pub down: Vec<u64>,
    pub completing: Vec<u64>,
}

/// One active job.
#[derive(Clone, Copy)]
pub struct Holder {
    pub end: Time,
    /// It can be preempted, or is being preempted.
    pub is_preemptee: bool,
    /// It is cleaning up, and expected to be done soon.
    pub is_leaving: bool,
    position: usize,
}

impl Holder {
    /// Whether a job that preempts counts on its nodes.
    pub fn may_go(&self) -> bool {
        self.is_preemptee || self.is_leaving
    }
}

impl ActiveJobs {
    pub fn new(machine: &UniformMachine) -> Self {
        let (down, completing) = (machine.no_nodes(), machine.no_nodes());
        Self { runs: Vec::new(), holders: Vec::new(), grace: None, down, completing }
    }

    pub fn nodes_of(&self, holder: &Holder) -> &NodeBits {
        &self.runs[holder.position].1
    }

    /// The jobs on any of these nodes, the latest end first.
    pub fn on(&self, nodes: &NodeBits) -> impl Iterator<Item = &Holder> {
        self.holders.iter().filter(move |holder| overlaps(self.nodes_of(holder), nodes))
    }

    pub fn has_run(&self, run: RunId) -> bool {
        self.runs[..self.holders.len()].iter().any(|(known, _)| *known == Some(run))
    }

    /// Reads the cluster, with the victims of `evictions` ending after their grace time.
    pub fn load<'a>(
        &mut self,
        cycle: &SimCycle,
        machine: &UniformMachine,
        evictions: impl Iterator<Item = &'a Eviction>,
    ) {
        let (cluster, now, kill_wait) = (cycle.cluster, cycle.now, cycle.cluster.settings.kill_wait);
        let evictions = Vec::from_iter(evictions.filter(|eviction| eviction.stage != Stage::Gone));
        self.holders.clear();
        for (position, job) in cluster.jobs.raw[..cycle.active_jobs()].iter().enumerate() {
            let (leader, id) = (job.leader(), job.run_id());
            if position == self.runs.len() {
                self.runs.push((None, machine.no_nodes()));
            }
            let (known, nodes) = &mut self.runs[position];
            if *known != id {
                *known = id;
                nodes.fill(0);
                shares(job).for_each(|share| add_nodes(nodes, &share.nodes));
            }
            let Some(run) = &leader.run else { continue };
            let eviction = evictions.iter().find(|eviction| Some(eviction.run) == id);
            let gone = eviction.map_or(Time::MAX, |it| it.signalled_at.unwrap_or(now) + it.grace + kill_wait);
            let is_running = leader.state == JobState::Running;
            let own_end = if is_running { run.end + run.preempt_time.map_or(0, |_| kill_wait) } else { now };
            let is_leaving = is_freshly_completing(leader, now);
            let is_victim = eviction.is_some() || run.preempt_time.is_some();
            let is_preemptee =
                (is_running || (is_leaving && is_victim)) && machine.is_preemptible(cluster, job);
            self.holders.push(Holder {
                end: own_end.min(gone).max(now + 1),
                is_preemptee,
                is_leaving,
                position,
            });
        }
        self.holders.sort_unstable_by_key(|holder| Reverse(holder.end));
        let preemptible =
            machine.preemptible.filter(|_| self.holders.iter().any(|holder| holder.is_preemptee));
        self.grace = preemptible.map(|qos| cluster.qos[qos].grace_time);
        for (word, nodes) in cluster.nodes.chunks(64).enumerate() {
            let (mut down, mut completing) = (0, 0);
            for node in nodes.iter().rev() {
                down = down << 1 | u64::from(node.state.outage.is_some());
                completing = completing << 1 | u64::from(node.state.completing);
            }
            (self.down[word], self.completing[word]) = (down, completing);
        }
    }
}
