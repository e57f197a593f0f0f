//! `pause`, `resume`, `release`, `preempt` and `run --dry-run`.

use std::fs;

use super::failures::{MidGrace, mid_grace};
use super::support::{HETJOB, ScenarioLab, whole};
use crate::harness::{await_true, succeed};

/// Keeps Slurm from starting or preempting for any hetjob, so that whatever happens is hetplan's doing.
fn stop_backfill(lab: &ScenarioLab) {
    set_backfill_interval(lab, "bf_interval=2", "bf_interval=3600");
}

fn resume_backfill(lab: &ScenarioLab) {
    set_backfill_interval(lab, "bf_interval=3600", "bf_interval=2");
}

fn set_backfill_interval(lab: &ScenarioLab, from: &str, to: &str) {
    let conf = lab.dir().join("slurm.conf");
    fs::write(&conf, fs::read_to_string(&conf).unwrap().replace(from, to)).unwrap();
    lab.slurm("scontrol reconfigure");
}

/// Waits until the enforcer has read the queue so many more times.
fn let_polls_pass(lab: &ScenarioLab, polls: u64) {
    let wanted = lab.calls_of("REQUEST_JOB_INFO") + polls;
    await_true("the enforcer polls", || lab.calls_of("REQUEST_JOB_INFO") >= wanted);
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_pause_outlasts_a_restart_and_ends_with_resume() {
    let lab = ScenarioLab::new(1);
    let victims = lab.fill();
    stop_backfill(&lab);
    let enforcer = lab.enforcer("");
    let_polls_pass(&lab, 2);
    succeed(&mut lab.hetplan("pause --state STATE"));
    enforcer.stop();

    let enforcer = lab.enforcer("");
    let hetjob = lab.hetjob(HETJOB);
    let_polls_pass(&lab, 6);
    assert_eq!(lab.reservations(), []);
    assert_eq!(lab.signalled(&victims), [0; 0]);

    succeed(&mut lab.hetplan("resume --state STATE"));
    lab.await_signalled(&victims, 2);
    resume_backfill(&lab);
    lab.assert_starts(&hetjob);
    lab.assert_evicted_for(&hetjob, &victims);
    enforcer.stop();
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_released_job_is_left_alone_until_resume_and_its_victims_are_finished() {
    let MidGrace { lab, enforcer, hetjob, jobs, victims, .. } = mid_grace();
    stop_backfill(&lab);
    let said = succeed(&mut lab.hetplan(&format!("release {} --state STATE", hetjob.id)));
    assert!(victims.iter().all(|victim| said.contains(&victim.to_string())), "{said}");
    lab.assert_restored(&hetjob);

    await_true("the signalled victims are requeued", || lab.evicted().len() >= 2);
    lab.assert_evicted_for(&hetjob, &victims);
    let_polls_pass(&lab, 4);
    assert_eq!(lab.reservations(), []);
    assert_eq!(lab.signalled(&jobs), victims);

    succeed(&mut lab.hetplan(&format!("resume {} --state STATE", hetjob.id)));
    resume_backfill(&lab);
    lab.assert_starts(&hetjob);
    enforcer.stop();
}

#[test]
#[ignore = "needs Slurm and root"]
fn release_needs_neither_the_enforcer_nor_a_sound_store() {
    let MidGrace { lab, enforcer, hetjob, .. } = mid_grace();
    drop(enforcer);
    stop_backfill(&lab);
    for entry in fs::read_dir(lab.scratch("state")).unwrap() {
        let path = entry.unwrap().path();
        if path.is_file() {
            fs::write(path, "{\"cut off").unwrap();
        }
    }
    assert_ne!(lab.reservations(), []);
    succeed(&mut lab.hetplan("release --all --state STATE"));
    assert_eq!(lab.reservations(), []);
    lab.assert_restored(&hetjob);
}

#[test]
#[ignore = "needs Slurm and root"]
fn preempt_evicts_a_whole_hetjob_with_grace_and_says_who_asked() {
    // Without the Lua, because no enforcer runs that would lift its head start.
    let lab = ScenarioLab::of(crate::harness::Setup::default(), 2);
    let leader = lab.run_signal_logger(&format!("{} : {}", whole("cpu1", "low"), whole("gpu1", "low")), "");
    let bystander = lab.occupy("cpu2");
    let preempt = |option: &str| {
        let mut command =
            lab.hetplan(&format!("preempt {} --reason 'a leak; $(id)' --state STATE {option}", leader + 1));
        succeed(command.env("SUDO_USER", "user1"))
    };

    assert!(preempt("--dry-run").contains(&leader.to_string()));
    assert_eq!(&lab.job(leader)["AdminComment"], "");
    assert_eq!(lab.signalled(&[leader]), [0; 0]);

    preempt("--yes");
    await_true("the hetjob is requeued", || !lab.evicted().is_empty());
    assert_eq!(lab.evicted(), [leader, leader + 1]);
    lab.assert_had_grace(leader);
    let message = "Preempted by user1 - a leak; $(id)";
    // In a comment, "; " separates the items.
    assert_eq!(
        [lab.message_to(leader), lab.message_to(leader + 1)],
        ["Preempted by user1 - a leak, $(id)"; 2]
    );
    assert!(lab.output_of(leader).contains(message));
    assert!(succeed(&mut lab.hetplan(&format!("status {leader} --state STATE"))).contains(message));
    assert_eq!(lab.signalled(&[bystander]), [0; 0]);
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_dry_run_plan_and_explain_change_nothing() {
    let lab = ScenarioLab::new(1);
    let victims = lab.fill();
    stop_backfill(&lab);
    let hetjob = lab.hetjob(HETJOB);
    let enforcer = lab.enforcer("--dry-run");
    await_true("the dry run has decided", || enforcer.log().contains("cpu1"));
    let_polls_pass(&lab, 4);
    assert_eq!(lab.hetplan_json("plan --state own-store")["jobs"][0]["state"], "preempting");
    succeed(&mut lab.hetplan(&format!("explain {}", hetjob.id)));

    assert_eq!(lab.signalled(&victims), [0; 0]);
    for change in ["CREATE_RESERVATION", "UPDATE_JOB", "KILL_JOB", "JOB_REQUEUE", "JOB_NOTIFY"] {
        assert_eq!(lab.calls_of(&format!("REQUEST_{change}")), 0, "{change}");
    }
    enforcer.stop();
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_second_enforcer_is_refused() {
    let lab = ScenarioLab::new(1);
    let enforcer = lab.enforcer("");
    let_polls_pass(&lab, 2);
    let second = lab.hetplan("run --state STATE --partitions ALL").output().unwrap();
    assert_eq!(second.status.code(), Some(1));
    enforcer.stop();
}
