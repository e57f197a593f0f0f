//! A model of Slurm's own controller. It plans and starts a hetjob's components one at a time, takes
//! them all back when one fails, and keeps no node for a job that has preempted.

use rustc_hash::FxHashMap;

use super::controller::{Passes, SWEEP, Withdrawn};
use super::{Controller, first_turn, start};
use crate::model::preempt_rules;
use crate::model::{
    Cluster, Entry, Job, JobId, NodeSet, Plan, Policy, PreemptRule, RunId, Seconds, Slot, State, Time,
    nodes_of,
};
use crate::simulate::scenario::Scenario;
use crate::simulate::world::{Piece, World};

/// Slurm's default `MessageTimeout`. For this and `KillWait`, a job that has preempted signals no more.
const MESSAGE_TIMEOUT: Seconds = 10;

#[derive(Default)]
pub struct Stock {
    /// When each job or component last signalled, and whom.
    signalled: FxHashMap<JobId, (Time, Vec<RunId>)>,
}

/// What a component finds when it tries to start.
enum Attempt {
    Fits(Slot),
    Preempts(Slot),
    Fails,
}

pub fn begin(scenario: Scenario) -> (World, Controller<Stock>) {
    let mut cluster = scenario.cluster.clone();
    cluster.settings.backfill.sticky_timeout = 0;
    // Slurm plans as if victims vanished at once. The scenario's cluster keeps their real times.
    cluster.settings.kill_wait = 1;
    cluster.qos.iter_mut().for_each(|qos| qos.grace_time = 0);
    cluster.partitions.iter_mut().for_each(|partition| partition.grace_time = 0);
    let mut world = World::new(scenario, cluster, false);
    let controller = Controller::new(&mut world, Stock::default());
    (world, controller)
}

impl Passes for Stock {
    fn main(&mut self, world: &mut World) {
        let (places, pieces) = eligible(world);
        let mut withdrawn = Withdrawn::default();
        for entry in world.plan(&places, &pieces, &Policy::default()).entries {
            if withdrawn.admits(world, &entry) {
                self.carry_out(world, entry);
            }
        }
    }

    fn backfill(&mut self, world: &mut World) -> Option<Time> {
        let (places, pieces) = eligible(world);
        let mut planned = world.plan(&places, &pieces, &Policy::default());
        if let Some(following) = follow_siblings(&pieces, &planned, world.now) {
            planned = world.plan(&places, &following, &Policy::default());
        }
        let due = first_turn(world, &planned.entries);
        let mut hetjobs: Vec<Vec<Entry>> = Vec::new();
        for entry in planned.entries {
            if !world.scenario.workload.records[entry.job.index()].is_hetjob() {
                self.carry_out(world, entry);
            } else if let Some(siblings) = hetjobs.iter_mut().find(|siblings| siblings[0].job == entry.job) {
                siblings.push(entry);
            } else {
                hetjobs.push(vec![entry]);
            }
        }
        // Hetjobs are tried last, when jobs of lower priority have started.
        hetjobs.iter().for_each(|siblings| self.consider(world, siblings, &pieces));
        due
    }
}

impl Stock {
    fn carry_out(&mut self, world: &mut World, entry: Entry) {
        if entry.state == State::Start {
            self.signalled.remove(&entry.id);
            return start(world, entry);
        }
        world.note_verdict(&entry, estimate(&entry, world.now));
        if let (State::Preempting, Some(slot)) = (entry.state, &entry.slot) {
            self.preempt(world, entry.job.index(), entry.id, |_| Some(slot.clone()));
        }
    }

