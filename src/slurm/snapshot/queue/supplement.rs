//! Adds to a job list in text what only other commands show, for the jobs that are likeliest to matter.

use std::cmp::Reverse;

use super::cache::{JobCache, JobRecords, Wanted};
use super::listing::list;
use super::records::fetch_flags;
use super::segments::{SegmentCache, lacks_segment};
use super::squeue::Squeue;
use crate::model::{Cluster, Component, Job, Memory, Time};
use crate::problem::Result;
use crate::slurm::release;

/// For how many jobs the flags and the scripts are fetched. Each takes 1 ms and 10 ms.
const MOST_FLAGS: usize = 200;
const MOST_SCRIPTS: usize = 50;
/// The longest queue that is worth printing whole, on a release that cannot filter.
const SHORT_QUEUE: usize = 1000;

/// The whole queue as JSON, for when the text cannot be trusted.
pub fn all_jobs(squeue: Squeue) -> Result<JobRecords> {
    let queue = list(squeue)?;
    let wanted =
        queue.iter().map(|listed| Wanted { id: listed.job.id, listed, is_essential: true, max_age: 0 });
    JobCache::default().read(squeue, &queue, &Vec::from_iter(wanted), 0)
}

/// `OptionsOf` records. What cannot be fetched is left out.
pub fn options(squeue: Squeue, cluster: &Cluster, is_text: bool, now: Time) -> String {
    let first = |most: usize, needs_it: &dyn Fn(&Job) -> bool| {
        let mut jobs = Vec::from_iter(cluster.jobs.iter().filter(|job| job.is_pending() && needs_it(job)));
        jobs.sort_by_key(|job| Reverse((job.leader().priority > 0, job.is_hetjob(), job.leader().priority)));
        jobs.truncate(most);
        jobs
    };
    // `--use-min-nodes`, and whether `-n` and `-N` were given, matter only if the job's size is open.
    let is_open = |Component { request, .. }: &Component| match request.max_nodes {
        Some(most) => most > request.min_nodes,
        None => {
            !request.gres_per_job.is_empty()
                || (squeue.release >= Some((26, 5)) && request.tasks > Some(request.min_nodes))
        }
    };
    // A default per GPU is shown even if the job gave its own memory.
    let may_own_memory = |component: &Component| matches!(component.request.memory, Some(Memory::PerGpu(_)));
    let mut options = String::new();
    if is_text && (release::filters_json(squeue.release) || cluster.jobs.len() <= SHORT_QUEUE) {
        let jobs =
            first(MOST_FLAGS, &|job| job.components.iter().any(|it| is_open(it) || may_own_memory(it)));
        options = fetch_flags(squeue, &Vec::from_iter(jobs.iter().map(|job| job.id))).unwrap_or_default();
    }
    let mut segments = SegmentCache::default();
    segments.look_up(squeue, &first(MOST_SCRIPTS, &lacks_segment), now);
    segments.write_options(&mut options);
    options
}
