//! The scenarios of `hetjob-race`, in each of which stock Slurm starves the hetjob or evicts too much.

use serde_json::Value;

use super::support::with_lua;
use crate::harness::{await_true, project_file, succeed};

fn race(scenario: &str) {
    let lab = with_lua().up();
    let enforcer = lab.enforcer("");
    let mut race = lab.outside(project_file("tests/lab/hetjob-race"));
    let result: Value = serde_json::from_str(&succeed(race.arg(lab.dir()).arg(scenario))).unwrap();
    assert!(result["wait_s"].is_number(), "{result}");
    assert_eq!(result["evicted"], result["needed"], "{result}");
    assert_eq!(result["rollbacks"], 0, "{result}");
    await_true("no reservation is left", || lab.reservations().is_empty());
    enforcer.stop();
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_backlog_does_not_refill_the_freed_nodes() {
    race("backlog");
}

#[test]
#[ignore = "needs Slurm and root"]
fn rivals_of_higher_priority_do_not_take_the_freed_nodes() {
    race("rivals");
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_small_hetjob_evicts_only_its_share_of_a_node() {
    race("small-bite");
}

#[test]
#[ignore = "needs Slurm and root"]
fn few_large_victims_are_preferred_to_many_small() {
    race("uneven");
}
