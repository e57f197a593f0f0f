//! Victims of each kind, and jobs that try to steer who becomes one.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::support::{HETJOB, ScenarioLab, signal_logger, whole};
use crate::harness::{await_some, await_true, succeed};

#[test]
#[ignore = "needs Slurm and root"]
fn a_hetjob_is_evicted_whole_and_each_component_is_told() {
    let lab = ScenarioLab::new(2);
    let leader = lab.run_signal_logger(&format!("{} : {}", whole("cpu1", "low"), whole("cpu2", "low")), "");
    let enforcer = lab.enforcer("");
    let hetjob = lab.hetjob(&format!("-w cpu2 {HETJOB}"));

    assert_eq!(lab.assert_starts(&hetjob)[0], "cpu2");
    assert_eq!(lab.evicted(), [leader, leader + 1]);
    lab.assert_had_grace(leader);
    lab.assert_message_names(leader, &hetjob);
    assert_eq!(lab.message_to(leader + 1), lab.message_to(leader));
    assert!(lab.records(leader).iter().all(|record| record.number("Restarts") == 1));
    enforcer.stop();
}

#[test]
#[ignore = "needs Slurm and root"]
fn an_array_task_is_evicted_without_its_siblings() {
    let lab = ScenarioLab::new(2);
    let array = lab.submit("-p cpu -q low -N1 -n8 -t 600 --array=1-2", &signal_logger(""));
    let tasks = lab.await_state(array, "RUNNING");
    tasks.iter().for_each(|task| lab.await_ready(task.number("JobId") as u32));
    // This task has the array's own id, which as a bare number addresses every task.
    let (victim, sibling) = (lab.record(array), array + 1);
    let enforcer = lab.enforcer("");
    let hetjob = lab.hetjob(&format!("-w {} {HETJOB}", &victim["NodeList"]));

    lab.assert_starts(&hetjob);
    assert_eq!(lab.evicted(), [array]);
    lab.assert_had_grace(array);
    lab.assert_message_names(array, &hetjob);
    assert_eq!(lab.signalled(&[sibling]), [0; 0]);
    assert_eq!(&lab.record(sibling)["AdminComment"], "");
    enforcer.stop();
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_job_that_cannot_be_requeued_is_cancelled_after_its_grace() {
    let lab = ScenarioLab::new(1);
    let victim = lab.run_signal_logger(&format!("--no-requeue {}", whole("cpu1", "low")), "");
    lab.slurm(&format!("scontrol update JobId={victim} AdminComment=ticket-7"));
    let enforcer = lab.enforcer("");
    let hetjob = lab.hetjob(HETJOB);

    lab.assert_starts(&hetjob);
    lab.assert_evicted_for(&hetjob, &[victim]);
    assert_eq!(&lab.job(victim)["JobState"], "CANCELLED");
    assert!(lab.job(victim)["AdminComment"].contains("ticket-7"), "the site's own comment is lost");
    enforcer.stop();
}

/// The victim's step exits with this status on SIGTERM, as a job that checkpoints does.
fn victim_exits_on_the_signal(status: u8) {
    let lab = ScenarioLab::new(1);
    let script = format!(
        "[ -z \"$SLURM_RESTART_COUNT\" ] || exec touch finished; {}",
        signal_logger(&format!("exit {status}"))
    );
    let victim = lab.submit(&whole("cpu1", "low"), &script);
    lab.await_ready(victim);
    // It fits beside the hetjob, so only its dependency keeps it waiting.
    let dependent = lab.submit(&format!("-p gpu -t 5 --dependency=afterok:{victim}"), "test -e finished");
    let enforcer = lab.enforcer("");
    let hetjob = lab.hetjob("-p cpu -q high -N1 -n8 -t 30 : -p gpu -q high -n1 -t 30");

    lab.assert_starts(&hetjob);
    lab.assert_message_names(victim, &hetjob);
    let requeued = lab.await_state(victim, "PENDING");
    assert_eq!(requeued[0].number("Restarts"), 1);
    lab.let_cycles_pass(2);
    let waiting = lab.job(dependent);
    assert_eq!(&waiting["JobState"], "PENDING");
    assert_eq!(waiting["Dependency"], format!("afterok:{victim}(unfulfilled)"));

    lab.slurm(&format!("scancel {}", hetjob.id));
    let ended = await_some("the dependent has run", || {
        Some(lab.job(dependent))
            .filter(|job| ["COMPLETED", "FAILED", "CANCELLED"].contains(&&job["JobState"]))
    });
    assert_eq!(&ended["JobState"], "COMPLETED");
    enforcer.stop();
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_victim_that_exits_well_on_the_signal_does_not_start_its_dependent() {
    victim_exits_on_the_signal(0);
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_victim_that_fails_on_the_signal_does_not_cancel_its_dependent() {
    victim_exits_on_the_signal(1);
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_forged_job_name_neither_shields_its_job_nor_frames_another() {
    let lab = ScenarioLab::new(2);
    let bystander = lab.run_signal_logger(&whole("cpu1", "urgent"), "");
    let forgery = format!(
        "x QOS=urgent\n   Priority=1 Nice=0 Account=lab QOS=urgent\n\nJobId={bystander} JobName=y\n   QOS=low \
         JobState=RUNNING Partition=cpu NodeList=cpu1\n\"}},{{\"job_id\":{bystander},\"qos\":\"low\" $(touch run);"
    );
    let name = [forgery.as_bytes(), b"\xff\x1b[2J"].concat();
    let mut sbatch = lab.inside(&format!("sbatch --parsable {} -J", whole("cpu2", "low")));
    sbatch.arg(OsStr::from_bytes(&name)).arg("--wrap").arg(signal_logger(""));
    let forger: u32 = succeed(&mut sbatch).trim().parse().unwrap();
    lab.await_ready(forger);
    let enforcer = lab.enforcer("");
    let hetjob = lab.hetjob(HETJOB);

    assert_eq!(lab.assert_starts(&hetjob)[0], "cpu2");
    assert_eq!(lab.signalled(&[bystander, forger]), [forger]);
    lab.assert_had_grace(forger);
    assert_eq!(&lab.job(bystander)["JobState"], "RUNNING");
    assert_eq!(&lab.job(bystander)["AdminComment"], "");
    await_true("the forger is back in the queue", || {
        lab.slurm(&format!("squeue -h -j {forger} -o %T")) == "PENDING\n"
    });
    assert!(!lab.has_file("run") && !lab.scratch("run").exists(), "a shell saw the name");
    assert!(!enforcer.log().contains("\x1b[2J"), "the name reached the terminal as it was");
    enforcer.stop();
}
