//! The rhythm of Slurm's controller, which `stock` and `sticky` share: a main pass after each event,
//! which keeps to the order of the queue, and a backfill cycle every `bf_interval` after a change.

use std::mem;

use super::Scheduler;
use crate::model::{BackfillParams, Entry, NodeSet, Obstacle, Seconds, State, Time, Why};
use crate::simulate::chance::{Purpose, dice};
use crate::simulate::world::{News, World};

/// Slurm's default `default_queue_depth`.
const MAIN_DEPTH: u32 = 100;
/// How often the controller looks for jobs whose time is up.
pub const SWEEP: Seconds = 30;

pub trait Passes {
    fn main(&mut self, world: &mut World);
    /// Returns when a cycle is due, should nothing happen before.
    fn backfill(&mut self, world: &mut World) -> Option<Time>;
}

pub struct Controller<P> {
    passes: P,
    /// The settings of the main pass, which plans no further than the first job that must wait.
    main_settings: BackfillParams,
    last_cycle: Time,
    next_cycle: Option<Time>,
}

impl<P: Passes> Controller<P> {
    pub fn new(world: &mut World, passes: P) -> Self {
        world.clock_origin -= dice(world.scenario.conditions.seed, Purpose::Sweep, 0).i64(0..SWEEP);
        let settings = &world.cluster.settings.backfill;
        let main_settings = BackfillParams {
            enabled: settings.enabled,
            job_part_count_reserve: Some(1),
            max_job_test: MAIN_DEPTH,
            hetjob_prio: settings.hetjob_prio,
            sticky_timeout: settings.sticky_timeout,
            sticky_retry_delay: settings.sticky_retry_delay,
            ..BackfillParams::default()
        };
        Self { passes, main_settings, last_cycle: world.now - 1, next_cycle: None }
    }

    fn want_cycle(&mut self, world: &World, from: Time) {
        let from = from.max(self.last_cycle + 1);
        let interval = world.cluster.settings.backfill.interval.max(1);
        let tick = from + (world.scenario.workload.start - from).rem_euclid(interval);
        self.next_cycle = Some(self.next_cycle.map_or(tick, |due| due.min(tick)));
    }

    fn main_pass(&mut self, world: &mut World) {
        if world.queue.iter().any(|waiting| waiting.may_fit(&world.usage) && !waiting.job.is_hetjob()) {
            mem::swap(&mut world.cluster.settings.backfill, &mut self.main_settings);
            self.passes.main(world);
            mem::swap(&mut world.cluster.settings.backfill, &mut self.main_settings);
        }
    }

    fn backfill_cycle(&mut self, world: &mut World) {
        (self.last_cycle, self.next_cycle) = (world.now, None);
        world.news.stir = false;
        let matters = world.queue.iter().any(|waiting| waiting.is_new || waiting.may_fit(&world.usage));
        if matters || !world.ledger.commitments.is_empty() {
            world.queue.iter_mut().for_each(|waiting| waiting.is_new = false);
            let due = self.passes.backfill(world);
            if let Some(from) = if mem::take(&mut world.news.stir) { Some(world.now) } else { due } {
                self.want_cycle(world, from);
            }
        }
    }
}

impl<P: Passes> Scheduler for Controller<P> {
    fn act(&mut self, world: &mut World) -> Option<Time> {
        world.refresh_priorities();
        let news = mem::take(&mut world.news);
        if news.arrival || news.opening {
            self.main_pass(world);
        }
        if news != News::default() && world.cluster.settings.backfill.enabled {
            self.want_cycle(world, world.now);
        }
        if self.next_cycle == Some(world.now) {
            self.backfill_cycle(world);
        }
        self.next_cycle
    }
}

/// The nodes that the main pass has given up. It starts no hetjob, and once a job must wait, it starts
/// nothing else on the nodes of that job's partitions.
#[derive(Default)]
pub struct Withdrawn(NodeSet);

impl Withdrawn {
    /// Whether the pass acts on this entry. Entries must come in the order of the plan.
    pub fn admits(&mut self, world: &World, entry: &Entry) -> bool {
        // Most of a deep queue comes after the last node has been given up.
        if self.0.len() == world.cluster.nodes.len() as u64 {
            return false;
        }
        let Some(job) = world.place_of(entry.job.index()).map(|place| &world.queue[place].job) else {
            return false;
        };
        let mut shares =
            entry.slot.iter().flat_map(|slot| &slot.placements).flat_map(|each| &each.allocation);
        let admitted = matches!(entry.state, State::Start | State::Preempting)
            && !job.is_hetjob()
            && shares.all(|share| share.nodes.is_disjoint(&self.0));
        if !(admitted && entry.state == State::Start) && waits_for_room(entry) {
            // The entry stands for the whole job, or for the component that lends it its id.
            let own =
                job.components.iter().filter(|each| entry.id == job.id || entry.id.number == each.number);
            let eligible = own.filter(|each| each.eligible_time.is_none_or(|eligible| eligible <= world.now));
            let partitions =
                eligible.flat_map(|each| &each.partitions).filter_map(|name| world.cluster.partition(name));
            partitions.for_each(|partition| self.0 |= &partition.nodes);
        }
        admitted
    }
}

fn waits_for_room(entry: &Entry) -> bool {
    use Obstacle::{ArrayThrottle, Dependency, License, Limit, OwnReservation};
    let waits_otherwise = matches!(
        entry.why,
        Why::Waits {
            obstacle: Dependency(_) | Limit(_) | License(_) | ArrayThrottle(_) | OwnReservation(_),
            ..
        }
    );
    entry.state != State::Blocked && !waits_otherwise
}
