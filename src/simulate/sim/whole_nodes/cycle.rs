//! One cycle on whole nodes. It follows `planner/cycle.rs` and `planner/decide.rs`.

use std::cmp::Reverse;

use super::active::ActiveJobs;
use super::bits::{add_nodes, choose_lowest, count, nodes_in, unite};
use super::busy::{BusyNodes, View};
use super::commitments::still_waiting;
use super::machine::{Demand, UniformMachine};
use crate::model::{
    Change, Cluster, HetjobPriority, Job, Ledger, NodeSet, Placement, Seconds, Slot, State, Time,
};
use crate::planner::COMMIT_AHEAD;
use crate::simulate::sim::plan::{Needed, SimCycle, SimEntry, SimPlan, Wait};
use crate::simulate::workload::Workload;

/// After this many jobs that the planner had to decide, it gets the rest of the cycle too.
const MAX_HANDOVERS: usize = 2;

/// Whether a job can be preempted, its priority, its submit time and its number.
type Rank = (bool, Reverse<u32>, Time, u32);

/// Plans cycles as the planner would. Its buffers are reused from one to the next.
pub struct WholeNodes {
    machine: UniformMachine,
    active: ActiveJobs,
    busy: BusyNodes,
    /// The nodes of the latest start that was found.
    chosen: Vec<u64>,
    /// Positions in `SimCycle::pending`.
    order: Vec<(Rank, usize)>,
}

/// A job whose decision is left to the planner, because it may be able to preempt now.
struct MayPreempt;

/// What the cycle has spent of `bf_max_job_test` and `bf_job_part_count_reserve`.
#[derive(Default)]
struct Spent {
    tests: u32,
    reservations: u32,
}

impl WholeNodes {
    /// `None` unless the shortcut holds for this replay.
    pub fn new(cluster: &Cluster, workload: &Workload) -> Option<Self> {
        let machine = UniformMachine::of(cluster, workload)?;
        let (active, busy, chosen) =
            (ActiveJobs::new(&machine), BusyNodes::new(&machine), machine.no_nodes());
        Some(Self { machine, active, busy, chosen, order: Vec::new() })
    }

    /// Gives the needed entries of `cycle.run()`.
    pub fn plan(&mut self, cycle: &SimCycle) -> SimPlan {
        let SimCycle { policy, ledger, .. } = cycle;
        let names_jobs =
            !(policy.protected.is_empty() && policy.starving.is_empty() && policy.refusals.is_empty());
        if names_jobs || !ledger.backoffs.is_empty() || !ledger.stuck_nodes.is_empty() {
            return cycle.run();
        }
        self.active.load(cycle, &self.machine, ledger.evictions.iter());
        let mut plan = match still_waiting(cycle, &self.machine, &self.active) {
            Some(entries) => SimPlan { entries, ..SimPlan::default() },
            None => self.ask_planner(cycle, None),
        };
        if plan.changes.iter().any(|change| !matches!(change, Change::Started(_))) {
            return cycle.run();
        }
        self.order_queue(cycle, &plan.entries);
        plan.entries.reserve(self.order.len());
        self.begin_from(cycle, &plan);
        let (mut spent, mut handovers) = (Spent::default(), 0);
        for place in 0..self.order.len() {
            let (position, job) = (self.order[place].1, cycle.job(self.order[place].1));
            match self.decide(cycle, plan.ledger.as_ref().unwrap_or(ledger), position, &spent) {
                Ok(entry) => plan.entries.push(entry),
                Err(MayPreempt) if handovers == MAX_HANDOVERS => return cycle.run(),
                Err(MayPreempt) => {
                    (plan, handovers) = (self.ask_planner(cycle, Some(position)), handovers + 1);
                    self.begin_from(cycle, &plan);
                }
            }
            let state = plan.entries.last().map_or(State::Blocked, |entry| entry.state);
            spent.tests += u32::from(state != State::Blocked);
            spent.reservations += if state == State::Planned { job.components.len() as u32 } else { 0 };
            // With one partition, a job that waits for nodes blocks them all.
            let waits =
                !matches!(state, State::Start | State::Blocked) && job.begin_time() <= Some(cycle.now);
            if waits && cycle.needed == Needed::MainPass {
                break;
            }
        }
        plan
    }

