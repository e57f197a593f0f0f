//! A model of stock Slurm. It plans and starts a hetjob's components one at a time, rolls them all back when
//! one fails, and reserves no node for a job that has preempted.

use rustc_hash::FxHashMap;

use super::scheduler::{next_due_time, start};
use super::slurmctld::{BlockedNodes, Passes, SlurmctldLoop, TIME_LIMIT_PERIOD};
use crate::model::{
    Cluster, Job, JobId, NodeSet, Policy, RunId, Scope, Seconds, Slot, State, Time, nodes_of, preempt_rules,
};
use crate::simulate::setup::ReplaySetup;
use crate::simulate::sim::{ComponentJob, Fidelity, Needed, SimCluster, SimEntry, SimPlan};
use crate::simulate::workload::WorkloadIdx;

/// Slurm's default `MessageTimeout`. After a job preempts, it waits this long plus `KillWait` before it
/// preempts again.
const MESSAGE_TIMEOUT: Seconds = 10;

/// The `stock` policy.
#[derive(Default)]
pub struct Stock {
    /// When each job or component last signalled, and whom.
    signalled: FxHashMap<JobId, (Time, Vec<RunId>)>,
    /// The jobs that the enforcer holds back.
    pub pinned: Vec<JobId>,
}

pub fn begin(setup: ReplaySetup) -> (SimCluster, SlurmctldLoop<Stock>) {
    let mut cluster = setup.cluster.clone();
    remove_delays(&mut cluster);
    let mut sim = SimCluster::new(setup, cluster, Fidelity::Slurm);
    let slurmctld = SlurmctldLoop::new(&mut sim, Stock::default());
    (sim, slurmctld)
}

/// Slurm plans as if victims vanished at once, and keeps no commitment. The setup's cluster has the real times.
pub fn remove_delays(cluster: &mut Cluster) {
    cluster.settings.backfill.sticky_timeout = 0;
    cluster.settings.kill_wait = 1;
    cluster.qos.iter_mut().for_each(|qos| qos.grace_time = 0);
    cluster.partitions.iter_mut().for_each(|partition| partition.grace_time = 0);
}

impl Passes for Stock {
    fn main(&mut self, sim: &mut SimCluster) {
        self.main_pass(sim, None);
    }

    fn backfill(&mut self, sim: &mut SimCluster) -> Option<Time> {
        let (positions, components) = eligible(sim, &self.pinned);
        let mut planned = sim.plan(&positions, &components, &Policy::default(), Needed::Backfill);
        if let Some(following) = follow_siblings(&components, &planned, sim.now) {
            planned = sim.plan(&positions, &following, &Policy::default(), Needed::Backfill);
        }
        let due = next_due_time(sim, &planned.entries);
        let mut hetjobs: Vec<Vec<SimEntry>> = Vec::new();
        for entry in planned.entries {
            if !sim.setup.workload.job(entry.job).is_hetjob() {
                self.apply(sim, entry);
            } else if let Some(siblings) = hetjobs.iter_mut().find(|siblings| siblings[0].job == entry.job) {
                siblings.push(entry);
            } else {
                hetjobs.push(vec![entry]);
            }
        }
        // Hetjobs are tried last, when jobs of lower priority have started.
        hetjobs.iter().for_each(|siblings| self.try_hetjob(sim, siblings, &components));
        if !hetjobs.is_empty() && sim.cluster.settings.backfill.hetjob_prio.is_none() {
            sim.end_deadlock();
        }
        due
    }
}

impl Stock {
    /// It preempts for no job in `head_start`.
    pub fn main_pass(&mut self, sim: &mut SimCluster, head_start: Option<&Scope>) {
        let (positions, components) = eligible(sim, &self.pinned);
        let mut blocked = BlockedNodes::default();
        for entry in sim.plan(&positions, &components, &Policy::default(), Needed::MainPass).entries {
            let is_held_back = entry.state == State::Preempting
                && head_start.is_some_and(|scope| is_in_scope(sim, scope, &entry));
            if blocked.admits(sim, &entry) && !is_held_back {
                self.apply(sim, entry);
            }
        }
    }

