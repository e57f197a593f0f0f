//! Where the machine is one pool of CPUs, the planner can be shown less and decides the same.

use crate::model::{Job, NEVER, Run, Time};
use crate::simulate::world::{Waiting, World};

/// With one node there is nothing to spread, so all of the job's CPUs may as well serve one task.
pub fn simplify(job: &mut Job) {
    let request = &mut job.components[0].request;
    request.cpus_per_task = request.tasks.take().or(request.cpus_per_task);
}

/// All that the running jobs mean to EASY.
pub struct Shadow {
    /// When they leave room for the head of the queue.
    time: Time,
    /// The CPUs that come free until then, and those that stay in use.
    cpus: [u32; 2],
    /// The CPUs that the head leaves over.
    spare: i64,
}

fn run(job: &Job) -> Option<&Run> {
    job.leader().run.as_ref()
}

impl Shadow {
    /// `wanted` is what the head of the queue needs.
    pub fn of(world: &World, wanted: i64) -> Self {
        let runs = world.cluster.jobs.iter().filter_map(run);
        let mut ends: Vec<_> = runs.map(|run| (run.end, run.allocation[0].each.cpus)).collect();
        ends.sort_unstable();
        let spare = world.usage.within_reach(0, false) - wanted;
        let mut shadow = Self { time: world.now, cpus: [0; 2], spare };
        for (end, cpus) in ends {
            let is_awaited = shadow.spare < 0 || end == shadow.time;
            if is_awaited {
                (shadow.time, shadow.spare) = (end, shadow.spare + i64::from(cpus));
            }
            shadow.cpus[usize::from(!is_awaited)] += cpus;
        }
        shadow
    }

    /// False for a job that would delay the head, as most would that fit in the CPUs that are free.
    pub fn admits(&self, job: &Waiting, now: Time) -> bool {
        job.cpus <= self.spare || now + job.job.leader().time_limit.unwrap_or(0) <= self.time
    }

    /// Makes `stand_ins` two running jobs that hold what all the real ones do.
    pub fn cast(&self, stand_ins: &mut Vec<Job>, world: &World) {
        if stand_ins.is_empty() {
            stand_ins.extend(world.cluster.jobs.iter().cycle().take(2).cloned());
        }
        let runs = stand_ins.iter_mut().filter_map(|job| job.components[0].run.as_mut());
        for (run, (end, cpus)) in runs.zip([self.time, NEVER].into_iter().zip(self.cpus)) {
            (run.end, run.allocation[0].each.cpus) = (end, cpus);
        }
    }
}
