//! EASY and conservative backfill: first come, first served, a cycle at every event, no preemption.

use std::mem;

use super::pool::{self, Shadow};
use super::scheduler::{Scheduler, next_due_time, start};
use crate::model::{BackfillParams, Job, NEVER, Policy, PreemptParams, State, Time};
use crate::simulate::faults::Fault;
use crate::simulate::machine;
use crate::simulate::setup::ReplaySetup;
use crate::simulate::sim::{Fidelity, Needed, QueuedJob, SimCluster, SimEntry};

/// Backfill as the literature defines it, without Slurm's delays and priorities.
#[derive(Default)]
pub struct ClassicBackfill {
    /// The machine is one pool of CPUs, which allows the shortcuts in [`super::pool`].
    pooled: bool,
    is_easy: bool,
    /// The queue positions that the next cycle plans. The buffer is reused between cycles.
    shown: Vec<usize>,
    /// Always empty. It replaces the running jobs in a cycle that need not see them.
    no_jobs: Vec<Job>,
    /// The two jobs that stand for all running jobs under EASY. See [`Shadow`].
    stand_ins: Vec<Job>,
}

/// `reservations` is how many jobs of a partition may have a backfill reservation.
pub fn begin(setup: ReplaySetup, reservations: Option<u32>) -> (SimCluster, ClassicBackfill) {
    let mut cluster = setup.cluster.clone();
    cluster.settings.preemption = PreemptParams::default();
    cluster.settings.backfill = BackfillParams {
        job_part_count_reserve: reservations,
        resolution: 1,
        window: NEVER / 2,
        max_job_test: u32::MAX,
        max_job_array_resv: u32::MAX,
        ..BackfillParams::default()
    };
    let pooled = setup.conditions.poolable
        && setup.conditions.faults.iter().all(|(_, fault)| matches!(fault, Fault::Cancel(_)))
        && setup.workload.present.is_empty()
        && !setup.workload.records.iter().any(|record| record.is_hetjob());
    if pooled {
        machine::merge_nodes(&mut cluster);
    }
    let scheduler = ClassicBackfill { pooled, is_easy: reservations.is_some(), ..ClassicBackfill::default() };
    (SimCluster::new(setup, cluster, Fidelity::Idealized), scheduler)
}

impl Scheduler for ClassicBackfill {
    fn act(&mut self, sim: &mut SimCluster) -> Option<Time> {
        let resources_freed = mem::take(&mut sim.triggers).resources_freed;
        let matters = |sim: &SimCluster, job: &QueuedJob| job.is_new || job.may_fit(&sim.usage);
        if self.pooled {
            let arrivals = sim.queue.iter_mut().rev().take_while(|job| job.is_new);
            arrivals.for_each(|new| pool::simplify(&mut new.job));
            self.start_front(sim);
        }
        let entries = match (self.pooled, self.is_easy) {
            (true, true) => self.backfill_pool(sim, resources_freed),
            // A job cannot delay an earlier one, so the tail of the queue that cannot start is left out.
            (true, false) => {
                let last = sim.queue.iter().rposition(|job| matters(sim, job));
                self.shown.extend(0..last.map_or(0, |last| last + 1));
                plan(sim, &mut self.shown)
            }
            (false, _) if sim.queue.iter().any(|job| matters(sim, job)) => {
                self.shown.extend(0..sim.queue.len());
                plan(sim, &mut self.shown)
            }
            (false, _) => Vec::new(),
        };
        sim.queue.iter_mut().for_each(|job| job.is_new = false);
        let wake = next_due_time(sim, &entries).filter(|_| !self.pooled);
        apply(sim, entries);
        wake
    }
}

impl ClassicBackfill {
    /// Starts the jobs at the front of the queue that fit together. They are planned without the running
    /// jobs.
    fn start_front(&mut self, sim: &mut SimCluster) {
        let left = sim.queue.iter().scan(sim.usage.free_cpus(0), |free, job| {
            *free -= job.cpus;
            Some(*free)
        });
        self.shown.extend(0..left.take_while(|&free| free >= 0).count());
        let entries = plan_with_running(&mut self.no_jobs, sim, &mut self.shown);
        apply(sim, entries);
    }

    /// Plans the head of the queue and the later jobs that could be backfilled. A job that did not fit
    /// before is skipped until resources are freed.
    fn backfill_pool(&mut self, sim: &mut SimCluster, resources_freed: bool) -> Vec<SimEntry> {
        let Some(head) = sim.queue.first() else { return Vec::new() };
        let free = sim.usage.free_cpus(0);
        let fits = |job: &&QueuedJob| job.cpus <= free && (resources_freed || job.is_new);
        let has_estimate = sim.history.outcomes[head.index].estimate.is_some();
        if has_estimate && !sim.queue.iter().any(|job| fits(&job)) {
            return Vec::new();
        }
        let shadow = Shadow::of(sim, head.cpus);
        let later = sim.queue.iter().enumerate().filter(|(_, job)| fits(job) && shadow.admits(job, sim.now));
        self.shown.extend([0].into_iter().chain(later.map(|(position, _)| position)));
        if has_estimate && self.shown.len() == 1 {
            self.shown.clear();
            return Vec::new();
        }
        shadow.summarize_running(&mut self.stand_ins, sim);
        plan_with_running(&mut self.stand_ins, sim, &mut self.shown)
    }
}

/// Plans the jobs at the queue positions in `shown`, and empties that list.
fn plan(sim: &mut SimCluster, shown: &mut Vec<usize>) -> Vec<SimEntry> {
    if shown.is_empty() {
        return Vec::new();
    }
    let entries = sim.plan(shown, &[], &Policy::default(), Needed::All).entries;
    shown.clear();
    entries
}

/// As `plan`, with `running` in place of the jobs that run.
fn plan_with_running(running: &mut Vec<Job>, sim: &mut SimCluster, shown: &mut Vec<usize>) -> Vec<SimEntry> {
    mem::swap(&mut sim.cluster.jobs.raw, running);
    let entries = plan(sim, shown);
    mem::swap(&mut sim.cluster.jobs.raw, running);
    entries
}

fn apply(sim: &mut SimCluster, entries: Vec<SimEntry>) {
    for entry in entries {
        match entry.state {
            State::Start => start(sim, entry),
            _ => sim.record_estimate(&entry, entry.start()),
        }
    }
}
