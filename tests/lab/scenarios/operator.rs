//! `pause`, `resume`, `release`, `preempt` and `run --dry-run`.

use std::fs;

use super::failures::{MidGrace, mid_grace};
use super::stage::{HETJOB, Stage, whole};
use crate::harness::{await_true, succeed};

/// Keeps Slurm from starting or preempting for any hetjob, so that whatever happens is hetplan's doing.
fn stop_backfill(stage: &Stage) {
    set_backfill_interval(stage, "bf_interval=2", "bf_interval=3600");
}

fn resume_backfill(stage: &Stage) {
    set_backfill_interval(stage, "bf_interval=3600", "bf_interval=2");
}

fn set_backfill_interval(stage: &Stage, from: &str, to: &str) {
    let conf = stage.dir().join("slurm.conf");
    fs::write(&conf, fs::read_to_string(&conf).unwrap().replace(from, to)).unwrap();
    stage.slurm("scontrol reconfigure");
}

/// Waits until the enforcer has read the queue so many more times.
fn let_polls_pass(stage: &Stage, polls: u64) {
    let wanted = stage.calls_of("REQUEST_JOB_INFO") + polls;
    await_true("the enforcer polls", || stage.calls_of("REQUEST_JOB_INFO") >= wanted);
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_pause_outlasts_a_restart_and_ends_with_resume() {
    let stage = Stage::new(1);
    let victims = stage.fill();
    stop_backfill(&stage);
    let enforcer = stage.enforcer("");
    let_polls_pass(&stage, 2);
    succeed(&mut stage.hetplan("pause --state STATE"));
    enforcer.stop();

    let enforcer = stage.enforcer("");
    let hetjob = stage.hetjob(HETJOB);
    let_polls_pass(&stage, 6);
    assert_eq!(stage.reservations(), []);
    assert_eq!(stage.signalled(&victims), [0; 0]);

    succeed(&mut stage.hetplan("resume --state STATE"));
    stage.await_signalled(&victims, 2);
    resume_backfill(&stage);
    stage.assert_starts(&hetjob);
    stage.assert_evicted_for(&hetjob, &victims);
    enforcer.stop();
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_released_job_is_left_alone_until_resume_and_its_victims_are_finished() {
    let MidGrace { stage, enforcer, hetjob, jobs, victims, .. } = mid_grace();
    stop_backfill(&stage);
    let said = succeed(&mut stage.hetplan(&format!("release {} --state STATE", hetjob.id)));
    assert!(victims.iter().all(|victim| said.contains(&victim.to_string())), "{said}");
    stage.assert_lets_go(&hetjob);

    await_true("the signalled victims are requeued", || stage.evicted().len() >= 2);
    stage.assert_evicted_for(&hetjob, &victims);
    let_polls_pass(&stage, 4);
    assert_eq!(stage.reservations(), []);
    assert_eq!(stage.signalled(&jobs), victims);

    succeed(&mut stage.hetplan(&format!("resume {} --state STATE", hetjob.id)));
    resume_backfill(&stage);
    stage.assert_starts(&hetjob);
    enforcer.stop();
}

#[test]
#[ignore = "needs Slurm and root"]
fn release_needs_neither_the_enforcer_nor_a_sound_store() {
    let MidGrace { stage, enforcer, hetjob, .. } = mid_grace();
    drop(enforcer);
    stop_backfill(&stage);
    for entry in fs::read_dir(stage.scratch("state")).unwrap() {
        let path = entry.unwrap().path();
        if path.is_file() {
            fs::write(path, "{\"cut off").unwrap();
        }
    }
    assert_ne!(stage.reservations(), []);
    succeed(&mut stage.hetplan("release --all --state STATE"));
    assert_eq!(stage.reservations(), []);
    stage.assert_lets_go(&hetjob);
}

#[test]
#[ignore = "needs Slurm and root"]
fn preempt_evicts_a_whole_hetjob_with_grace_and_says_who_asked() {
    let stage = Stage::new(2);
    let leader = stage.run_witness(&format!("{} : {}", whole("cpu1", "low"), whole("gpu1", "low")), "");
    let bystander = stage.occupy("cpu2");
    let preempt = |option: &str| {
        let mut command =
            stage.hetplan(&format!("preempt {} --reason 'a leak; $(id)' --state STATE {option}", leader + 1));
        succeed(command.env("SUDO_USER", "user1"))
    };

    assert!(preempt("--dry-run").contains(&leader.to_string()));
    assert_eq!(&stage.job(leader)["AdminComment"], "");
    assert_eq!(stage.signalled(&[leader]), [0; 0]);

    preempt("--yes");
    await_true("the hetjob is requeued", || !stage.evicted().is_empty());
    assert_eq!(stage.evicted(), [leader, leader + 1]);
    stage.assert_had_grace(leader);
    let message = "Preempted by user1 - a leak; $(id)";
    assert_eq!([stage.message_to(leader), stage.message_to(leader + 1)], [message; 2]);
    assert!(stage.output_of(leader).contains(message));
    assert!(succeed(&mut stage.hetplan(&format!("status {leader} --state STATE"))).contains(message));
    assert_eq!(stage.signalled(&[bystander]), [0; 0]);
}

#[test]
#[ignore = "needs Slurm and root"]
fn looking_never_kills() {
    let stage = Stage::new(1);
    let victims = stage.fill();
    stop_backfill(&stage);
    let hetjob = stage.hetjob(HETJOB);
    let enforcer = stage.enforcer("--dry-run");
    await_true("the dry run has decided", || enforcer.log().contains("cpu1"));
    let_polls_pass(&stage, 4);
    assert_eq!(stage.hetplan_json("plan --state own-store")["jobs"][0]["state"], "preempting");
    succeed(&mut stage.hetplan(&format!("explain {}", hetjob.id)));

    assert_eq!(stage.signalled(&victims), [0; 0]);
    for change in ["CREATE_RESERVATION", "UPDATE_JOB", "KILL_JOB", "JOB_REQUEUE", "JOB_NOTIFY"] {
        assert_eq!(stage.calls_of(&format!("REQUEST_{change}")), 0, "{change}");
    }
    enforcer.stop();
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_second_enforcer_is_refused() {
    let stage = Stage::new(1);
    let enforcer = stage.enforcer("");
    let_polls_pass(&stage, 2);
    let second = stage.hetplan("run --state STATE --partitions ALL").output().unwrap();
    assert_eq!(second.status.code(), Some(1));
    enforcer.stop();
}