    fn apply(&mut self, sim: &mut SimCluster, entry: SimEntry) {
        if entry.state == State::Start {
            self.signalled.remove(&entry.id);
            return start(sim, entry);
        }
        sim.record_estimate(&entry, estimate(&entry, sim.now));
        if let (State::Preempting, Some(slot)) = (entry.state, &entry.slot) {
            self.preempt(sim, entry.job, entry.id, |_| Some(slot.clone()));
        }
    }

    /// Tries a hetjob when each of its components is planned for now. `siblings` are in the order of the queue.
    fn try_hetjob(&mut self, sim: &mut SimCluster, siblings: &[SimEntry], components: &[ComponentJob]) {
        let index = siblings[0].job;
        let whole = siblings.len() == sim.setup.workload.job(index).components.len();
        let starts: Option<Vec<Time>> = siblings.iter().map(|entry| estimate(entry, sim.now)).collect();
        let latest = starts.filter(|_| whole).and_then(|starts| starts.into_iter().max());
        let fits_now = whole && siblings.iter().all(|entry| entry.state == State::Start);
        sim.record_estimate(&siblings[0], latest.filter(|_| !fits_now));
        if latest == Some(sim.now) {
            let component =
                |entry: &SimEntry| components.iter().find(|component| component.job.id == entry.id).cloned();
            self.start_one_by_one(sim, siblings.iter().filter_map(component).collect());
        }
    }

    /// Chooses nodes afresh for each component, without regard to the plan or to the later ones.
    fn start_one_by_one(&mut self, sim: &mut SimCluster, components: Vec<ComponentJob>) {
        let index = components[0].index;
        let completing = (0..).zip(&sim.cluster.nodes).filter(|(_, node)| node.state.completing);
        let mut excluded: NodeSet = completing.map(|(id, _)| id).collect();
        let mut started = Vec::new();
        for mut component in components.iter().cloned() {
            component.job.components[0].request.excluded_nodes |= &excluded;
            match attempt(sim, &component, &Policy::default()) {
                Some((State::Start, mut slot)) => {
                    excluded |= nodes_of(&slot.placements[0].allocation);
                    started.push((component.offset, slot.placements.remove(0), slot.duration));
                    continue;
                }
                Some((State::Preempting, _)) => {
                    self.preempt(sim, index, component.job.id, |sim| first_victims(sim, &component))
                }
                _ => {}
            }
            started.iter().for_each(|(offset, placement, _)| sim.roll_back(index, *offset, placement));
            return;
        }
        for component in &components {
            self.signalled.remove(&component.job.id);
        }
        started.sort_by_key(|&(offset, ..)| offset);
        let time_limit = started.iter().map(|&(.., duration)| duration).max().unwrap_or(0);
        sim.start(index, started.into_iter().map(|(_, placement, _)| placement).collect(), time_limit);
    }

    /// Preempts for a job or component. While its earlier victims still run, Slurm selects them again and
    /// kills those whose grace time is over, so no new victim is chosen.
    fn preempt(
        &mut self,
        sim: &mut SimCluster,
        index: WorkloadIdx,
        id: JobId,
        choose: impl FnOnce(&mut SimCluster) -> Option<Slot>,
    ) {
        let real = sim.setup.cluster;
        let (now, pause) = (sim.now, real.settings.kill_wait + MESSAGE_TIMEOUT);
        let (last, victims) = self.signalled.entry(id).or_insert((now - pause, Vec::new()));
        victims.retain(|&run| sim.running(run).is_some());
        if now < *last + pause {
            if victims.is_empty() {
                sim.wake_at(*last + pause);
            }
            return;
        }
        *last = now;
        if !victims.is_empty() {
            victims.iter().for_each(|&run| sim.kill_if_overdue(run));
            return;
        }
        let Some(slot) = choose(sim) else { return };
        let eviction =
            |&run: &RunId| preempt_rules::eviction_of(real, &sim.cluster.jobs[sim.running(run)?], now);
        let evictions: Vec<_> = slot.victims.iter().filter_map(eviction).collect();
        sim.signal(index, &slot.placements, &evictions, TIME_LIMIT_PERIOD);
        *victims = slot.victims;
    }
}

pub fn is_in_scope(sim: &SimCluster, scope: &Scope, entry: &SimEntry) -> bool {
    sim.queue_position(entry.job).is_some_and(|position| scope.covers(&sim.cluster, &sim.queue[position].job))
}

