//! The short trials of tests/bench/deployment.py.

use crate::harness::{Release, benchmark};

#[test]
#[ignore = "needs Slurm and root"]
fn a_standby_finishes_the_race_of_a_killed_instance() {
    benchmark("deployment.py", Release::default(), "killed");
}

#[test]
#[ignore = "needs Slurm and root"]
fn of_two_instances_that_start_together_only_one_signals() {
    benchmark("deployment.py", Release::default(), "ties --tries 1");
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_race_needs_no_slurm_conf() {
    benchmark("deployment.py", Release::default(), "configless");
}
