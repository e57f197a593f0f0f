//! The what-if options of `hetplan plan`.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Ran, Run, hetplan};

/// 2026-01-05T09:00:00Z.
const NOW: i64 = 1_767_603_600;

/// Both nodes are busy, n1 for an hour and n2 for two. Jobs 3 and 4 wait for one each.
const SCENARIO: &str = "Now=2026-01-05T09:00:00\nClusterName=scenario\nPreemptType=preempt/qos\nPreemptMode=REQUEUE\n\
    NodeName=n[1-2] CPUs=8\nPartitionName=p Nodes=ALL Default=YES\n\
    QOS=normal Priority=1\nQOS=high Priority=9 Preempt=normal\n\
    JobId=1 UserId=user2 NodeList=n1 StartTime=now-1hour TimeLimit=2:00:00\n\
    JobId=2 UserId=user2 NodeList=n2 StartTime=now-1hour TimeLimit=3:00:00\n\
    JobId=3 UserId=user2 Priority=20 TimeLimit=5:00:00\nJobId=4 UserId=user2 Priority=10 TimeLimit=5:00:00\n";

/// The scenario comes on standard input, which can be read only once.
fn plan_of(scenario: &str, options: &[&str]) -> Ran {
    hetplan(["plan", "--snapshot", "-"]).args(options).env("USER", "user1").run_with_input(scenario)
}

fn json(options: &[&str]) -> Value {
    plan_of(SCENARIO, &[options, &["--json"]].concat()).json()
}

/// `ID CHANGE START`, with the new start in hours from now.
fn moves(plan: &Value) -> Vec<String> {
    let told = |moved: &Value| {
        let start = moved["after"]["start"].as_i64().map(|start| format!(" {}", (start - NOW) / 3600));
        format!(
            "{} {}{}",
            moved["id"].as_str().unwrap(),
            moved["change"].as_str().unwrap(),
            start.unwrap_or_default()
        )
    };
    plan["what_if"]["moves"].as_array().unwrap().iter().map(told).collect()
}

#[test]
fn a_new_hetjob_shows_whom_it_preempts_and_delays() {
    let text = plan_of(SCENARIO, &["--submit", "-q high -t 3:00:00 --exclusive : --exclusive"]).success();
    let (plan, moves) = text.split_once("Compared with the current plan:\n").unwrap();
    assert!(plan.contains("note: Job 5 is hypothetical, as if submitted now by user1"), "{plan}");
    insta::assert_snapshot!(moves, @r"
    JOBID  USER   CHANGE          BEFORE                       AFTER                           SCHEDNODES
        5  user1  added           -                            preempting 2026-01-05T09:00:30  n[1-2]
        3  user2  02:01:00 later  planned 2026-01-05T10:00:00  planned 2026-01-05T12:01:00     n1
        4  user2  01:01:00 later  planned 2026-01-05T11:00:00  planned 2026-01-05T12:01:00     n2
    Newly preempted: 1 (user2), 2 (user2)
    ");
}

#[test]
fn a_new_job_queues_behind_its_equals() {
    let plan = json(&["--submit", "-N2 -t 5:00:00"]);
    assert_eq!((moves(&plan), &plan["what_if"]["submitted"]), (vec!["5 added 7".into()], &json!(["5"])));
    assert_eq!(plan["jobs"][2]["user"], "user1");
}

#[test]
fn a_script_gives_the_same_job_as_its_options() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("job.sh");
    fs::write(&path, "#!/bin/sh\n#SBATCH -q high -t 9\n#SBATCH hetjob\n#SBATCH -n 8\nsrun a : b\n").unwrap();
    let plan = json(&["--submit-script", path.to_str().unwrap()]);
    assert_eq!(plan["what_if"]["evicted"], json!(["1", "2"]));
    assert_eq!(plan, json(&["--submit", "-J job.sh -q high -t 9 : -n 8"]));
}

#[test]
fn draining_cancelling_and_setting_each_move_the_queue() {
    assert_eq!(moves(&json(&["--drain", "n1"])), ["3 later 2", "4 later 7"]);
    assert_eq!(moves(&json(&["--cancel", "2"])), ["3 earlier 0", "4 earlier 1"]);
    assert_eq!(moves(&json(&["--cancel", "3"])), ["4 earlier 1", "3 removed"]);
    assert_eq!(moves(&json(&["--set", "bf_window=90"])), ["4 loses_start"]);
    assert_eq!(moves(&json(&["--drain", "n1", "--job", "4"])), ["4 later 7"]);
    assert!(
        plan_of(SCENARIO, &["--set", "KillWait=5"])
            .success()
            .ends_with("Nothing differs from the current plan.\n")
    );
}

