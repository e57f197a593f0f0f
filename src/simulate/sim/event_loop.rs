//! Sets up a replay, advances its clock from event to event, and ends it.

use std::cmp::Reverse;

use super::event::{EndCause, SimEvent, Triggers};
use super::history::{History, LogKind, SimJobState};
use super::jobs::QueuedJob;
use super::needed::blocks_no_job;
use super::state::{Fidelity, STALL_LIMIT, SimCluster};
use super::usage::{self, UsageTotals};
use super::waste::WasteTracker;
use super::whole_nodes::WholeNodes;
use crate::model::{Cluster, IndexVec, Job, JobState, Ledger, NodeId, Outage, Time};
use crate::simulate::faults::Fault;
use crate::simulate::machine;
use crate::simulate::setup::ReplaySetup;
use crate::simulate::workload::WorkloadIdx;

impl<'a> SimCluster<'a> {
    /// `cluster` is the setup's, as the policy has adjusted it.
    pub fn new(setup: ReplaySetup<'a>, mut cluster: Cluster, fidelity: Fidelity) -> Self {
        let workload = setup.workload;
        (cluster.jobs, cluster.jobs_unknown) = (IndexVec::new(), false);
        let numbers = workload.present.iter().flat_map(|job| &job.components).map(|each| each.number);
        let numbers = numbers.chain(workload.present.iter().map(|job| job.id.number));
        let faults = setup.conditions.faults.iter();
        let next_number = numbers.max().unwrap_or(0).wrapping_add(1);
        let mut sim = Self {
            setup,
            now: workload.start,
            queue: Vec::new(),
            triggers: Triggers { arrival: true, resources_freed: true, job_changed: false },
            history: History::new(workload.records.len(), setup.conditions.logged),
            usage: UsageTotals::new(&cluster),
            ledger: Ledger::default(),
            fences: Vec::new(),
            clock_origin: workload.start,
            fidelity,
            active: IndexVec::new(),
            whole_nodes: WholeNodes::new(&cluster, workload).filter(|_| setup.conditions.shortcuts),
            waste: WasteTracker::default(),
            event_queue: faults.map(|&(at, fault)| Reverse((at, SimEvent::Fault(fault)))).collect(),
            arrived: workload.present.len(),
            present: workload.present.iter().enumerate().map(|(index, job)| (job.id, index.into())).collect(),
            numbers: Vec::new(),
            next_number,
            has_dependencies: workload.present.iter().any(Job::has_dependency),
            blocks_no_job: blocks_no_job(setup),
            ranked_at: workload.start,
            stall_deadline: workload.start + STALL_LIMIT,
            livelocked: false,
            cluster,
        };
        sim.take_over_snapshot();
        sim
    }

    fn take_over_snapshot(&mut self) {
        for (index, job) in self.setup.workload.present.iter().enumerate() {
            self.history.outcomes[index].arrived = true;
            match job.all_are(JobState::Pending) {
                true => self.enqueue(index.into(), job.clone()),
                false => self.take_over_run(index.into(), job.clone()),
            }
        }
        let unexplained = |&node: &NodeId| {
            self.cluster.nodes[node as usize].state.completing && !self.usage.is_cleaning(node)
        };
        let nodes: Vec<NodeId> = (0..self.cluster.nodes.len() as NodeId).filter(unexplained).collect();
        self.clean_nodes(nodes, *self.setup.conditions.cleanup.start());
        let edges =
            self.cluster.reservations.iter().flat_map(|reservation| [reservation.start, reservation.end]);
        for edge in edges.filter(|&edge| edge > self.now).collect::<Vec<_>>() {
            self.wake_at(edge);
        }
    }

