//! When slurmctld schedules, which `stock` and `sticky` share. The main scheduler runs after each event and
//! keeps strictly to queue order. A backfill cycle runs every `bf_interval` if anything changed.

use std::mem;

use super::scheduler::Scheduler;
use crate::model::{BackfillParams, NodeSet, Seconds, State, Time};
use crate::simulate::rng::{Purpose, rng_for};
use crate::simulate::sim::{SimCluster, SimEntry, Triggers, Wait};

/// Slurm's default `default_queue_depth`.
const MAIN_DEPTH: u32 = 100;
/// How often slurmctld checks for jobs that have reached their time limit.
pub const TIME_LIMIT_PERIOD: Seconds = 30;

/// What a policy does in slurmctld's main scheduling pass and in its backfill cycle.
pub trait Passes {
    fn main(&mut self, sim: &mut SimCluster);
    /// Returns when the next cycle is due if no event comes first.
    fn backfill(&mut self, sim: &mut SimCluster) -> Option<Time>;
}

/// Runs a policy's passes at the times when slurmctld would.
pub struct SlurmctldLoop<P> {
    passes: P,
    /// The settings of the main pass, which plans no further than the first job that must wait.
    main_settings: BackfillParams,
    last_cycle: Time,
    next_cycle: Option<Time>,
}

impl<P: Passes> SlurmctldLoop<P> {
    pub fn new(sim: &mut SimCluster, passes: P) -> Self {
        sim.clock_origin -=
            rng_for(sim.setup.conditions.seed, Purpose::TimeLimitCheck, 0).i64(0..TIME_LIMIT_PERIOD);
        let settings = &sim.cluster.settings.backfill;
        let main_settings = BackfillParams {
            enabled: settings.enabled,
            job_part_count_reserve: Some(1),
            max_job_test: MAIN_DEPTH,
            hetjob_prio: settings.hetjob_prio,
            sticky_timeout: settings.sticky_timeout,
            sticky_retry_delay: settings.sticky_retry_delay,
            ..BackfillParams::default()
        };
        Self { passes, main_settings, last_cycle: sim.now - 1, next_cycle: None }
    }

    fn want_cycle(&mut self, sim: &SimCluster, from: Time) {
        let from = from.max(self.last_cycle + 1);
        let interval = sim.cluster.settings.backfill.interval.max(1);
        let tick = from + (sim.setup.workload.start - from).rem_euclid(interval);
        self.next_cycle = Some(self.next_cycle.map_or(tick, |due| due.min(tick)));
    }

    fn main_pass(&mut self, sim: &mut SimCluster) {
        if sim.queue.iter().any(|queued| queued.may_fit(&sim.usage) && !queued.job.is_hetjob()) {
            mem::swap(&mut sim.cluster.settings.backfill, &mut self.main_settings);
            self.passes.main(sim);
            mem::swap(&mut sim.cluster.settings.backfill, &mut self.main_settings);
        }
    }

    fn backfill_cycle(&mut self, sim: &mut SimCluster) {
        (self.last_cycle, self.next_cycle) = (sim.now, None);
        sim.triggers.job_changed = false;
        let matters = sim.queue.iter().any(|queued| queued.is_new || queued.may_fit(&sim.usage));
        if matters || !sim.ledger.commitments.is_empty() {
            sim.queue.iter_mut().for_each(|queued| queued.is_new = false);
            let due = self.passes.backfill(sim);
            if let Some(from) = if mem::take(&mut sim.triggers.job_changed) { Some(sim.now) } else { due } {
                self.want_cycle(sim, from);
            }
        }
    }
}

impl<P: Passes> Scheduler for SlurmctldLoop<P> {
    fn act(&mut self, sim: &mut SimCluster) -> Option<Time> {
        sim.refresh_priorities();
        let triggers = mem::take(&mut sim.triggers);
        if triggers.arrival || triggers.resources_freed {
            self.main_pass(sim);
        }
        if triggers != Triggers::default() && sim.cluster.settings.backfill.enabled {
            self.want_cycle(sim, sim.now);
        }
        if self.next_cycle == Some(sim.now) {
            self.backfill_cycle(sim);
        }
        self.next_cycle
    }
}

/// The nodes that the main pass no longer uses. Once a job must wait for resources, Slurm starts nothing
/// else on the nodes of that job's partitions in the same pass.
#[derive(Default)]
pub struct BlockedNodes(NodeSet);

impl BlockedNodes {
    /// Whether the main pass acts on this entry, which it never does for a hetjob. Entries must come in the
    /// order of the plan.
    pub fn admits(&mut self, sim: &SimCluster, entry: &SimEntry) -> bool {
        // In a deep queue, most entries come after every node is blocked.
        if self.0.len() == sim.cluster.nodes.len() as u64 {
            return false;
        }
        let Some(position) = sim.queue_position(entry.job) else { return false };
        let job = &sim.queue[position].job;
        let mut shares =
            entry.slot.iter().flat_map(|slot| &slot.placements).flat_map(|each| &each.allocation);
        let admitted = matches!(entry.state, State::Start | State::Preempting)
            && !job.is_hetjob()
            && shares.all(|share| share.nodes.is_disjoint(&self.0));
        let waits_for_nodes = entry.state != State::Blocked && entry.wait != Wait::Other;
        if !(admitted && entry.state == State::Start) && waits_for_nodes {
            // The entry is for the whole job, or for the one component that has its id.
            let own =
                job.components.iter().filter(|each| entry.id == job.id || entry.id.number == each.number);
            let eligible = own.filter(|each| each.eligible_time.is_none_or(|eligible| eligible <= sim.now));
            let partitions =
                eligible.flat_map(|each| &each.partitions).filter_map(|name| sim.cluster.partition(name));
            partitions.for_each(|partition| self.0 |= &partition.nodes);
        }
        admitted
    }
}
