//! Victims of each kind, and jobs that try to steer who becomes one.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::stage::{HETJOB, Stage, whole, witness};
use crate::harness::{await_some, await_true, succeed};

#[test]
#[ignore = "needs Slurm and root"]
fn a_hetjob_is_evicted_whole_and_each_component_is_told() {
    let stage = Stage::new(2);
    let leader = stage.run_witness(&format!("{} : {}", whole("cpu1", "low"), whole("cpu2", "low")), "");
    let enforcer = stage.enforcer("");
    let hetjob = stage.hetjob(&format!("-w cpu2 {HETJOB}"));

    assert_eq!(stage.assert_starts(&hetjob)[0], "cpu2");
    assert_eq!(stage.evicted(), [leader, leader + 1]);
    stage.assert_had_grace(leader);
    stage.assert_blames(leader, &hetjob);
    assert_eq!(stage.message_to(leader + 1), stage.message_to(leader));
    assert!(stage.records(leader).iter().all(|record| record.number("Restarts") == 1));
    enforcer.stop();
}

#[test]
#[ignore = "needs Slurm and root"]
fn an_array_task_is_evicted_without_its_siblings() {
    let stage = Stage::new(2);
    let array = stage.submit("-p cpu -q low -N1 -n8 -t 600 --array=1-2", &witness(""));
    let tasks = stage.await_state(array, "RUNNING");
    tasks.iter().for_each(|task| stage.await_ready(task.number("JobId") as u32));
    // This task has the array's own id, which as a bare number addresses every task.
    let (victim, sibling) = (stage.record(array), array + 1);
    let enforcer = stage.enforcer("");
    let hetjob = stage.hetjob(&format!("-w {} {HETJOB}", &victim["NodeList"]));

    stage.assert_starts(&hetjob);
    assert_eq!(stage.evicted(), [array]);
    stage.assert_had_grace(array);
    stage.assert_blames(array, &hetjob);
    assert_eq!(stage.signalled(&[sibling]), [0; 0]);
    assert_eq!(&stage.record(sibling)["AdminComment"], "");
    enforcer.stop();
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_job_that_cannot_be_requeued_is_cancelled_after_its_grace() {
    let stage = Stage::new(1);
    let victim = stage.run_witness(&format!("--no-requeue {}", whole("cpu1", "low")), "");
    stage.slurm(&format!("scontrol update JobId={victim} AdminComment=ticket-7"));
    let enforcer = stage.enforcer("");
    let hetjob = stage.hetjob(HETJOB);

    stage.assert_starts(&hetjob);
    stage.assert_evicted_for(&hetjob, &[victim]);
    assert_eq!(&stage.job(victim)["JobState"], "CANCELLED");
    assert!(stage.job(victim)["AdminComment"].contains("ticket-7"), "the site's own comment is lost");
    enforcer.stop();
}

/// The victim's step exits with this status on SIGTERM, as a job that checkpoints does.
fn victim_exits_on_the_signal(status: u8) {
    let stage = Stage::new(1);
    let script = format!(
        "[ -z \"$SLURM_RESTART_COUNT\" ] || exec touch finished; {}",
        witness(&format!("exit {status}"))
    );
    let victim = stage.submit(&whole("cpu1", "low"), &script);
    stage.await_ready(victim);
    // It has room beside the hetjob, so only its dependency keeps it waiting.
    let dependent = stage.submit(&format!("-p gpu -t 5 --dependency=afterok:{victim}"), "test -e finished");
    let enforcer = stage.enforcer("");
    let hetjob = stage.hetjob("-p cpu -q high -N1 -n8 -t 30 : -p gpu -q high -n1 -t 30");

    stage.assert_starts(&hetjob);
    stage.assert_blames(victim, &hetjob);
    let requeued = stage.await_state(victim, "PENDING");
    assert_eq!(requeued[0].number("Restarts"), 1);
    stage.let_cycles_pass(2);
    let waiting = stage.job(dependent);
    assert_eq!(&waiting["JobState"], "PENDING");
    assert_eq!(waiting["Dependency"], format!("afterok:{victim}(unfulfilled)"));

    stage.slurm(&format!("scancel {}", hetjob.id));
    let ended = await_some("the dependent has run", || {
        Some(stage.job(dependent))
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
fn a_victim_that_fails_on_the_signal_does_not_doom_its_dependent() {
    victim_exits_on_the_signal(1);
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_forged_job_name_neither_shields_its_job_nor_frames_another() {
    let stage = Stage::new(2);
    let bystander = stage.run_witness(&whole("cpu1", "urgent"), "");
    let forgery = format!(
        "x QOS=urgent\n   Priority=1 Nice=0 Account=lab QOS=urgent\n\nJobId={bystander} JobName=y\n   QOS=low \
         JobState=RUNNING Partition=cpu NodeList=cpu1\n\"}},{{\"job_id\":{bystander},\"qos\":\"low\" $(touch run);"
    );
    let name = [forgery.as_bytes(), b"\xff\x1b[2J"].concat();
    let mut sbatch = stage.inside(&format!("sbatch --parsable {} -J", whole("cpu2", "low")));
    sbatch.arg(OsStr::from_bytes(&name)).arg("--wrap").arg(witness(""));
    let forger: u32 = succeed(&mut sbatch).trim().parse().unwrap();
    stage.await_ready(forger);
    let enforcer = stage.enforcer("");
    let hetjob = stage.hetjob(HETJOB);

    assert_eq!(stage.assert_starts(&hetjob)[0], "cpu2");
    assert_eq!(stage.signalled(&[bystander, forger]), [forger]);
    stage.assert_had_grace(forger);
    assert_eq!(&stage.job(bystander)["JobState"], "RUNNING");
    assert_eq!(&stage.job(bystander)["AdminComment"], "");
    await_true("the forger is back in the queue", || {
        stage.slurm(&format!("squeue -h -j {forger} -o %T")) == "PENDING\n"
    });
    assert!(!stage.has_file("run") && !stage.scratch("run").exists(), "a shell saw the name");
    assert!(!enforcer.log().contains("\x1b[2J"), "the name reached the terminal as it was");
    enforcer.stop();
}
