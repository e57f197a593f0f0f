//! hetplan's own policy: the planner with its ledger, and an enforcer that never fails.

use rustc_hash::FxHashMap;

use super::scheduler::{next_due_time, start};
use super::slurmctld::{BlockedNodes, Passes, SlurmctldLoop};
use crate::hostlist;
use crate::model::{Change, Commitment, Eviction, NodeId, NodeSet, Policy, State, Time};
use crate::simulate::setup::ReplaySetup;
use crate::simulate::sim::{Fidelity, LogKind, Needed, SimCluster, SimEntry, SimPlan};

/// The `sticky` policy. It maps the ledger's node names back to ids.
pub struct Sticky {
    nodes: FxHashMap<String, NodeId>,
    policy: Policy,
}

pub fn begin(setup: ReplaySetup) -> (SimCluster, SlurmctldLoop<Sticky>) {
    let mut sim = SimCluster::new(setup, setup.cluster.clone(), Fidelity::Slurm);
    let sticky = Sticky::new(&sim, setup.conditions.policy.clone());
    let slurmctld = SlurmctldLoop::new(&mut sim, sticky);
    (sim, slurmctld)
}

impl Passes for Sticky {
    /// Only a backfill cycle starts hetjobs. While backfill is enabled, it also makes all commitments.
    fn main(&mut self, sim: &mut SimCluster) {
        sim.ledger.paused = sim.cluster.settings.backfill.enabled;
        let plan = self.cycle(sim, Needed::MainPass);
        let mut blocked = BlockedNodes::default();
        for entry in plan.entries {
            let admitted = match sim.ledger.commitment(entry.id) {
                Some(commitment) => commitment.components.len() == 1,
                None => blocked.admits(sim, &entry),
            };
            if admitted && entry.state == State::Start {
                self.start(sim, entry);
            }
        }
    }

    fn backfill(&mut self, sim: &mut SimCluster) -> Option<Time> {
        sim.ledger.paused = false;
        let plan = self.cycle(sim, Needed::Backfill);
        let deadlines = sim.ledger.commitments.iter().map(|commitment| commitment.deadline.max(sim.now));
        let due = deadlines.chain(next_due_time(sim, &plan.entries)).min();
        for entry in plan.entries {
            match entry.state {
                State::Start => self.start(sim, entry),
                _ => sim.record_estimate(&entry, entry.start()),
            }
        }
        due
    }
}

impl Sticky {
    pub fn new(sim: &SimCluster, policy: Policy) -> Self {
        Self { nodes: sim.cluster.nodes.iter().map(|node| node.name.clone()).zip(0..).collect(), policy }
    }

    pub fn fenced_nodes(&self, commitment: &Commitment) -> NodeSet {
        commitment.fenced_nodes().map(|name| self.nodes[name]).collect()
    }

    /// Plans, stores the ledger and signals its victims.
    pub fn cycle(&mut self, sim: &mut SimCluster, needed: Needed) -> SimPlan {
        let everyone: Vec<usize> = (0..sim.queue.len()).collect();
        let plan = sim.plan(&everyone, &[], &self.policy, needed);
        plan.changes.iter().for_each(|change| log_change(sim, change));
        for entry in plan.entries.iter().filter(|entry| entry.state == State::Preempting) {
            signal_victims(sim, entry, &plan.evictions);
        }
        self.update_fences(sim);
        plan
    }

    /// The enforcer sees the job run at once, which ends its commitment.
    pub fn start(&self, sim: &mut SimCluster, entry: SimEntry) {
        if sim.ledger.commitment(entry.id).is_some() {
            sim.ledger.commitments.retain(|commitment| commitment.job != entry.id);
            self.update_fences(sim);
        }
        start(sim, entry);
    }

    fn update_fences(&self, sim: &mut SimCluster) {
        let placements = sim.ledger.commitments.iter().flat_map(|commitment| &commitment.components);
        let shares = placements.flat_map(|placement| &placement.shares);
        sim.fences =
            shares.flat_map(|(names, each)| names.iter().map(|name| (self.nodes[name], each.cpus))).collect();
    }
}

fn signal_victims(sim: &mut SimCluster, entry: &SimEntry, evictions: &[Eviction]) {
    let Some(slot) = &entry.slot else { return };
    let is_due =
        |eviction: &&Eviction| eviction.signalled_at.is_none() && slot.victims.contains(&eviction.run);
    let victims: Vec<Eviction> = evictions.iter().filter(is_due).cloned().collect();
    sim.signal(entry.job, &slot.placements, &victims, 1);
    for victim in victims {
        match sim.ledger.evictions.iter_mut().find(|stored| stored.run == victim.run) {
            Some(stored) => stored.signalled_at = Some(sim.now),
            // With stickiness off nothing is stored, so only the job's own record can show it.
            None => sim.show_preemption(victim.run),
        }
    }
}

fn log_change(sim: &mut SimCluster, change: &Change) {
    let (job, kind) = match change {
        Change::Committed(job) => {
            let Some(commitment) = sim.ledger.commitment(*job) else { return };
            let victims = commitment.victims.iter().map(|run| sim.index_of(run.job)).collect();
            (*job, LogKind::Committed { nodes: hostlist::fold(commitment.nodes()), victims })
        }
        Change::Repaired(job, lost) => {
            (*job, LogKind::Repaired { lost: hostlist::fold(lost.iter().map(String::as_str)) })
        }
        Change::Released(commitment, cause) => {
            sim.history.releases += 1;
            (commitment.job, LogKind::Released(cause.clone()))
        }
        Change::Started(_) => return,
    };
    sim.log(Some(sim.index_of(job)), |_| kind);
}
