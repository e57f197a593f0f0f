//! After `hetplan setup --apply`, Slurm itself preempts the victims that hetplan chooses.

use std::fs;
use std::process::{Child, Stdio};

use super::races::race;
use super::support::{GRACE, HETJOB, ScenarioLab, signal_logger, whole, with_lua};
use crate::harness::Release::{self, V24_11, V26_05};
use crate::harness::{Setup, await_some, await_true, succeed};

const EXEMPT_PRIORITY: &str = "min_exempt_priority=4000000000";

fn set_up(setup: Setup, nodes: u32) -> ScenarioLab {
    let lab = ScenarioLab::of(setup, nodes);
    succeed(&mut lab.hetplan("setup --partitions ALL --apply"));
    lab
}

/// Starts a command that lasts as long as its job, and returns the job's id too.
fn submit_and_wait(lab: &ScenarioLab, name: &str, command: &str, options: &str, last: &str) -> (Child, u32) {
    let mut command = lab.inside(&format!("{command} -J {name} {options}"));
    let child = command.arg(last).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let job = await_some(&format!("{name} runs"), || {
        lab.slurm(&format!("squeue -h -t RUNNING -n {name} -o %A")).trim().parse().ok()
    });
    (child, job)
}

/// Accounting shows the first run of this record as PREEMPTED, and the job was told for whom.
fn assert_preempted(lab: &ScenarioLab, victim: u32) {
    let state = await_some("accounting has the end of the run", || {
        let runs = lab.slurm(&format!("sacct -XDnP -j {victim} -o JobIDRaw,State"));
        let first = runs.lines().find_map(|line| line.strip_prefix(&format!("{victim}|")));
        first.filter(|&state| state != "RUNNING").map(str::to_owned)
    });
    assert_eq!(state, "PREEMPTED", "job {victim}");
    assert!(lab.message_to(victim).starts_with("Preempted by "));
}

/// A mark would show as a priority at either end of the range, and as a lost nice value.
fn assert_unmarked(lab: &ScenarioLab, job: u32, nice: &str) {
    await_true(&format!("job {job} has its own priority and nice value"), || {
        let record = lab.record(job);
        (2..4_000_000_000).contains(&record.number("Priority")) && &record["Nice"] == nice
    });
}

fn assert_untouched(lab: &ScenarioLab, bystander: u32, nice: &str) {
    let record = lab.record(bystander);
    assert_eq!(["JobState", "Restarts", "PreemptTime"].map(|key| &record[key]), ["RUNNING", "0", "None"]);
    assert_eq!(lab.signalled(&[bystander]), [0; 0]);
    assert_unmarked(lab, bystander, nice);
}

#[test]
#[ignore = "needs Slurm and root"]
fn every_victim_of_the_five_scenes_is_preempted() {
    race(V26_05, "setup");
}

#[test]
#[ignore = "needs Slurm and root"]
fn every_victim_of_the_five_scenes_is_preempted_under_send_user_signal() {
    race(V26_05, "user-signal");
}

#[test]
#[ignore = "needs Slurm and root"]
fn every_victim_of_the_five_scenes_is_preempted_on_24_11() {
    race(V24_11, "setup");
}

#[test]
#[ignore = "needs Slurm and root"]
fn every_victim_of_the_five_scenes_is_preempted_under_send_user_signal_on_24_11() {
    race(V24_11, "user-signal");
}

