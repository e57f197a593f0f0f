//! Something goes wrong while the victims are in their grace time.

use std::fs;

use super::stage::{HETJOB, Hetjob, Stage};
use crate::harness::{Enforcer, await_true, succeed};

/// A full cluster in which a hetjob's two victims have just been signalled.
pub struct MidGrace {
    pub enforcer: Enforcer,
    pub stage: Stage,
    pub hetjob: Hetjob,
    pub jobs: Vec<u32>,
    pub victims: Vec<u32>,
    /// The victims' nodes.
    pub planned: Vec<String>,
}

pub fn mid_grace() -> MidGrace {
    let stage = Stage::new(2);
    let jobs = stage.fill();
    let enforcer = stage.enforcer("");
    let hetjob = stage.hetjob(HETJOB);
    let victims = stage.await_signalled(&jobs, 2);
    let planned = victims.iter().map(|&victim| stage.job(victim)["NodeList"].to_owned()).collect();
    MidGrace { enforcer, stage, hetjob, jobs, victims, planned }
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_killed_enforcer_carries_on_with_the_same_victims() {
    let MidGrace { stage, enforcer, hetjob, jobs, victims, planned } = mid_grace();
    drop(enforcer);
    let enforcer = stage.enforcer("");
    assert_eq!(stage.assert_starts(&hetjob), planned);
    stage.assert_evicted_for(&hetjob, &victims);
    assert_eq!(stage.signalled(&jobs), victims);
    enforcer.stop();
}

#[test]
#[ignore = "needs Slurm and root"]
fn an_enforcer_that_never_returns_leaves_slurm_to_finish_the_plan() {
    let MidGrace { stage, enforcer, hetjob, victims, planned, .. } = mid_grace();
    drop(enforcer);

    let running = stage.await_state(hetjob.id, "RUNNING");
    assert_eq!(running.iter().map(|record| &record["NodeList"]).collect::<Vec<_>>(), planned);
    assert_eq!(stage.evicted(), victims);
    assert!(stage.records("").iter().all(|job| job.number("Priority") > 0), "a job is held");
    let reservations = stage.reservations();
    for record in &running {
        let pin = reservations.iter().find(|pin| pin["ReservationName"] == record["Reservation"]).unwrap();
        assert!(pin.number("EndTime") > record.number("EndTime"), "the pin would cut the job short");
    }
    assert!(!stage.hetplan("status --check --state STATE").status().unwrap().success());

    // One that comes after all adopts what Slurm did.
    let enforcer = stage.enforcer("");
    stage.await_no_fence();
    assert!(stage.records(hetjob.id).iter().all(|record| &record["JobState"] == "RUNNING"));
    assert_eq!(stage.evicted(), victims);
    enforcer.stop();
}

#[test]
#[ignore = "needs Slurm and root"]
fn leftovers_are_removed_though_the_store_is_lost() {
    let MidGrace { stage, enforcer, hetjob, .. } = mid_grace();
    drop(enforcer);
    fs::remove_dir_all(stage.scratch("state")).unwrap();
    stage.slurm("scontrol create ReservationName=site StartTime=now+2days Duration=60 Nodes=ALL Users=root");
    stage.slurm(&format!("scontrol hold {}", hetjob.id));
    let enforcer = stage.enforcer("");
    stage.await_no_fence();
    assert_eq!(stage.reservations().len(), 1, "the site's own reservation is gone");
    assert!(stage.records(hetjob.id).iter().all(|record| record["Reservation"].is_empty()));
    enforcer.stop();
}

fn controller_restart(signal: &str) {
    let MidGrace { stage, enforcer, hetjob, victims, planned, .. } = mid_grace();
    if signal == "KILL" {
        // What Slurm itself forgets of its running jobs is not under test.
        await_true("the controller has saved the hetjob", || {
            let saved = fs::read(stage.dir().join("state/job_state")).unwrap_or_default();
            saved.windows(9).any(|bytes| bytes == b"Preempted")
        });
    }
    stage.stop_controller(signal);
    stage.start_controller();
    assert_eq!(stage.assert_starts(&hetjob), planned);
    stage.assert_evicted_for(&hetjob, &victims);
    enforcer.stop();
}

#[test]
#[ignore = "needs Slurm and root"]
fn the_plan_survives_a_controller_restart() {
    controller_restart("TERM");
}

#[test]
#[ignore = "needs Slurm and root"]
fn the_plan_survives_a_controller_crash() {
    controller_restart("KILL");
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_drained_node_is_replaced_and_the_rest_of_the_plan_kept() {
    let MidGrace { stage, enforcer, hetjob, jobs, planned, .. } = mid_grace();
    stage.slurm(&format!("scontrol update NodeName={} State=DRAIN Reason=test", planned[0]));
    let other = if planned[0] == "cpu1" { "cpu2" } else { "cpu1" };
    assert_eq!(stage.assert_starts(&hetjob), [other, &planned[1]]);

    // The victim on the drained node was signalled, so its eviction is finished too.
    let victims = stage.signalled(&jobs);
    assert_eq!(victims.len(), 3);
    stage.assert_evicted_for(&hetjob, &victims);
    enforcer.stop();
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_cancelled_hetjob_leaves_nothing_behind() {
    let MidGrace { stage, enforcer, hetjob, victims, .. } = mid_grace();
    stage.slurm(&format!("scancel {}", hetjob.id));
    stage.await_no_fence();
    await_true("the signalled victims are requeued", || stage.evicted().len() >= 2);
    stage.assert_evicted_for(&hetjob, &victims);
    victims.iter().for_each(|&victim| drop(stage.await_state(victim, "RUNNING")));
    succeed(&mut stage.hetplan("status --check --state STATE"));
    enforcer.stop();
}
