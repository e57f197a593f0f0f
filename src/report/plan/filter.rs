//! Which entries of a plan to show. The whole queue is planned all the same.

use crate::model::{Cluster, Entry, Job, JobId};

/// An entry must match each list that is not empty.
#[derive(Default)]
pub struct Filter {
    pub users: Vec<String>,
    pub partitions: Vec<String>,
    pub jobs: Vec<JobId>,
}

impl Filter {
    pub fn admits(&self, entry: &Entry, cluster: &Cluster) -> bool {
        let job = &cluster.jobs[entry.job];
        (self.users.is_empty() || self.users.contains(&job.user))
            && (self.partitions.is_empty() || self.partitions.iter().any(|name| uses(entry, cluster, name)))
            && (self.jobs.is_empty() || self.jobs.iter().any(|&id| is_named(entry, job, id)))
    }
}

/// By the partitions that it is planned in, or without a slot by those that it asks for.
fn uses(entry: &Entry, cluster: &Cluster, partition: &str) -> bool {
    match &entry.slot {
        Some(slot) => slot.placements.iter().any(|at| cluster.partitions[at.partition].name == partition),
        None => {
            let mut asked = cluster.jobs[entry.job].components.iter().flat_map(|part| &part.partitions);
            asked.any(|name| name == partition)
        }
    }
}

/// An array's id names all of its tasks, and a component's own id names its hetjob.
fn is_named(entry: &Entry, job: &Job, id: JobId) -> bool {
    match (id.task, &entry.tasks) {
        (None, _) => {
            entry.id.number == id.number || job.components.iter().any(|part| part.number == id.number)
        }
        (Some(task), Some(tasks)) => entry.id.number == id.number && tasks.contains(task),
        (Some(_), None) => entry.id == id,
    }
}
