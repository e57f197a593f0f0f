//! Strikes out the conditions that are met, as Slurm does. Only a snapshot's jobs have any.

use rustc_hash::FxHashSet;

use super::{Standing, Waiting, World};
use crate::model::{Component, DependsOn, Job, JobId, Time};

/// Each task also stands for its whole array.
fn ids<'a>(jobs: impl Iterator<Item = &'a Job>) -> FxHashSet<JobId> {
    jobs.flat_map(|job| [job.id, job.id.number.into()]).collect()
}

impl World<'_> {
    /// After the job has started or left.
    pub(super) fn settle_dependencies(&mut self, index: usize) {
        let Some(parent) = self.scenario.workload.present.get(index).filter(|_| self.has_dependencies) else {
            return;
        };
        let queued = || self.queue.iter().map(|waiting| &waiting.job);
        let (waiting, alive) = (ids(queued()), ids(queued().chain(&self.cluster.jobs)));
        let namesakes = queued()
            .chain(&self.cluster.jobs)
            .filter(|job| job.user == parent.user && job.name == parent.name);
        let first_namesake = namesakes.map(|job| (waiting.contains(&job.id), job.id)).min().map(|(_, id)| id);
        let succeeded = self.history.fates[index].standing != Standing::Cancelled;
        let is_parent = |id: JobId| id == parent.id || id == parent.id.number.into();
        let ended = |id| is_parent(id) && !alive.contains(&id);
        let now = self.now;
        let mut begin_times = Vec::new();
        for (id, component) in self.queue.iter_mut().flat_map(|Waiting { job, .. }| {
            let id = job.id;
            job.components.iter_mut().map(move |component| (id, component))
        }) {
            let met_from = |condition: &mut DependsOn| match *condition {
                DependsOn::Start(on, delay) => {
                    (is_parent(on) && !waiting.contains(&on)).then_some(now + delay)
                }
                DependsOn::End(on) if ended(on) => Some(now),
                DependsOn::Success(on) | DependsOn::Failure(on) if ended(on) => {
                    let is_met = succeeded == matches!(condition, DependsOn::Success(_));
                    *condition = DependsOn::Impossible(on);
                    is_met.then_some(now)
                }
                DependsOn::Singleton => (first_namesake == Some(id)).then_some(now),
                _ => None,
            };
            begin_times.extend(strike_out(component, met_from));
        }
        begin_times.into_iter().for_each(|begin| self.expect_opening(begin));
    }
}

/// If any condition is met, returns the component's new begin time.
fn strike_out(
    component: &mut Component,
    mut met_from: impl FnMut(&mut DependsOn) -> Option<Time>,
) -> Option<Time> {
    let mut begin = None;
    let dependency = &mut component.dependency;
    dependency
        .conditions
        .retain_mut(|condition| met_from(condition).inspect(|&at| begin = begin.max(Some(at))).is_none());
    begin?;
    if dependency.any {
        dependency.conditions.clear();
    }
    component.eligible_time = component.eligible_time.max(begin);
    component.eligible_time
}