    /// The planner's entries for the commitments, and for the queue down to the job at `last`.
    fn ask_planner(&mut self, cycle: &SimCycle, last: Option<usize>) -> SimPlan {
        let plan = cycle.run_until(|position| Some(position) == last);
        let stored = plan.ledger.iter().flat_map(|ledger| &ledger.evictions);
        self.active.load(cycle, &self.machine, stored.chain(&plan.evictions));
        plan
    }

    /// Lists the jobs that have no entry yet in Slurm's order, down to the last that is needed.
    fn order_queue(&mut self, cycle: &SimCycle, committed: &[SimEntry]) {
        let (cluster, policy) = (cycle.cluster, cycle.policy);
        let rule = cluster.settings.backfill.hetjob_prio.unwrap_or(HetjobPriority::Min);
        self.order.clear();
        for position in 0..cycle.pending.len() {
            let job = cycle.job(position);
            if committed.iter().all(|entry| entry.id != job.id) {
                let priority = Reverse(rule.of(job.components.iter().map(|component| component.priority)));
                let rank =
                    (self.machine.is_preemptible(cluster, job), priority, job.submit_time, job.id.number);
                self.order.push((rank, position));
            }
        }
        self.order.sort_unstable();
        let is_served = |job: &Job| job.is_hetjob() || policy.scope.covers(cluster, job);
        let last = self.order.iter().rposition(|&(_, position)| {
            cycle.pending[position].is_needed && (!policy.stop_after_scope || is_served(cycle.job(position)))
        });
        self.order.truncate(last.map_or(0, |last| last + 1));
    }

    /// Books the active jobs, the fences that Slurm sees as reservations, and the entries of `plan`.
    fn begin_from(&mut self, cycle: &SimCycle, plan: &SimPlan) {
        self.busy.reset(cycle.now, cycle.cluster.settings.backfill.resolution, &self.active);
        for fence in &cycle.cluster.reservations {
            self.book(cycle.now, fence.end, std::iter::once(&fence.nodes));
        }
        for slot in plan.entries.iter().filter_map(|entry| entry.slot.as_ref()) {
            let shares = slot.placements.iter().flat_map(|placement| &placement.allocation);
            self.book(slot.held_from, slot.start + slot.duration, shares.map(|share| &share.nodes));
        }
    }