#[test]
fn a_task_that_joins_or_leaves_the_rest_of_its_array_is_the_same_job() {
    let scenario = format!(
        "{SCENARIO}SchedulerParameters=bf_max_job_array_resv=2\nJobId=9_[1-3] Priority=1 TimeLimit=5:00:00\n"
    );
    let with = |option| moves(&plan_of(&scenario, &["--json", "--set", option]).json());
    assert_eq!(with("bf_max_job_array_resv=1"), ["9_2 loses_start"]);
    assert_eq!(with("bf_max_job_array_resv=3"), ["9_3 gains_start 11"]);
}

#[test]
fn the_cycle_goes_on_to_a_new_job_beyond_its_depth() {
    let scenario = format!("{SCENARIO}SchedulerParameters=bf_max_job_test=1\n");
    let plan = plan_of(&scenario, &["--json", "--submit", "-t 5:00:00 --exclusive"]).json();
    assert_eq!(moves(&plan), ["5 added 6"]);
    assert!(plan["notes"].to_string().contains("beyond bf_max_job_test"));
    assert_eq!(moves(&json(&["--submit", "-t5", "--set", "bf_max_job_test=2"])), ["5 added"]);
}

#[test]
fn the_store_is_read_but_never_written() {
    let directory = tempfile::tempdir().unwrap();
    let state = directory.path().join("state");
    let scenario = format!("{SCENARIO}JobId=7 QOS=high Priority=99\n");
    let plan = |options: &[&str]| {
        plan_of(&scenario, &[&["--json", "--state", state.to_str().unwrap()], options].concat()).json()
    };
    plan(&["--submit", "-q high"]);
    assert!(!state.exists());
    plan(&[]);
    let stored = || {
        fs::read_dir(&state).unwrap().map(|file| fs::read(file.unwrap().path()).unwrap()).collect::<Vec<_>>()
    };
    let before = stored();
    assert_eq!(plan(&["--cancel", "7"])["changes"][0]["event"], "released");
    assert_eq!(stored(), before);
}

#[test]
fn a_change_that_cannot_be_made_is_refused() {
    for (options, words) in [
        (["--drain", "n[1-3]"], "no node \"n3\""),
        (["--cancel", "9"], "no job 9"),
        (["--set", "bf_widow=1"], "did you mean bf_window?"),
        (["--submit", "--gpu=1"], "could be"),
        (["--submit-script", "/dev/zero"], "larger than 4 MiB"),
    ] {
        let stderr = plan_of(SCENARIO, &options).failure(1);
        assert!(stderr.contains(words), "{stderr}");
    }
}

#[test]
fn a_job_that_keeps_its_start_but_not_its_victims_is_said_to() {
    let urgent = format!("{SCENARIO}JobId=5 UserId=user1 QOS=high Priority=90 NumNodes=2 TimeLimit=60\n");
    let text = plan_of(&urgent, &["--cancel", "1"]).success();
    assert!(text.contains("5  user1  other victims") && text.contains("No longer preempted: 1 "), "{text}");
}

#[test]
fn a_hetjob_of_whoever_runs_hetplan_has_each_assumption_told_once() {
    let scenario = format!("{SCENARIO}PartitionName=q Nodes=ALL\n");
    let mut plan = hetplan(["plan", "--snapshot", "-", "--submit", "-p p : -p q : -p q --nice=4"]);
    plan.env("PATH", "/usr/bin:/bin");
    let (text, me) = (plan.run_with_input(scenario).success(), Command::new("id").arg("-un").run().success());
    let note = format!(
        "by {}, assuming QOS normal (Slurm's usual default), priority 10 (the lowest pending in its QOS and \
         partition), priority 6 for component 2 (the lowest pending in its QOS, less --nice).",
        me.trim()
    );
    assert!(text.contains(&note), "{text}");
}

#[test]
fn a_qos_without_jobs_ranks_by_its_weight() {
    let queue = "Now=1000020\nPriorityWeightQOS=1000\nNodeName=n\nPartitionName=p Nodes=n Default=YES
        QOS=low Priority=1\nQOS=urgent Priority=10\nJobId=1 QOS=low Priority=150 TimeLimit=5";
    let text = crate::support::scenario(["plan", "--submit", "-q urgent -t 5"], queue).success();
    assert!(text.contains("priority 1050 (the lowest pending, weighed for its QOS)"), "{text}");
}