    /// Tries a hetjob when each of its components is planned for now. `siblings` are in the order of the queue.
    fn consider(&mut self, world: &mut World, siblings: &[Entry], pieces: &[Piece]) {
        let index = siblings[0].job;
        let whole = siblings.len() == world.scenario.workload.records[index.index()].parts.len();
        let starts: Option<Vec<Time>> = siblings.iter().map(|entry| estimate(entry, world.now)).collect();
        let latest = starts.filter(|_| whole).and_then(|starts| starts.into_iter().max());
        let fits_now = whole && siblings.iter().all(|entry| entry.state == State::Start);
        world.note_verdict(&siblings[0], latest.filter(|_| !fits_now));
        if latest == Some(world.now) {
            let piece = |entry: &Entry| pieces.iter().find(|piece| piece.job.id == entry.id).cloned();
            self.start_in_turn(world, siblings.iter().filter_map(piece).collect());
        }
    }

    /// Chooses nodes afresh for each component, without regard to the plan or to the later ones.
    fn start_in_turn(&mut self, world: &mut World, pieces: Vec<Piece>) {
        let index = pieces[0].index;
        let completing = (0..).zip(&world.cluster.nodes).filter(|(_, node)| node.state.completing);
        let mut barred: NodeSet = completing.map(|(id, _)| id).collect();
        let mut started = Vec::new();
        for mut piece in pieces.iter().cloned() {
            piece.job.components[0].request.excluded_nodes |= &barred;
            match attempt(world, &piece, &Policy::default()) {
                Attempt::Fits(mut slot) => {
                    barred |= nodes_of(&slot.placements[0].allocation);
                    started.push((piece.offset, slot.placements.remove(0), slot.duration));
                    continue;
                }
                Attempt::Preempts(_) => {
                    self.preempt(world, index, piece.job.id, |world| first_victims(world, &piece))
                }
                Attempt::Fails => {}
            }
            started.iter().for_each(|(offset, placement, _)| world.roll_back(index, *offset, placement));
            return;
        }
        for piece in &pieces {
            self.signalled.remove(&piece.job.id);
        }
        started.sort_by_key(|&(offset, ..)| offset);
        let time_limit = started.iter().map(|&(.., duration)| duration).max().unwrap_or(0);
        world.start(index, started.into_iter().map(|(_, placement, _)| placement).collect(), time_limit);
    }

    /// While its earlier victims run, a job comes upon them again, and ends those whose grace is over.
    fn preempt(
        &mut self,
        world: &mut World,
        index: usize,
        id: JobId,
        choose: impl FnOnce(&mut World) -> Option<Slot>,
    ) {
        let real = world.scenario.cluster;
        let (now, pause) = (world.now, real.settings.kill_wait + MESSAGE_TIMEOUT);
        let (last, victims) = self.signalled.entry(id).or_insert((now - pause, Vec::new()));
        victims.retain(|&run| world.running(run).is_some());
        if now < *last + pause {
            if victims.is_empty() {
                world.expect_opening(*last + pause);
            }
            return;
        }
        *last = now;
        if !victims.is_empty() {
            victims.iter().for_each(|&run| world.kill_if_overdue(run));
            return;
        }
        let Some(slot) = choose(world) else { return };
        let eviction =
            |&run: &RunId| preempt_rules::eviction_of(real, &world.cluster.jobs[world.running(run)?], now);
        let evictions: Vec<_> = slot.victims.iter().filter_map(eviction).collect();
        world.signal(index, &slot.placements, &evictions, SWEEP);
        *victims = slot.victims;
    }
}

/// Slurm's estimate for a job that can preempt is "now".
fn estimate(entry: &Entry, now: Time) -> Option<Time> {
    if entry.state == State::Preempting { Some(now) } else { entry.start() }
}