    /// Moves on to the next event, or to `wake` if that is sooner. False when the replay is over.
    pub fn advance(&mut self, wake: Option<Time>) -> bool {
        let arrival = self.setup.workload.records.get(self.arrived).map(|record| record.arrival);
        let event = self.event_queue.peek().map(|Reverse((at, _))| *at);
        let Some(next) = [arrival, event, wake].into_iter().flatten().min() else { return false };
        let is_idle = self.cluster.jobs.is_empty();
        let is_stalled = next > self.stall_deadline && (is_idle || self.livelocked);
        if arrival.is_none() && (is_stalled || is_idle && self.queue.is_empty()) {
            return false;
        }
        let last = self.setup.conditions.length.map_or(next, |length| self.setup.workload.start + length);
        self.pass_time(next.min(last));
        if next > last {
            self.history.cut_short = true;
            return false;
        }
        self.admit_arrivals();
        while self.event_queue.peek().is_some_and(|Reverse((at, _))| *at <= self.now) {
            let Some(Reverse((_, event))) = self.event_queue.pop() else { break };
            let ends_early = matches!(event, SimEvent::Finish(..));
            self.handle_event(event);
            // The published simulations run a cycle after each early end, and that affects their results.
            if self.is_idealized() && ends_early {
                break;
            }
        }
        true
    }

    /// Ends the replay and completes its totals.
    pub fn into_history(mut self) -> History {
        for position in self.active.indices() {
            if self.cluster.jobs[position].leader().state == JobState::Running {
                self.count_work(position);
            }
        }
        for queued in self.queue.iter().filter(|queued| queued.job.has_dependency()) {
            self.history.outcomes[queued.index].state = SimJobState::Blocked;
        }
        self.history.wasted_evictions = self.waste.total(!self.history.cut_short);
        let waits = |queued: &&QueuedJob| self.history.outcomes[queued.index].state == SimJobState::Waiting;
        let is_idle = self.active.is_empty() && !self.history.cut_short;
        self.history.hetjobs_stranded =
            is_idle && self.queue.iter().filter(waits).any(|queued| queued.job.is_hetjob());
        self.history.end = self.now;
        self.history
    }

    fn pass_time(&mut self, until: Time) {
        let idle_nodes: f64 =
            self.fences.iter().map(|&(node, cpus)| self.usage.idle_fraction(node, cpus)).sum();
        self.history.fenced_idle_seconds += idle_nodes * (until - self.now) as f64;
        self.now = until;
    }

    fn admit_arrivals(&mut self) {
        let records = &self.setup.workload.records;
        while let Some(record) = records.get(self.arrived).filter(|record| record.arrival <= self.now) {
            let (index, leader) = (WorkloadIdx::new(self.arrived), self.next_number);
            let number = |offset| leader.wrapping_add(offset as u32);
            let job = record.job(machine::default_partition(&self.cluster), number);
            self.numbers.push(leader);
            self.next_number = number(record.components.len());
            self.arrived += 1;
            self.history.outcomes[index].arrived = true;
            self.log(Some(index), |_| LogKind::Submitted);
            self.enqueue(index, job);
            self.triggers.arrival = true;
        }
    }

    fn handle_event(&mut self, event: SimEvent) {
        match event {
            SimEvent::TimeUp(index, run) | SimEvent::Finish(index, run) => {
                self.end_run(index, run, EndCause::Finished)
            }
            SimEvent::Kill(index, run) => self.end_run(index, run, EndCause::Preempted),
            SimEvent::Clean(index) => self.finish_cleanup(index),
            SimEvent::NodesClean(nodes) => self.mark_cleaning(nodes, false),
            SimEvent::Fault(Fault::NodeDown(node)) => self.fail_node(node),
            SimEvent::Fault(Fault::NodeUp(node)) => {
                self.cluster.nodes[node as usize].state.outage = None;
                self.log(None, |cluster| LogKind::NodeUp(cluster.nodes[node as usize].name.clone()));
                self.triggers.resources_freed = true;
            }
            SimEvent::Fault(Fault::Cancel(index)) => self.cancel(index),
            SimEvent::Wake => self.triggers.resources_freed = true,
        }
    }

    fn fail_node(&mut self, node: NodeId) {
        self.cluster.nodes[node as usize].state.outage = Some(Outage::Down);
        self.log(None, |cluster| LogKind::NodeDown(cluster.nodes[node as usize].name.clone()));
        let jobs = self.cluster.jobs.iter().zip(&self.active);
        let hit = jobs.filter(|(job, _)| usage::shares(job).any(|share| share.nodes.contains(node)));
        for index in hit.map(|(_, active)| active.index).collect::<Vec<_>>() {
            self.end_run(index, self.history.outcomes[index].starts, EndCause::NodeFailed);
        }
        self.triggers.resources_freed = true;
    }
}
