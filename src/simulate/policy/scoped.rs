//! `sticky` within a scope and caps, as `hetplan run` serves a site: commitments for the jobs that it
//! serves, and stock Slurm for all others.

use std::mem;

use super::scheduler::next_due_time;
use super::slurmctld::{Passes, SlurmctldLoop};
use super::sticky::Sticky;
use super::stock::{Stock, is_in_scope, remove_delays};
use crate::model::{Cluster, Commitment, Policy, Reservation, State, Time};
use crate::simulate::setup::ReplaySetup;
use crate::simulate::sim::{Fidelity, Needed, SimCluster};

/// The enforcer and slurmctld, which take turns.
pub struct Scoped {
    enforcer: Sticky,
    slurm: Stock,
}

pub fn begin(setup: ReplaySetup) -> (SimCluster, SlurmctldLoop<Scoped>) {
    let mut cluster = setup.cluster.clone();
    remove_delays(&mut cluster);
    let mut sim = SimCluster::new(setup, cluster, Fidelity::Slurm);
    let enforcer = Sticky::new(&sim, Policy { stop_after_scope: true, ..setup.conditions.policy.clone() });
    let slurmctld = SlurmctldLoop::new(&mut sim, Scoped { enforcer, slurm: Stock::default() });
    (sim, slurmctld)
}

impl Passes for Scoped {
    /// The head start keeps Slurm from preempting for a job in scope before the enforcer has seen it.
    fn main(&mut self, sim: &mut SimCluster) {
        let (setup, has_backfill) = (sim.setup, sim.cluster.settings.backfill.enabled);
        if !has_backfill || sim.ledger.commitments.iter().any(|it| it.components.len() == 1) {
            sim.ledger.paused = has_backfill;
            self.enforce(sim, false);
        }
        let head_start = has_backfill.then_some(&setup.conditions.policy.scope);
        self.behind_fences(sim, |slurm, sim| slurm.main_pass(sim, head_start));
    }

    fn backfill(&mut self, sim: &mut SimCluster) -> Option<Time> {
        sim.ledger.paused = false;
        let due = self.enforce(sim, true);
        due.into_iter().chain(self.behind_fences(sim, Stock::backfill)).min()
    }
}

impl Scoped {
    /// One pass of the enforcer. A hetjob in scope that fits starts at once, whereas `run` would first give
    /// Slurm three cycles. Returns when the next pass is due.
    fn enforce(&mut self, sim: &mut SimCluster, starts_hetjobs: bool) -> Option<Time> {
        let setup = sim.setup;
        let scope = &setup.conditions.policy.scope;
        if sim.ledger.commitments.is_empty()
            && !sim.queue.iter().any(|it| scope.covers(&sim.cluster, &it.job))
        {
            return None;
        }
        restore_delays(&mut sim.cluster, setup.cluster);
        let needed = if sim.ledger.paused { Needed::Commitments } else { Needed::Backfill };
        let plan = self.enforcer.cycle(sim, needed);
        remove_delays(&mut sim.cluster);
        let deadlines = sim.ledger.commitments.iter().map(|commitment| commitment.deadline.max(sim.now));
        let due = deadlines.chain(next_due_time(sim, &plan.entries)).min();
        for entry in plan.entries {
            let (job, is_committed) =
                (setup.workload.job(entry.job), sim.ledger.commitment(entry.id).is_some());
            let may_start = match job.is_hetjob() {
                true => starts_hetjobs && is_in_scope(sim, scope, &entry),
                false => is_committed,
            };
            if entry.state == State::Start && may_start {
                self.enforcer.start(sim, entry);
            } else if entry.state == State::Preempting {
                sim.record_estimate(&entry, entry.start());
            }
        }
        due
    }

    /// Runs a pass of Slurm's, which sees each commitment only as a reservation of whole nodes.
    fn behind_fences<T>(
        &mut self,
        sim: &mut SimCluster,
        pass: impl FnOnce(&mut Stock, &mut SimCluster) -> T,
    ) -> T {
        let (ledger, own) = (mem::take(&mut sim.ledger), sim.cluster.reservations.len());
        let fence = |commitment: &Commitment| Reservation {
            name: format!("fence-{}", commitment.job),
            start: sim.now,
            end: commitment.expected_start.max(sim.now) + commitment.duration,
            nodes: self.enforcer.fenced_nodes(commitment),
            ..Reservation::default()
        };
        let fences = Vec::from_iter(ledger.commitments.iter().map(fence));
        sim.cluster.reservations.extend(fences);
        self.slurm.pinned = ledger.commitments.iter().map(|commitment| commitment.job).collect();
        let result = pass(&mut self.slurm, sim);
        sim.cluster.reservations.truncate(own);
        sim.ledger = ledger;
        result
    }
}

/// Undoes `remove_delays`.
fn restore_delays(cluster: &mut Cluster, real: &Cluster) {
    cluster.settings.backfill.sticky_timeout = real.settings.backfill.sticky_timeout;
    cluster.settings.kill_wait = real.settings.kill_wait;
    cluster.qos.iter_mut().zip(&real.qos).for_each(|(qos, real)| qos.grace_time = real.grace_time);
    cluster
        .partitions
        .iter_mut()
        .zip(&real.partitions)
        .for_each(|(it, real)| it.grace_time = real.grace_time);
}
