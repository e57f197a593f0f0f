//! The scenes of `hetjob-race`, side by side in one lab. Each job must start, with only
//! the evictions that it needs.

use crate::harness::{Release, benchmark};

pub fn race(release: Release, set: &str) {
    benchmark("races.py", release, &format!("{set} --together"));
}

#[test]
#[ignore = "needs Slurm and root"]
fn each_hetjob_starts_with_only_the_needed_evictions() {
    race(Release::default(), "plain");
}

#[test]
#[ignore = "needs Slurm and root"]
fn ordinary_jobs_and_array_tasks_start_with_only_the_needed_evictions() {
    race(Release::default(), "all-jobs-setup");
}
