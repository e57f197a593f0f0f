//! Shortcuts for a machine that is one pool of CPUs. They shrink the planner's input without changing its
//! decisions.

use crate::model::{Job, NEVER, Run, Time};
use crate::simulate::sim::{QueuedJob, SimCluster};

/// With one node there is nothing to spread, so all of the job's CPUs may as well serve one task.
pub fn simplify(job: &mut Job) {
    let request = &mut job.components[0].request;
    request.cpus_per_task = request.tasks.take().or(request.cpus_per_task);
}

/// EASY's summary of the running jobs: the shadow time and the extra CPUs.
pub struct Shadow {
    /// When enough CPUs are free for the head of the queue.
    time: Time,
    /// The CPUs that are freed by then, and those that stay in use.
    cpus: [u32; 2],
    /// The CPUs that remain free once the head has started.
    spare: i64,
}

fn run(job: &Job) -> Option<&Run> {
    job.leader().run.as_ref()
}

impl Shadow {
    /// `wanted` is what the head of the queue needs.
    pub fn of(sim: &SimCluster, wanted: i64) -> Self {
        let runs = sim.cluster.jobs.iter().filter_map(run);
        let mut ends: Vec<_> = runs.map(|run| (run.end, run.allocation[0].each.cpus)).collect();
        ends.sort_unstable();
        let spare = sim.usage.free_cpus(0) - wanted;
        let mut shadow = Self { time: sim.now, cpus: [0; 2], spare };
        for (end, cpus) in ends {
            let is_awaited = shadow.spare < 0 || end == shadow.time;
            if is_awaited {
                (shadow.time, shadow.spare) = (end, shadow.spare + i64::from(cpus));
            }
            shadow.cpus[usize::from(!is_awaited)] += cpus;
        }
        shadow
    }

    /// Whether the job can start now without delaying the head of the queue.
    pub fn admits(&self, job: &QueuedJob, now: Time) -> bool {
        job.cpus <= self.spare || now + job.job.leader().time_limit.unwrap_or(0) <= self.time
    }

    /// Fills `stand_ins` with two running jobs that together use the same CPUs as all the real ones.
    pub fn summarize_running(&self, stand_ins: &mut Vec<Job>, sim: &SimCluster) {
        if stand_ins.is_empty() {
            stand_ins.extend(sim.cluster.jobs.iter().cycle().take(2).cloned());
        }
        let runs = stand_ins.iter_mut().filter_map(|job| job.components[0].run.as_mut());
        for (run, (end, cpus)) in runs.zip([self.time, NEVER].into_iter().zip(self.cpus)) {
            (run.end, run.allocation[0].each.cpus) = (end, cpus);
        }
    }
}
