//! Which entries of a plan to show. The whole queue is planned all the same.

use crate::model::{Cluster, Entry, Job, JobId};
use crate::problem::{Problem, Result};

#[derive(clap::Args)]
#[command(next_help_heading = "Filters (the whole queue is planned all the same)")]
pub struct EntryFilter {
    /// Show only these users' jobs
    #[arg(short, long = "user", value_name = "LIST", value_delimiter = ',')]
    users: Vec<String>,

    /// Show only the jobs in these partitions
    #[arg(short, long = "partition", value_name = "LIST", value_delimiter = ',')]
    partitions: Vec<String>,

    /// Show only these jobs
    #[arg(short, long = "job", alias = "jobs", value_name = "LIST", value_delimiter = ',')]
    jobs: Vec<JobId>,
}

impl EntryFilter {
    /// Rejects an unknown partition, which would otherwise show as an empty queue.
    pub fn check(&self, cluster: &Cluster) -> Result<()> {
        let components = cluster.jobs.iter().flat_map(|job| &job.components);
        let is_known = |name: &String| {
            cluster.partition(name).is_some()
                || components.clone().any(|component| component.partitions.contains(name))
        };
        let Some(unknown) = self.partitions.iter().find(|name| !is_known(name)) else { return Ok(()) };
        let names: Vec<&str> = cluster.partitions.iter().map(|known| known.name.as_str()).collect();
        let problem = Problem::error(format!("there is no partition {unknown:?}"));
        Err(problem.hint(format!("the partitions are {}", names.join(", "))))
    }

    /// An entry must match each list that is not empty.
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