/// One victim runs on after its handler, and one exits from it as a job that checkpoints does.
fn victims_get_their_own_signal(release: Release, parameters: &str) {
    let lab = set_up(with_lua().release(release).conf(&format!("PreemptParameters={parameters}")), 1);
    let script = |then: &str| {
        format!(
            "trap '' TERM; trap 'echo >>usr1-$SLURM_JOB_ID; {then}' USR1; : >ready-$SLURM_JOB_ID; \
             while :; do sleep 600 & wait; done"
        )
    };
    let options = "-q low -t 600 --signal=B:USR1 --nice=7";
    let stays = lab.submit(&format!("-p cpu -n6 {options}"), &script(""));
    let bystander = lab.run_signal_logger("-p cpu -q low -n2 -t 600 --nice=9", "");
    let (mut sbatch, exits) = submit_and_wait(
        &lab,
        "exits",
        "sbatch --wait",
        &format!("-p gpu -n8 {options} --wrap"),
        &script("exit"),
    );
    [stays, exits].iter().for_each(|&job| lab.await_ready(job));
    let enforcer = lab.enforcer("");
    let hetjob = lab.hetjob(&HETJOB.replacen("-n8", "-n6", 1));

    lab.assert_starts(&hetjob);
    assert_eq!(lab.evicted(), [stays, exits]);
    for victim in [stays, exits] {
        assert_preempted(&lab, victim);
        assert_unmarked(&lab, victim, "7");
        assert_eq!(fs::read_to_string(lab.dir().join(format!("work/usr1-{victim}"))).unwrap(), "\n");
        assert_eq!(&lab.job(victim)["JobState"], "PENDING");
    }
    let elapsed = lab.slurm(&format!("sacct -XDnP -j {stays} -o ElapsedRaw"));
    assert!(elapsed.lines().next().unwrap().parse::<i64>().unwrap() >= GRACE, "the grace was cut short");
    assert_untouched(&lab, bystander, "9");
    assert!(sbatch.try_wait().unwrap().is_none(), "sbatch --wait took the preemption for the job's end");
    enforcer.stop();
    drop(lab);
    sbatch.wait().unwrap();
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_victim_gets_its_own_signal_once_and_sbatch_keeps_waiting() {
    victims_get_their_own_signal(V26_05, "send_user_signal");
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_victim_gets_its_own_signal_once_and_sbatch_keeps_waiting_on_24_11() {
    victims_get_their_own_signal(V24_11, &format!("send_user_signal,{EXEMPT_PRIORITY}"));
}

/// The hetjob needs half of cpu1 and all of gpu1. Only one component of the victim hetjob is in its way.
fn victims_of_each_kind(setup: Setup) {
    let lab = set_up(setup, 2);
    let array = lab.submit("-p cpu -q low -w cpu1 -n4 -t 600 --array=1-2 --nice=5", &signal_logger(""));
    let tasks = Vec::from_iter(lab.await_state(array, "RUNNING").iter().map(|it| it.number("JobId") as u32));
    tasks.iter().for_each(|&task| lab.await_ready(task));
    let (mut salloc, interactive) =
        submit_and_wait(&lab, "interactive", "salloc", "-p gpu -q low -w gpu1 -n4 -t 600 sleep", "600");
    let enforcer = lab.enforcer("");
    let leader =
        lab.run_signal_logger(&format!("{} : -p gpu -q low -w gpu1 -n4 -t 600", whole("cpu2", "low")), "");
    let hetjob = lab.hetjob("-p cpu -q high -w cpu1 -n4 -t 30 : -p gpu -q high -w gpu1 -N1 -n8 -t 30");

    lab.assert_starts(&hetjob);
    let evicted = lab.evicted();
    let (victims, siblings): (Vec<u32>, Vec<u32>) = tasks.iter().partition(|task| evicted.contains(task));
    assert_eq!(victims.len(), 1);
    assert_eq!(evicted, [victims[0], interactive, leader, leader + 1]);
    evicted.iter().for_each(|&victim| assert_preempted(&lab, victim));
    assert_untouched(&lab, siblings[0], "5");
    for (victim, nice) in [(victims[0], "5"), (leader, "0"), (leader + 1, "0")] {
        assert_unmarked(&lab, victim, nice);
    }
    enforcer.stop();
    drop(lab);
    salloc.wait().unwrap();
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_hetjob_an_array_task_and_an_interactive_job_are_preempted() {
    victims_of_each_kind(with_lua().release(V26_05));
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_hetjob_an_array_task_and_an_interactive_job_are_preempted_on_24_11() {
    victims_of_each_kind(with_lua().release(V24_11).conf(&format!("PreemptParameters={EXEMPT_PRIORITY}")));
}

/// Slurm's list of candidates has neither hetjob, since gpu1 holds no leader. The victim's leader shares its node
/// with more jobs, so gpu1 is where Slurm is asked.
#[test]
#[ignore = "needs Slurm and root"]
fn of_two_hetjobs_with_their_leaders_elsewhere_only_the_victim_is_preempted() {
    let lab = set_up(with_lua().release(V26_05).conf("PreemptParameters=send_user_signal"), 1);
    let enforcer = lab.enforcer("");
    let hetjob = |cpus| format!("-p cpu -q low -n1 -t 600 --nice=5 : -p gpu -q low -n{cpus} -t 600");
    let [victim, bystander] = [6, 2].map(|cpus| lab.run_signal_logger(&hetjob(cpus), ""));
    lab.run_signal_logger("-p cpu -q low -n1 -t 600", "");

    succeed(&mut lab.hetplan(&format!("preempt {victim} --yes --state STATE")));
    assert_preempted(&lab, victim);
    assert_untouched(&lab, bystander, "5");
    enforcer.stop();
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_victim_is_preempted_where_defer_forbids_an_immediate_allocation() {
    let lab = set_up(with_lua().release(V26_05).with("SCHED", "bf_interval=2,sched_interval=2,defer"), 1);
    let [victim, bystander] =
        [6, 2].map(|cpus| lab.run_signal_logger(&format!("-q low -n{cpus} -t 600"), ""));
    let enforcer = lab.enforcer("");
    let hetjob = lab.hetjob(&HETJOB.replacen("-n8", "-n6", 1));

    lab.assert_starts(&hetjob);
    assert_preempted(&lab, victim);
    assert_unmarked(&lab, victim, "0");
    assert_untouched(&lab, bystander, "0");
    assert_eq!(lab.slurm("squeue -h -t PENDING -o %A"), format!("{victim}\n"), "a job of hetplan's is left");
    enforcer.stop();
}