/// The ordinary jobs and the components that Slurm would put in its queue. It holds no slot for the rest.
fn eligible(world: &World) -> (Vec<usize>, Vec<Piece>) {
    let (mut places, mut pieces) = (Vec::new(), Vec::new());
    for (place, waiting) in world.queue.iter().enumerate() {
        let job = &waiting.job;
        for (offset, component) in job.components.iter().enumerate() {
            if component.eligible_time > Some(world.now) || !component.dependency.conditions.is_empty() {
                continue;
            }
            if !job.is_hetjob() {
                places.push(place);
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
            if let Some(rule) = world.cluster.settings.backfill.hetjob_prio {
                own.components[0].priority = rule.of(job.components.iter().map(|each| each.priority));
                own.submit_time = job.submit_time;
            }
            pieces.push(Piece { index: waiting.index, offset, job: own });
        }
    }
    (places, pieces)
}

/// Slurm searches for a component from the latest start of the siblings before it, and skips it when
/// one of them has none. `None` when the plan obeys that already.
fn follow_siblings(pieces: &[Piece], plan: &Plan, now: Time) -> Option<Vec<Piece>> {
    let by_id: FxHashMap<JobId, &Piece> = pieces.iter().map(|piece| (piece.job.id, piece)).collect();
    let mut latest: FxHashMap<usize, Option<Time>> = FxHashMap::default();
    let mut moves = Vec::new();
    for (entry, &piece) in plan.entries.iter().filter_map(|entry| Some((entry, by_id.get(&entry.id)?))) {
        let (bound, own) = (latest.entry(entry.job.index()).or_insert(Some(now)), estimate(entry, now));
        let is_early = own.is_some_and(|own| bound.is_none_or(|bound| own < bound));
        moves.push((piece, *bound, is_early));
        *bound = bound.zip(own).map(|(bound, own)| bound.max(own));
    }
    let moved = |&(piece, bound, _): &(&Piece, Option<Time>, bool)| {
        let mut piece = piece.clone();
        piece.job.components[0].eligible_time = Some(bound?);
        Some(piece)
    };
    moves.iter().any(|&(.., is_early)| is_early).then(|| moves.iter().filter_map(moved).collect())
}

fn attempt(world: &mut World, piece: &Piece, policy: &Policy) -> Attempt {
    match world.plan(&[], std::slice::from_ref(piece), policy).entries.pop() {
        Some(Entry { state: State::Start, slot: Some(slot), .. }) => Attempt::Fits(slot),
        Some(Entry { state: State::Preempting, slot: Some(slot), .. }) => Attempt::Preempts(slot),
        _ => Attempt::Fails,
    }
}

/// Slurm goes down its list of candidates until the component fits, so its victims come from the
/// shortest start of that list that will do.
fn first_victims(world: &mut World, piece: &Piece) -> Option<Slot> {
    let cluster = &world.cluster;
    let mut candidates: Vec<&Job> = cluster
        .jobs
        .iter()
        .filter(|job| preempt_rules::may_preempt(cluster, &piece.job, job, world.now))
        .collect();
    candidates.sort_by_cached_key(|job| (rank(cluster, job), job.id));
    let candidates: Vec<JobId> = candidates.into_iter().map(|job| job.id).collect();
    let mut found = None;
    let (mut too_few, mut enough) = (0, candidates.len() + 1);
    while enough - too_few > 1 {
        let count = too_few.midpoint(enough);
        let policy = Policy { protected: candidates[count..].iter().copied().collect(), ..Policy::default() };
        match attempt(world, piece, &policy) {
            Attempt::Preempts(slot) => (enough, found) = (count, Some(slot)),
            _ => too_few = count,
        }
    }
    found
}

/// Slurm's order of candidates: by QOS priority or partition tier, then by node count.
fn rank(cluster: &Cluster, job: &Job) -> (u32, i64) {
    let (leader, preemption) = (job.leader(), &cluster.settings.preemption);
    let Some(run) = &leader.run else { return (0, 0) };
    let level = match preemption.rule {
        _ if preemption.youngest_first => return (0, -run.start),
        PreemptRule::PartitionTier => {
            leader.partitions.first().and_then(|name| cluster.partition(name)).map(|each| each.priority_tier)
        }
        _ => cluster.qos(&leader.qos).map(|qos| qos.priority),
    };
    (level.unwrap_or(0), nodes_of(&run.allocation).len() as i64)
}