/// Slurm's estimate for a job that can preempt is "now".
fn estimate(entry: &SimEntry, now: Time) -> Option<Time> {
    if entry.state == State::Preempting { Some(now) } else { entry.start() }
}

/// The queue positions of the eligible ordinary jobs, and the eligible hetjob components. Slurm makes no
/// backfill reservation for the rest.
fn eligible(sim: &SimCluster, pinned: &[JobId]) -> (Vec<usize>, Vec<ComponentJob>) {
    let (mut positions, mut components) = (Vec::new(), Vec::new());
    for (position, queued) in sim.queue.iter().enumerate().filter(|(_, it)| !pinned.contains(&it.job.id)) {
        let job = &queued.job;
        for (offset, component) in job.components.iter().enumerate() {
            if component.eligible_time > Some(sim.now) || !component.dependency.is_met() {
                continue;
            }
            if !job.is_hetjob() {
                positions.push(position);
                continue;
            }
            let mut own = Job {
                id: component.number.into(),
                user: job.user.clone(),
                // A rollback puts it behind its siblings.
                submit_time: component.eligible_time.unwrap_or(job.submit_time),
                components: vec![component.clone()],
                ..Job::default()
            };
            if let Some(rule) = sim.cluster.settings.backfill.hetjob_prio {
                own.components[0].priority = rule.of(job.components.iter().map(|each| each.priority));
                own.submit_time = job.submit_time;
            }
            components.push(ComponentJob { index: queued.index, offset, job: own });
        }
    }
    (positions, components)
}

/// Slurm searches for a component from the latest start of the siblings before it, and skips it when
/// one of them has none. `None` when the plan obeys that already.
fn follow_siblings(components: &[ComponentJob], plan: &SimPlan, now: Time) -> Option<Vec<ComponentJob>> {
    let by_id: FxHashMap<JobId, &ComponentJob> =
        components.iter().map(|component| (component.job.id, component)).collect();
    let mut latest: FxHashMap<WorkloadIdx, Option<Time>> = FxHashMap::default();
    let mut moves = Vec::new();
    for (entry, &component) in plan.entries.iter().filter_map(|entry| Some((entry, by_id.get(&entry.id)?))) {
        let (bound, own) = (latest.entry(entry.job).or_insert(Some(now)), estimate(entry, now));
        let is_early = own.is_some_and(|own| bound.is_none_or(|bound| own < bound));
        moves.push((component, *bound, is_early));
        *bound = bound.zip(own).map(|(bound, own)| bound.max(own));
    }
    let moved = |&(component, bound, _): &(&ComponentJob, Option<Time>, bool)| {
        let mut component = component.clone();
        component.job.components[0].eligible_time = Some(bound?);
        Some(component)
    };
    moves.iter().any(|&(.., is_early)| is_early).then(|| moves.iter().filter_map(moved).collect())
}

/// Plans one component alone. `None` if it gets no start.
fn attempt(sim: &mut SimCluster, component: &ComponentJob, policy: &Policy) -> Option<(State, Slot)> {
    let entry = sim.plan(&[], std::slice::from_ref(component), policy, Needed::All).entries.pop()?;
    Some((entry.state, entry.slot?))
}

/// Slurm goes down its list of candidates until the component fits, so the victims come from the shortest
/// prefix of that list that is enough.
fn first_victims(sim: &mut SimCluster, component: &ComponentJob) -> Option<Slot> {
    let cluster = &sim.cluster;
    let is_candidate = |job: &&Job| preempt_rules::may_preempt(cluster, &component.job, job, sim.now);
    let mut candidates: Vec<&Job> = cluster.jobs.iter().filter(is_candidate).collect();
    candidates.sort_by_cached_key(|job| (preempt_rules::slurm_candidate_rank(cluster, job), job.id));
    let candidates: Vec<JobId> = candidates.into_iter().map(|job| job.id).collect();
    let mut found = None;
    let (mut too_few, mut enough) = (0, candidates.len() + 1);
    while enough - too_few > 1 {
        let count = too_few.midpoint(enough);
        let policy = Policy { protected: candidates[count..].iter().copied().collect(), ..Policy::default() };
        match attempt(sim, component, &policy) {
            Some((State::Preempting, slot)) => (enough, found) = (count, Some(slot)),
            _ => too_few = count,
        }
    }
    found
}
