//! The virtual cluster: it runs jobs and keeps the books, and leaves every decision to a policy.

mod dependencies;
mod history;
mod lifecycle;
mod queue;
mod usage;
mod waste;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::faults::Fault;
use super::machine;
use super::scenario::Scenario;
use crate::model::{Cluster, JobId, JobState, Ledger, NodeId, Outage, Seconds, Time};
pub use history::{Fate, Happening, History, Standing, Step};
use lifecycle::{Ending, Holding};
pub use queue::{Piece, Waiting};
use usage::Usage;
use waste::Waste;

/// A job is starved for good when it has waited this long since any job arrived or finished.
const PATIENCE: Seconds = 7 * 86_400;

/// A job is known by its index in `Workload::records`.
pub struct World<'a> {
    pub scenario: Scenario<'a>,
    /// Between cycles, its jobs are those that hold resources.
    pub cluster: Cluster,
    pub now: Time,
    /// By index.
    pub queue: Vec<Waiting>,
    pub news: News,
    pub history: History,
    pub usage: Usage,
    pub ledger: Ledger,
    /// The CPUs that commitments keep on each node.
    pub fences: Vec<(NodeId, u32)>,
    /// The controller's periodic work falls on multiples of its period from here.
    pub clock_origin: Time,
    /// As in the literature: no cleanup, no requeue delay and no priorities.
    ideal: bool,
    /// One for each of `cluster.jobs`.
    holdings: Vec<Holding>,
    waste: Waste,
    agenda: BinaryHeap<Reverse<(Time, Event)>>,
    arrived: usize,
    /// The jobs of the snapshot.
    present: FxHashMap<JobId, usize>,
    /// The number of each job of the trace that has arrived. As in Slurm, each component has one.
    numbers: Vec<u32>,
    next_number: u32,
    has_dependencies: bool,
    ranked_at: Time,
    patient_until: Time,
    starving: bool,
}

/// What has changed since a policy last looked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct News {
    pub arrival: bool,
    /// Room came free, or a job became eligible.
    pub opening: bool,
    /// A job started, or began to end.
    pub stir: bool,
}

/// Those of one moment happen in this order. A run is named by its job and the number of starts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    TimeUp(usize, u32),
    Finish(usize, u32),
    Kill(usize, u32),
    Clean(usize),
    /// The cleanup after a job that is not seen.
    NodesClean(Vec<NodeId>),
    Fault(Fault),
    Opening,
}

impl<'a> World<'a> {
    /// `cluster` is the scenario's, as the policy has adjusted it.
    pub fn new(scenario: Scenario<'a>, mut cluster: Cluster, ideal: bool) -> Self {
        let workload = scenario.workload;
        (cluster.jobs.raw, cluster.jobs_unknown) = (Vec::new(), false);
        let numbers = workload
            .present
            .iter()
            .flat_map(|job| job.components.iter().map(|each| each.number).chain([job.id.number]));
        let next_number = numbers.max().unwrap_or(0).wrapping_add(1);
        let mut world = Self {
            scenario,
            now: workload.start,
            queue: Vec::new(),
            news: News { arrival: true, opening: true, stir: false },
            history: History::new(workload.records.len(), scenario.conditions.logged),
            usage: Usage::new(&cluster),
            ledger: Ledger::default(),
            fences: Vec::new(),
            clock_origin: workload.start,
            ideal,
            holdings: Vec::new(),
            waste: Waste::default(),
            agenda: scenario
                .conditions
                .faults
                .iter()
                .map(|&(at, fault)| Reverse((at, Event::Fault(fault))))
                .collect(),
            arrived: workload.present.len(),
            present: workload.present.iter().enumerate().map(|(index, job)| (job.id, index)).collect(),
            numbers: Vec::new(),
            next_number,
            has_dependencies: workload.present.iter().any(crate::model::Job::has_dependency),
            ranked_at: workload.start,
            patient_until: workload.start + PATIENCE,
            starving: false,
            cluster,
        };
        world.take_over_snapshot();
        world
    }

    fn take_over_snapshot(&mut self) {
        for (index, job) in self.scenario.workload.present.iter().enumerate() {
            self.history.fates[index].arrived = true;
            match job.all_are(JobState::Pending) {
                true => self.enqueue(index, job.clone()),
                false => self.adopt(index, job.clone()),
            }
        }
        let unexplained = |&node: &NodeId| {
            self.cluster.nodes[node as usize].state.completing && !self.usage.is_cleaning(node)
        };
        let nodes: Vec<NodeId> = (0..self.cluster.nodes.len() as NodeId).filter(unexplained).collect();
        self.clean_nodes(nodes, *self.scenario.conditions.cleanup.start());
        let edges =
            self.cluster.reservations.iter().flat_map(|reservation| [reservation.start, reservation.end]);
        for edge in edges.filter(|&edge| edge > self.now).collect::<Vec<_>>() {
            self.expect_opening(edge);
        }
    }

