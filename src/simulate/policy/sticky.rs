//! The planner with its ledger, and an enforcer that never fails.

use rustc_hash::FxHashMap;

use super::controller::{Passes, Withdrawn};
use super::{Controller, first_turn, start};
use crate::hostlist;
use crate::model::{Change, Entry, Eviction, NodeId, Plan, Policy, State, Time};
use crate::simulate::scenario::Scenario;
use crate::simulate::world::{Step, World};

pub struct Sticky {
    nodes: FxHashMap<String, NodeId>,
}

pub fn begin(scenario: Scenario) -> (World, Controller<Sticky>) {
    let mut world = World::new(scenario, scenario.cluster.clone(), false);
    let nodes = world.cluster.nodes.iter().map(|node| node.name.clone()).zip(0..).collect();
    let controller = Controller::new(&mut world, Sticky { nodes });
    (world, controller)
}

impl Passes for Sticky {
    /// Hetjobs are started only in a backfill cycle. So are commitments made, where there is one.
    fn main(&mut self, world: &mut World) {
        let plan = self.cycle(world, world.cluster.settings.backfill.enabled);
        let mut withdrawn = Withdrawn::default();
        for entry in plan.entries {
            let admitted = match world.ledger.commitment(entry.id) {
                Some(commitment) => commitment.components.len() == 1,
                None => withdrawn.admits(world, &entry),
            };
            if admitted && entry.state == State::Start {
                self.start(world, entry);
            }
        }
    }

    fn backfill(&mut self, world: &mut World) -> Option<Time> {
        let plan = self.cycle(world, false);
        let deadlines = world.ledger.commitments.iter().map(|commitment| commitment.deadline.max(world.now));
        let due = deadlines.chain(first_turn(world, &plan.entries)).min();
        for entry in plan.entries {
            match entry.state {
                State::Start => self.start(world, entry),
                _ => world.note_verdict(&entry, entry.start()),
            }
        }
        due
    }
}

impl Sticky {
    /// Plans, stores the ledger and signals its victims.
    fn cycle(&mut self, world: &mut World, paused: bool) -> Plan {
        let everyone: Vec<usize> = (0..world.queue.len()).collect();
        world.ledger.paused = paused;
        let plan = world.plan(&everyone, &[], &Policy::default());
        plan.changes.iter().for_each(|change| record(world, change));
        for entry in plan.entries.iter().filter(|entry| entry.state == State::Preempting) {
            signal(world, entry, &plan.evictions);
        }
        self.raise_fences(world);
        plan
    }

    /// The enforcer sees the job run at once, which ends its commitment.
    fn start(&self, world: &mut World, entry: Entry) {
        if world.ledger.commitment(entry.id).is_some() {
            world.ledger.commitments.retain(|commitment| commitment.job != entry.id);
            self.raise_fences(world);
        }
        start(world, entry);
    }

    fn raise_fences(&self, world: &mut World) {
        let pins = world.ledger.commitments.iter().flat_map(|commitment| &commitment.components);
        let shares = pins.flat_map(|pin| &pin.shares);
        world.fences =
            shares.flat_map(|(names, each)| names.iter().map(|name| (self.nodes[name], each.cpus))).collect();
    }
}

fn signal(world: &mut World, entry: &Entry, evictions: &[Eviction]) {
    let Some(slot) = &entry.slot else { return };
    let is_due =
        |eviction: &&Eviction| eviction.signalled_at.is_none() && slot.victims.contains(&eviction.run);
    let victims: Vec<Eviction> = evictions.iter().filter(is_due).cloned().collect();
    world.signal(entry.job.index(), &slot.placements, &victims, 1);
    for victim in victims {
        match world.ledger.evictions.iter_mut().find(|stored| stored.run == victim.run) {
            Some(stored) => stored.signalled_at = Some(world.now),
            // With stickiness off nothing is stored, so only the job's own record can show it.
            None => world.show_preemption(victim.run),
        }
    }
}

fn record(world: &mut World, change: &Change) {
    let (job, step) = match change {
        Change::Committed(job) => {
            let Some(commitment) = world.ledger.commitment(*job) else { return };
            let victims = commitment.victims.iter().map(|run| world.index_of(run.job)).collect();
            (*job, Step::Committed { nodes: hostlist::fold(commitment.nodes()), victims })
        }
        Change::Repaired(job, lost) => {
            (*job, Step::Repaired { lost: hostlist::fold(lost.iter().map(String::as_str)) })
        }
        Change::Released(commitment, cause) => {
            world.history.releases += 1;
            (commitment.job, Step::Released(cause.clone()))
        }
        Change::Started(_) => return,
    };
    world.log(Some(world.index_of(job)), |_| step);
}
