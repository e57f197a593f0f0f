//! `hetplan run` under the settings of today's GPU clusters.

use super::races::race;
use super::support::{ScenarioLab, with_lua};
use crate::harness::Release::V26_05;
use crate::harness::{await_true, benchmark};

#[test]
#[ignore = "needs Slurm and root"]
fn the_hetjobs_start_where_others_could_oversubscribe() {
    race(V26_05, "oversubscribe");
}

#[test]
#[ignore = "needs Slurm and root"]
fn the_hetjobs_start_in_a_tree_from_topology_yaml() {
    race(V26_05, "tree");
}

#[test]
#[ignore = "needs Slurm and root"]
fn the_hetjobs_start_far_from_a_limit_on_minutes() {
    race(V26_05, "minutes");
}

#[test]
#[ignore = "needs Slurm and root"]
fn each_segment_is_cleared_within_one_block() {
    race(V26_05, "segment");
}

#[test]
#[ignore = "needs Slurm and root"]
fn cores_are_cleared_on_each_socket_of_the_bound_gpus() {
    race(V26_05, "bound-gpus");
}

#[test]
#[ignore = "needs Slurm and root"]
fn no_eviction_for_a_random_hetjob_is_wasted() {
    benchmark("evictions.py", V26_05, "--cases 10 --islands 12 --turns 1");
}

#[test]
#[ignore = "needs Slurm and root"]
fn nobody_is_evicted_on_nodes_that_the_will_run_test_refuses() {
    let lab = ScenarioLab::of(with_lua().release(V26_05).with("BOUND_GPUS", 1), 2);
    let socket = |qos| format!("-p gpu -q {qos} -w gpu1 -n1 -c4 -m block:block -t 600");
    let jobs = [socket("urgent"), socket("low")].map(|options| lab.run_signal_logger(&options, ""));
    let larger = lab.occupy("gpu2");
    // hetplan is not shown that the GPUs are tied to sockets, so the smaller victim seems to do.
    let (enter, hide) = (lab.dir().join("enter"), "sed 's/(S:[-0-9,]*)//g'");
    lab.intercept(
        "scontrol",
        &format!(r#"case "$*" in *show*node*) {enter:?} scontrol "$@" | {hide}; exit;; esac"#),
    );
    let enforcer = lab.enforcer("");
    let options =
        "-p cpu -q high -n1 -t 30 : -p gpu -q high -N1 -n2 --gres=gpu:4 --gres-flags=enforce-binding -t 30";

    let refused = lab.hetjob(&format!("{options} -x gpu2"));
    await_true("hetplan has asked Slurm", || lab.calls_of("REQUEST_JOB_WILL_RUN") > 0);
    lab.let_cycles_pass(3);
    lab.assert_restored(&refused);
    assert_eq!(lab.signalled(&jobs), [0; 0]);
    lab.slurm(&format!("scancel {}", refused.id));

    let hetjob = lab.hetjob(options);
    assert_eq!(lab.assert_starts(&hetjob)[1], "gpu2");
    assert_eq!(lab.signalled(&jobs), [0; 0]);
    lab.assert_evicted_for(&hetjob, &[larger]);
    enforcer.stop();
}
