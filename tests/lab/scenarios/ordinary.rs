//! Ordinary jobs and array tasks under `Jobs=all`.

use std::fs;

use super::support::{ScenarioLab, whole};
use crate::harness::{FOREVER, Setup, await_true, project_file};

/// With a head start of an hour, Slurm acts only for the jobs that hetplan leaves to it.
fn serving_all(nodes: u32, conf: &str) -> ScenarioLab {
    let lua = fs::read_to_string(project_file("conf/job_submit.lua")).unwrap();
    let lua = lua
        .replace("seconds = 15", "seconds = 3600")
        .replace(r#"jobs = "hetjobs""#, r#"jobs = "all""#)
        .replace(r#"skip_qos = """#, r#"skip_qos = "low""#);
    let setup = Setup::default().conf("JobSubmitPlugins=lua").file("job_submit.lua", &lua);
    ScenarioLab::of(setup.file("hetplan.conf", &format!("Jobs=all\n{conf}")), nodes)
}

fn count_running(lab: &ScenarioLab) -> usize {
    lab.slurm("squeue -h -r -t RUNNING -q high -o %i").lines().count()
}

#[test]
#[ignore = "needs Slurm and root"]
fn an_array_has_victims_for_no_more_tasks_than_its_throttle() {
    let lab = serving_all(3, "");
    let running = ["cpu1", "cpu2", "cpu3"].map(|node| lab.occupy(node));
    let enforcer = lab.enforcer("");
    let array = lab.submit("-p cpu -q high -N1 -n8 -t 30 -a 1-4%2", FOREVER);

    let victims = lab.await_signalled(&running, 2);
    assert_eq!(lab.evicted(), [0; 0], "one victim was gone before the other was signalled");
    await_true("two tasks run", || count_running(&lab) == 2);
    lab.await_no_fence();
    lab.let_cycles_pass(2);
    assert_eq!((lab.signalled(&running), lab.evicted()), (victims.clone(), victims));
    let others = running.iter().filter(|job| !lab.evicted().contains(job));
    assert!(others.map(|&job| lab.job(job)).all(|job| &job["PreemptTime"] == "None"));

    // The next task must not be left with a begin time.
    lab.slurm(&format!("scancel {}", lab.evicted().iter().map(u32::to_string).collect::<Vec<_>>().join(" ")));
    lab.slurm(&format!("scancel -f -s KILL {array}_1"));
    lab.await_state(format!("{array}_3"), "RUNNING");
    enforcer.stop();
}

#[test]
#[ignore = "needs Slurm and root"]
fn small_jobs_share_one_victim_and_its_node() {
    let lab = serving_all(1, "");
    let victim = lab.occupy("cpu1");
    (0..3).for_each(|_| _ = lab.submit("-p cpu -q high -n2 -t 30", FOREVER));
    let enforcer = lab.enforcer("");

    lab.await_signalled(&[victim], 1);
    let commitments = || lab.hetplan_json("status --state STATE")["commitments"].as_array().unwrap().len();
    await_true("all three are committed at once", || commitments() == 3);
    await_true("all three run", || count_running(&lab) == 3);
    lab.await_no_fence();
    assert_eq!(lab.job(victim).number("Restarts"), 1);
    enforcer.stop();
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_patient_job_waits_for_a_time_limit_and_evicts_nobody() {
    let lab = serving_all(2, "Patience=10");
    let old = lab.occupy("cpu1");
    let ending = lab.run_signal_logger(&format!("{} -t 5", whole("cpu2", "low")), "");
    let enforcer = lab.enforcer("");
    let job = lab.submit("-p cpu -q high -N1 -n8 -t 30", FOREVER);

    await_true("its node is fenced", || {
        lab.reservations().iter().any(|it| it["ReservationName"].ends_with("fence"))
    });
    let rival = lab.submit("-p cpu -q low -N1 -n8 -t 30", FOREVER);
    lab.let_cycles_pass(2);
    assert_eq!(lab.signalled(&[old, ending]), [0; 0]);
    lab.slurm(&format!("scancel -f -s KILL {ending}"));
    assert_eq!(&lab.await_state(job, "RUNNING")[0]["NodeList"], "cpu2");
    assert_eq!([&lab.job(old)["PreemptTime"], &lab.job(rival)["JobState"]], ["None", "PENDING"]);
    enforcer.stop();
}
