//! Something goes wrong while the victims are in their grace time.

use std::fs;

use super::support::{HETJOB, Hetjob, ScenarioLab};
use crate::harness::{Enforcer, await_true, succeed};

/// A full cluster in which a hetjob's two victims have just been signalled.
pub struct MidGrace {
    pub enforcer: Enforcer,
    pub lab: ScenarioLab,
    pub hetjob: Hetjob,
    pub jobs: Vec<u32>,
    pub victims: Vec<u32>,
    /// The victims' nodes.
    pub planned: Vec<String>,
}

pub fn mid_grace() -> MidGrace {
    let lab = ScenarioLab::new(2);
    let jobs = lab.fill();
    let enforcer = lab.enforcer("");
    let hetjob = lab.hetjob(HETJOB);
    let victims = lab.await_signalled(&jobs, 2);
    let planned = victims.iter().map(|&victim| lab.job(victim)["NodeList"].to_owned()).collect();
    MidGrace { enforcer, lab, hetjob, jobs, victims, planned }
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_killed_enforcer_carries_on_with_the_same_victims() {
    let MidGrace { lab, enforcer, hetjob, jobs, victims, planned } = mid_grace();
    drop(enforcer);
    let enforcer = lab.enforcer("");
    assert_eq!(lab.assert_starts(&hetjob), planned);
    lab.assert_evicted_for(&hetjob, &victims);
    assert_eq!(lab.signalled(&jobs), victims);
    enforcer.stop();
}

#[test]
#[ignore = "needs Slurm and root"]
fn an_enforcer_that_never_returns_leaves_slurm_to_finish_the_plan() {
    let MidGrace { lab, enforcer, hetjob, victims, planned, .. } = mid_grace();
    drop(enforcer);

    let running = lab.await_state(hetjob.id, "RUNNING");
    assert_eq!(running.iter().map(|record| &record["NodeList"]).collect::<Vec<_>>(), planned);
    assert_eq!(lab.evicted(), victims);
    assert!(lab.records("").iter().all(|job| job.number("Priority") > 0), "a job is held");
    let reservations = lab.reservations();
    for record in &running {
        let pin = reservations.iter().find(|pin| pin["ReservationName"] == record["Reservation"]).unwrap();
        assert!(pin.number("EndTime") > record.number("EndTime"), "the pin would cut the job short");
    }
    assert!(!lab.hetplan("status --check --state STATE").status().unwrap().success());

    // One that comes after all adopts what Slurm did.
    let enforcer = lab.enforcer("");
    lab.await_no_fence();
    assert!(lab.records(hetjob.id).iter().all(|record| &record["JobState"] == "RUNNING"));
    assert_eq!(lab.evicted(), victims);
    enforcer.stop();
}

#[test]
#[ignore = "needs Slurm and root"]
fn leftovers_are_removed_though_the_store_is_lost() {
    let MidGrace { lab, enforcer, hetjob, .. } = mid_grace();
    drop(enforcer);
    fs::remove_dir_all(lab.scratch("state")).unwrap();
    lab.slurm("scontrol create ReservationName=site StartTime=now+2days Duration=60 Nodes=ALL Users=root");
    lab.slurm(&format!("scontrol hold {}", hetjob.id));
    let enforcer = lab.enforcer("");
    lab.await_no_fence();
    assert_eq!(lab.reservations().len(), 1, "the site's own reservation is gone");
    assert!(lab.records(hetjob.id).iter().all(|record| record["Reservation"].is_empty()));
    enforcer.stop();
}

fn controller_restart(signal: &str) {
    let MidGrace { lab, enforcer, hetjob, victims, planned, .. } = mid_grace();
    // Slurm 22.05 refuses every change to a job that it saved while it waited for the job's index in the
    // database ("the DB index is being set"). That fault of Slurm's is not under test.
    await_true("accounting has the hetjob", || {
        lab.slurm(&format!("sacct -Xn -j {} -o JobID", hetjob.id)).lines().count() == 2
    });
    if signal == "KILL" {
        // What Slurm itself forgets of its running jobs is not under test.
        await_true("the controller has saved the hetjob", || {
            let saved = fs::read(lab.dir().join("state/job_state")).unwrap_or_default();
            saved.windows(9).any(|bytes| bytes == b"Preempted")
        });
    }
    lab.stop_controller(signal);
    lab.start_controller();
    assert_eq!(lab.assert_starts(&hetjob), planned);
    lab.assert_evicted_for(&hetjob, &victims);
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
    let MidGrace { lab, enforcer, hetjob, jobs, planned, .. } = mid_grace();
    lab.slurm(&format!("scontrol update NodeName={} State=DRAIN Reason=test", planned[0]));
    let other = if planned[0] == "cpu1" { "cpu2" } else { "cpu1" };
    assert_eq!(lab.assert_starts(&hetjob), [other, &planned[1]]);

    // The victim on the drained node was signalled, so its eviction is finished too.
    let victims = lab.signalled(&jobs);
    assert_eq!(victims.len(), 3);
    lab.assert_evicted_for(&hetjob, &victims);
    enforcer.stop();
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_cancelled_hetjob_leaves_nothing_behind() {
    let MidGrace { lab, enforcer, hetjob, victims, .. } = mid_grace();
    lab.slurm(&format!("scancel {}", hetjob.id));
    lab.await_no_fence();
    await_true("the signalled victims are requeued", || lab.evicted().len() >= 2);
    lab.assert_evicted_for(&hetjob, &victims);
    victims.iter().for_each(|&victim| drop(lab.await_state(victim, "RUNNING")));
    succeed(&mut lab.hetplan("status --check --state STATE"));
    enforcer.stop();
}
