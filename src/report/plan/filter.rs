//! Which entries of a plan to show. The whole queue is planned all the same.

use crate::model::{Cluster, Entry, Job, JobId};

/// An entry must match each list that is not empty.
#[derive(Default)]
pub struct EntryFilter {
    pub users: Vec<String>,
    pub partitions: Vec<String>,
    pub jobs: Vec<JobId>,
}

impl EntryFilter {
    pub fn admits(&self, entry: &Entry, cluster: &Cluster) -> bool {
        let job = &cluster.jobs[entry.job];
        (self.users.is_empty() || self.users.contains(&job.user))
            && (self.partitions.is_empty() || self.partitions.iter().any(|name| uses(entry, cluster, name)))
            && (self.jobs.is_empty() || self.jobs.iter().any(|&id| is_named(entry, job, id)))
    }
}

/// Goes by the partitions that the job is planned in or, if it has no start, by those that it asks for.
fn uses(entry: &Entry, cluster: &Cluster, partition: &str) -> bool {
    let mut asked = cluster.jobs[entry.job].components.iter().flat_map(|component| &component.partitions);
    match &entry.slot {
        Some(slot) => slot.placements.iter().any(|at| cluster.partitions[at.partition].name == partition),
        None => asked.any(|name| name == partition),
    }
}

/// An array's id names all of its tasks, and a component's own id names its hetjob.
fn is_named(entry: &Entry, job: &Job, id: JobId) -> bool {
    match (id.task, &entry.tasks) {
        (None, _) => job.answers_to(id),
        (Some(task), Some(tasks)) => entry.id.number == id.number && tasks.contains(task),
        (Some(_), None) => entry.id == id,
    }
}
