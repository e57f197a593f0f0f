//! Removes dependency conditions as they are met, as Slurm does. Only a snapshot's jobs have any.

use rustc_hash::FxHashSet;

use super::history::SimJobState;
use super::state::SimCluster;
use crate::model::{DependsOn, Job, JobId};
use crate::simulate::workload::WorkloadIdx;

/// Each task also stands for its whole array.
fn ids<'a>(jobs: impl Iterator<Item = &'a Job>) -> FxHashSet<JobId> {
    jobs.flat_map(|job| [job.id, job.id.number.into()]).collect()
}

impl SimCluster<'_> {
    /// Updates the dependents of a job that has just started or left.
    pub(super) fn update_dependents(&mut self, index: WorkloadIdx) {
        let Some(parent) = self.setup.workload.present.get(index.index()).filter(|_| self.has_dependencies)
        else {
            return;
        };
        let queued = || self.queue.iter().map(|waiting| &waiting.job);
        let (waiting, alive) = (ids(queued()), ids(queued().chain(&self.cluster.jobs)));
        let same_name = queued().chain(&self.cluster.jobs).filter(|job| job.has_same_user_and_name(parent));
        let first_of_name = same_name.map(|job| (waiting.contains(&job.id), job.id)).min().map(|(_, id)| id);
        let succeeded = self.history.outcomes[index].state != SimJobState::Cancelled;
        let is_parent = |id: JobId| id == parent.id || id == parent.id.number.into();
        let ended = |id| is_parent(id) && !alive.contains(&id);
        let now = self.now;
        let mut begin_times = Vec::new();
        let jobs = self.queue.iter_mut().map(|queued| &mut queued.job);
        for (id, component) in jobs.flat_map(|job| std::iter::repeat(job.id).zip(&mut job.components)) {
            let met_from = |condition: &mut DependsOn| match *condition {
                DependsOn::Start(on, delay) => {
                    (is_parent(on) && !waiting.contains(&on)).then_some(now + delay)
                }
                DependsOn::End(on) | DependsOn::Success(on) | DependsOn::Failure(on) if ended(on) => {
                    let is_met = condition.is_met_by_end(succeeded);
                    *condition = DependsOn::Impossible(on);
                    is_met.then_some(now)
                }
                DependsOn::Singleton => (first_of_name == Some(id)).then_some(now),
                _ => None,
            };
            if let Some(begin) = component.dependency.remove_met(met_from) {
                component.eligible_time = component.eligible_time.max(Some(begin));
                begin_times.extend(component.eligible_time);
            }
        }
        begin_times.into_iter().for_each(|begin| self.wake_at(begin));
    }
}
