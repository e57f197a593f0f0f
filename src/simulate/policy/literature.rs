//! EASY and conservative backfill: first come, first served, a cycle at every event, no preemption.

use std::cell::LazyCell;
use std::mem;

use super::{Scheduler, first_turn, start};
use crate::model::{Backfill, Entry, Job, NEVER, Policy, Preemption, State, Time};
use crate::simulate::machine;
use crate::simulate::scenario::Scenario;
use crate::simulate::world::{Waiting, World};

pub struct Literature {
    /// The machine is a number of CPUs, and the queue is in the planner's order.
    pooled: bool,
    is_easy: bool,
    /// The places in the queue that the next cycle is shown.
    shown: Vec<usize>,
    /// Stands in for the running jobs, and is kept for its capacity.
    no_jobs: Vec<Job>,
}

/// `reservations` is how many jobs of a partition may hold a later start.
pub fn begin(scenario: Scenario, reservations: Option<u32>) -> (World, Literature) {
    let mut cluster = scenario.cluster.clone();
    cluster.settings.preemption = Preemption::default();
    cluster.settings.backfill = Backfill {
        job_part_count_reserve: reservations,
        resolution: 1,
        window: NEVER / 2,
        max_job_test: u32::MAX,
        max_job_array_resv: u32::MAX,
        ..Backfill::default()
    };
    let pooled = scenario.conditions.poolable
        && scenario.conditions.faults.iter().all(|(_, fault)| !fault.is_of_node())
        && scenario.workload.present.is_empty()
        && !scenario.workload.records.iter().any(|record| record.is_hetjob());
    if pooled {
        machine::pool(&mut cluster);
    }
    (
        World::new(scenario, cluster, true),
        Literature { pooled, is_easy: reservations.is_some(), shown: Vec::new(), no_jobs: Vec::new() },
    )
}

impl Scheduler for Literature {
    fn act(&mut self, world: &mut World) -> Option<Time> {
        let opening = mem::take(&mut world.news).opening;
        let matters = |world: &World, job: &Waiting| job.is_new || job.may_fit(&world.usage);
        if self.pooled {
            self.start_front(world);
        }
        match (self.pooled, self.is_easy) {
            (true, true) => self.show_for_easy(world, opening),
            // A job cannot delay one before it, so the tail that has nothing to gain is left out.
            (true, false) => {
                let last = world.queue.iter().rposition(|job| matters(world, job));
                self.shown.extend(0..last.map_or(0, |last| last + 1));
            }
            (false, _) if world.queue.iter().any(|job| matters(world, job)) => {
                self.shown.extend(0..world.queue.len())
            }
            (false, _) => {}
        }
        world.queue.iter_mut().for_each(|job| job.is_new = false);
        let entries = self.plan(world);
        let wake = first_turn(world, &entries).filter(|_| !self.pooled);
        carry_out(world, entries);
        wake
    }
}

impl Literature {
    fn plan(&mut self, world: &mut World) -> Vec<Entry> {
        if self.shown.is_empty() {
            return Vec::new();
        }
        let entries = world.plan(&self.shown, &[], &Policy::default()).entries;
        self.shown.clear();
        entries
    }

    /// The jobs at the front of the queue that fit together need not see those that run.
    fn start_front(&mut self, world: &mut World) {
        let left = world.queue.iter().scan(world.usage.within_reach(0, false), |free, job| {
            *free -= job.cpus;
            Some(*free)
        });
        self.shown.extend(0..left.take_while(|&free| free >= 0).count());
        mem::swap(&mut world.cluster.jobs, &mut self.no_jobs);
        let entries = self.plan(world);
        mem::swap(&mut world.cluster.jobs, &mut self.no_jobs);
        carry_out(world, entries);
    }

    /// Shows the head of the queue and the later jobs that have a chance. Until room comes free, a
    /// job that had none has none.
    fn show_for_easy(&mut self, world: &World, opening: bool) {
        let Some(head) = world.queue.first() else { return };
        let free = world.usage.within_reach(0, false);
        let beside = LazyCell::new(|| room_beside(world, head));
        let has_chance = |job: &Waiting| {
            let end = || world.now + job.job.leader().time_limit.unwrap_or(0);
            job.cpus <= free && (opening || job.is_new) && (job.cpus <= beside.1 || end() <= beside.0)
        };
        self.shown
            .extend((0..world.queue.len()).filter(|&place| place == 0 || has_chance(&world.queue[place])));
        if self.shown.len() == 1 && world.history.fates[head.index].estimate.is_some() {
            self.shown.clear();
        }
    }
}

/// When the running jobs leave room for `head`, and how many CPUs are free beside it then. The planner
/// refuses a job that needs more for longer, as most do that fit in the CPUs that are free now.
fn room_beside(world: &World, head: &Waiting) -> (Time, i64) {
    let runs = world.cluster.jobs.iter().filter_map(|job| job.leader().run.as_ref());
    let mut ends: Vec<_> = runs.map(|run| (run.end, i64::from(run.allocation[0].each.cpus))).collect();
    ends.sort_unstable();
    let (mut time, mut spare) = (world.now, world.usage.within_reach(0, false) - head.cpus);
    for (end, cpus) in ends {
        if spare < 0 || end == time {
            (time, spare) = (end, spare + cpus);
        }
    }
    (time, spare)
}

fn carry_out(world: &mut World, entries: Vec<Entry>) {
    for entry in entries {
        match entry.state {
            State::Start => start(world, entry),
            _ => world.note_verdict(&entry, entry.start()),
        }
    }
}
