//! EASY and conservative backfill: first come, first served, a cycle at every event, no preemption.

use std::mem;

use super::pool::{self, Shadow};
use super::{Scheduler, first_turn, start};
use crate::model::{BackfillParams, Entry, Job, NEVER, Policy, PreemptParams, State, Time};
use crate::simulate::machine;
use crate::simulate::scenario::Scenario;
use crate::simulate::world::{Waiting, World};

pub struct Literature {
    /// The machine is a number of CPUs, and the queue is in the planner's order.
    pooled: bool,
    is_easy: bool,
    /// The places in the queue that the next cycle is shown.
    shown: Vec<usize>,
    /// What a cycle sees in place of the running jobs: nothing, or their shadow.
    no_jobs: Vec<Job>,
    stand_ins: Vec<Job>,
}

/// `reservations` is how many jobs of a partition may hold a later start.
pub fn begin(scenario: Scenario, reservations: Option<u32>) -> (World, Literature) {
    let mut cluster = scenario.cluster.clone();
    cluster.settings.preemption = PreemptParams::default();
    cluster.settings.backfill = BackfillParams {
        job_part_count_reserve: reservations,
        resolution: 1,
        window: NEVER / 2,
        max_job_test: u32::MAX,
        max_job_array_resv: u32::MAX,
        ..BackfillParams::default()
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
        Literature {
            pooled,
            is_easy: reservations.is_some(),
            shown: Vec::new(),
            no_jobs: Vec::new(),
            stand_ins: Vec::new(),
        },
    )
}

impl Scheduler for Literature {
    fn act(&mut self, world: &mut World) -> Option<Time> {
        let opening = mem::take(&mut world.news).opening;
        let matters = |world: &World, job: &Waiting| job.is_new || job.may_fit(&world.usage);
        if self.pooled {
            world
                .queue
                .iter_mut()
                .rev()
                .take_while(|job| job.is_new)
                .for_each(|new| pool::simplify(&mut new.job));
            self.start_front(world);
        }
        let entries = match (self.pooled, self.is_easy) {
            (true, true) => self.backfill_pool(world, opening),
            // A job cannot delay one before it, so the tail that has nothing to gain is left out.
            (true, false) => {
                let last = world.queue.iter().rposition(|job| matters(world, job));
                self.shown.extend(0..last.map_or(0, |last| last + 1));
                plan(world, &mut self.shown)
            }
            (false, _) if world.queue.iter().any(|job| matters(world, job)) => {
                self.shown.extend(0..world.queue.len());
                plan(world, &mut self.shown)
            }
            (false, _) => Vec::new(),
        };
        world.queue.iter_mut().for_each(|job| job.is_new = false);
        let wake = first_turn(world, &entries).filter(|_| !self.pooled);
        carry_out(world, entries);
        wake
    }
}

impl Literature {
    /// The jobs at the front of the queue that fit together need not see those that run.
    fn start_front(&mut self, world: &mut World) {
        let left = world.queue.iter().scan(world.usage.within_reach(0, false), |free, job| {
            *free -= job.cpus;
            Some(*free)
        });
        self.shown.extend(0..left.take_while(|&free| free >= 0).count());
        let entries = plan_beside(&mut self.no_jobs, world, &mut self.shown);
        carry_out(world, entries);
    }

    /// Plans the head of the queue and the later jobs that have a chance. Until room comes free, a
    /// job that had none has none.
    fn backfill_pool(&mut self, world: &mut World, opening: bool) -> Vec<Entry> {
        let Some(head) = world.queue.first() else { return Vec::new() };
        let free = world.usage.within_reach(0, false);
        let fits = |job: &&Waiting| job.cpus <= free && (opening || job.is_new);
        let has_estimate = world.history.fates[head.index].estimate.is_some();
        if has_estimate && !world.queue.iter().any(|job| fits(&job)) {
            return Vec::new();
        }
        let shadow = Shadow::of(world, head.cpus);
        let later =
            world.queue.iter().enumerate().filter(|(_, job)| fits(job) && shadow.admits(job, world.now));
        self.shown.extend([0].into_iter().chain(later.map(|(place, _)| place)));
        if has_estimate && self.shown.len() == 1 {
            self.shown.clear();
            return Vec::new();
        }
        shadow.cast(&mut self.stand_ins, world);
        plan_beside(&mut self.stand_ins, world, &mut self.shown)
    }
}

/// Plans the jobs at the places `shown`, and empties that list.
fn plan(world: &mut World, shown: &mut Vec<usize>) -> Vec<Entry> {
    if shown.is_empty() {
        return Vec::new();
    }
    let entries = world.plan(shown, &[], &Policy::default()).entries;
    shown.clear();
    entries
}

/// As `plan`, with `running` in place of the jobs that run.
fn plan_beside(running: &mut Vec<Job>, world: &mut World, shown: &mut Vec<usize>) -> Vec<Entry> {
    mem::swap(&mut world.cluster.jobs.raw, running);
    let entries = plan(world, shown);
    mem::swap(&mut world.cluster.jobs.raw, running);
    entries
}

fn carry_out(world: &mut World, entries: Vec<Entry>) {
    for entry in entries {
        match entry.state {
            State::Start => start(world, entry),
            _ => world.note_verdict(&entry, entry.start()),
        }
    }
}