    fn book<'a>(&mut self, from: Time, until: Time, nodes: impl Iterator<Item = &'a NodeSet>) {
        self.chosen.fill(0);
        add_nodes(&mut self.chosen, nodes.flatten());
        self.busy.book(from..until, &self.chosen);
    }

    fn decide(
        &mut self,
        cycle: &SimCycle,
        ledger: &Ledger,
        position: usize,
        spent: &Spent,
    ) -> Result<SimEntry, MayPreempt> {
        let (job, now, backfill) = (cycle.job(position), cycle.now, &cycle.cluster.settings.backfill);
        let (index, demand) = (cycle.pending[position].index, self.machine.demand(job));
        let entry = |state, slot, wait| SimEntry { job: index, id: job.id, state, slot, wait };
        // The first job past the budget is still checked.
        if spent.tests <= backfill.max_job_test
            && count(&self.active.down) + demand.nodes > self.machine.node_count()
        {
            return Ok(entry(State::Blocked, None, Wait::Nodes));
        }
        if spent.tests >= backfill.max_job_test {
            return Ok(entry(State::Deferred, None, Wait::Nodes));
        }
        let may_reserve = backfill.job_part_count_reserve.is_none_or(|most| spent.reservations < most);
        let from = job.begin_time().unwrap_or(now).max(now);
        let last = if may_reserve { now + backfill.window } else { now };
        let found = match self.active.grace.filter(|_| !self.machine.is_preemptible(cycle.cluster, job)) {
            None => self.without_preemption(demand, from, last),
            Some(grace) => match self.without_preemption(demand, from, now) {
                None if is_left_to_slurm(cycle, ledger, job) => {
                    self.reserve_later(cycle, grace, demand, [from, from, last])
                }
                None if self.may_preempt_now(cycle, grace, demand, from) => return Err(MayPreempt),
                None => self.reserve_later(
                    cycle,
                    grace,
                    demand,
                    [from, self.busy.round_up(now + 1).max(from), last],
                ),
                at_once => at_once,
            },
        };
        let Some((held_from, start)) = found else {
            let wait = if may_reserve && from <= last { Wait::BeyondWindow } else { Wait::Nodes };
            return Ok(entry(State::Deferred, None, wait));
        };
        self.busy.book(held_from..start + demand.duration, &self.chosen);
        let (state, placements) =
            if start == now { (State::Start, self.placements(job)) } else { (State::Planned, Vec::new()) };
        let slot = Slot { held_from, start, duration: demand.duration, placements, ..Slot::default() };
        Ok(entry(state, Some(slot), Wait::Nodes))
    }

    /// When the job takes its nodes and when it starts.
    fn without_preemption(&mut self, demand: Demand, from: Time, last: Time) -> Option<(Time, Time)> {
        let start = self.busy.earliest(View::All, demand, from..=last)?;
        choose_lowest(&self.busy.found, demand.nodes, &mut self.chosen);
        Some((start, start))
    }

    /// False only if the job would not fit with all preemptees gone, or would only have to wait for cleanups.
    fn may_preempt_now(&mut self, cycle: &SimCycle, grace: Seconds, demand: Demand, from: Time) -> bool {
        let (now, settings) = (cycle.now, &cycle.cluster.settings);
        let (delay, timeout) = (grace + settings.kill_wait, settings.backfill.sticky_timeout);
        let demand = demand.longer(delay.max(from - now).max(1) + cycle.policy.start_delay);
        if from > now + COMMIT_AHEAD || self.busy.earliest(View::Preempting, demand, now..=now).is_none() {
            return false;
        }
        for holder in self.active.holders.iter().filter(|holder| holder.is_preemptee) {
            unite(&mut self.busy.found, self.active.nodes_of(holder));
        }
        (1..delay).contains(&timeout) || !self.busy.is_enough(&self.busy.found, demand)
    }

    /// The first time from `may_preempt_from` at which the job could preempt, unless nodes come free as soon.
    fn reserve_later(
        &mut self,
        cycle: &SimCycle,
        grace: Seconds,
        demand: Demand,
        [from, may_preempt_from, last]: [Time; 3],
    ) -> Option<(Time, Time)> {
        let longer = demand.longer(grace + cycle.cluster.settings.kill_wait);
        let Some(held_from) = self.busy.earliest(View::Preempting, longer, may_preempt_from..=last) else {
            return self.without_preemption(demand, from, last);
        };
        choose_lowest(&self.busy.found, demand.nodes, &mut self.chosen);
        let clear_at =
            self.active.on(&self.chosen).find(|holder| holder.may_go()).map_or(held_from, |it| it.end);
        let start = clear_at.clamp(held_from, held_from + grace).max(cycle.now + 1);
        self.without_preemption(demand, from, start.min(last)).or(Some((held_from, start)))
    }

    /// Deals the chosen nodes to the components, the lowest first.
    fn placements(&self, job: &Job) -> Vec<Placement> {
        let mut chosen = nodes_in(&self.chosen);
        let place = |component| {
            self.machine.placement(chosen.by_ref().take(self.machine.nodes_for(component) as usize))
        };
        job.components.iter().map(place).collect()
    }
}

/// Whether the job gets no commitment, whichever victims it would have.
fn is_left_to_slurm(cycle: &SimCycle, ledger: &Ledger, job: &Job) -> bool {
    let is_full = cycle.policy.max_commitments.is_some_and(|most| ledger.commitments.len() as u64 >= most);
    ledger.paused || (is_full && !job.is_hetjob()) || !cycle.policy.scope.covers(cycle.cluster, job)
}