    /// Moves on to the next event, or to `wake` if that is sooner. False when the replay is over.
    pub fn advance(&mut self, wake: Option<Time>) -> bool {
        let arrival = self.scenario.workload.records.get(self.arrived).map(|record| record.arrival);
        let event = self.agenda.peek().map(|Reverse((at, _))| *at);
        let Some(next) = [arrival, event, wake].into_iter().flatten().min() else { return false };
        let is_idle = self.cluster.jobs.is_empty();
        let is_hopeless = next > self.patient_until && (is_idle || self.starving);
        if arrival.is_none() && (is_hopeless || is_idle && self.queue.is_empty()) {
            return false;
        }
        let last =
            self.scenario.conditions.length.map_or(next, |length| self.scenario.workload.start + length);
        self.pass_time(next.min(last));
        if next > last {
            self.history.cut_short = true;
            return false;
        }
        self.admit_arrivals();
        while self.agenda.peek().is_some_and(|Reverse((at, _))| *at <= self.now) {
            let Some(Reverse((_, event))) = self.agenda.pop() else { break };
            let ends_early = matches!(event, Event::Finish(..));
            self.happen(event);
            // In the published simulations each of these has a cycle of its own, which moves the results.
            if self.ideal && ends_early {
                break;
            }
        }
        true
    }

    /// Closes the books.
    pub fn into_history(mut self) -> History {
        for position in 0..self.holdings.len() {
            if self.cluster.jobs[position].leader().state == JobState::Running {
                self.count_work(position);
            }
        }
        for waiting in self.queue.iter().filter(|waiting| waiting.job.has_dependency()) {
            self.history.fates[waiting.index].standing = Standing::Blocked;
        }
        self.history.wasted_evictions = self.waste.total(!self.history.cut_short);
        let waits = |waiting: &&Waiting| self.history.fates[waiting.index].standing == Standing::Waiting;
        let is_idle = self.holdings.is_empty() && !self.history.cut_short;
        self.history.hetjobs_stranded =
            is_idle && self.queue.iter().filter(waits).any(|waiting| waiting.job.is_hetjob());
        self.history.end = self.now;
        self.history
    }

    pub fn index_of(&self, job: JobId) -> usize {
        let in_trace = || self.numbers.partition_point(|&number| number < job.number);
        self.present.get(&job).copied().unwrap_or_else(|| self.scenario.workload.present.len() + in_trace())
    }

    /// The first moment from `at` on when work with this period is done.
    pub fn next_round(&self, at: Time, period: Seconds) -> Time {
        at + (self.clock_origin - at).rem_euclid(period.max(1))
    }

    /// Time alone changes no record, so the controller notices only at its next periodic pass.
    pub fn expect_opening(&mut self, at: Time) {
        let period = if self.ideal { 1 } else { self.cluster.settings.backfill.main_interval };
        self.schedule(self.next_round(at, period), Event::Opening);
    }

    fn schedule(&mut self, at: Time, event: Event) {
        self.agenda.push(Reverse((at.max(self.now), event)));
    }

    fn pass_time(&mut self, until: Time) {
        let idle_nodes: f64 = self.fences.iter().map(|&(node, cpus)| self.usage.idle_part(node, cpus)).sum();
        self.history.fenced_idle += idle_nodes * (until - self.now) as f64;
        self.now = until;
    }

    fn note_progress(&mut self, at: Time) {
        self.patient_until = self.patient_until.max(at + PATIENCE);
        self.starving = false;
    }

    fn admit_arrivals(&mut self) {
        let records = &self.scenario.workload.records;
        while let Some(record) = records.get(self.arrived).filter(|record| record.arrival <= self.now) {
            let (index, leader) = (self.arrived, self.next_number);
            let number = |offset| leader.wrapping_add(offset as u32);
            let job = record.job(machine::default_partition(&self.cluster), number);
            self.numbers.push(leader);
            self.next_number = number(record.parts.len());
            self.arrived += 1;
            self.history.fates[index].arrived = true;
            self.log(Some(index), |_| Step::Submitted);
            self.enqueue(index, job);
            self.news.arrival = true;
        }
    }

    fn happen(&mut self, event: Event) {
        match event {
            Event::TimeUp(index, run) | Event::Finish(index, run) => {
                self.end_run(index, run, Ending::Finished)
            }
            Event::Kill(index, run) => self.end_run(index, run, Ending::Evicted),
            Event::Clean(index) => self.clear(index),
            Event::NodesClean(nodes) => self.mark_cleaning(nodes, false),
            Event::Fault(Fault::NodeDown(node)) => self.fail(node),
            Event::Fault(Fault::NodeUp(node)) => {
                self.cluster.nodes[node as usize].state.outage = None;
                self.log(None, |cluster| Step::NodeUp(cluster.nodes[node as usize].name.clone()));
                self.news.opening = true;
            }
            Event::Fault(Fault::Cancel(index)) => self.cancel(index),
            Event::Opening => self.news.opening = true,
        }
    }

    fn fail(&mut self, node: NodeId) {
        self.cluster.nodes[node as usize].state.outage = Some(Outage::Down);
        self.log(None, |cluster| Step::NodeDown(cluster.nodes[node as usize].name.clone()));
        let jobs = self.cluster.jobs.iter().zip(&self.holdings);
        let hit = jobs.filter(|(job, _)| usage::shares(job).any(|share| share.nodes.contains(node)));
        for index in hit.map(|(_, holding)| holding.index).collect::<Vec<_>>() {
            self.end_run(index, self.history.fates[index].starts, Ending::NodeFailed);
        }
        self.news.opening = true;
    }

    /// `step` is only worked out when there is a log.
    pub fn log(&mut self, job: Option<usize>, step: impl FnOnce(&Cluster) -> Step) {
        if let Some(log) = &mut self.history.log {
            log.push(Happening { time: self.now, job, step: step(&self.cluster) });
        }
    }
}
