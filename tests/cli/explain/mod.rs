//! `hetplan explain`.

mod advice;

use serde_json::json;

use crate::support::{Run, capture, hetplan, scenario};

#[test]
fn every_pending_job_of_a_real_queue() {
    for job in ["13", "15", "16", "16_7", "16_44", "17", "18", "19", "20", "21"] {
        insta::assert_snapshot!(format!("job_{job}"), hetplan(["explain", job]).args(capture()).run());
    }
}

#[test]
fn running_jobs_of_a_real_queue() {
    for job in ["1", "3", "4_1"] {
        insta::assert_snapshot!(format!("job_{job}"), hetplan(["explain", job]).args(capture()).run());
    }
}

#[test]
fn as_json() {
    for job in ["3", "13", "15"] {
        let explanation = hetplan(["explain", "--json", job]).args(capture()).run().json();
        insta::assert_snapshot!(format!("json_{job}"), format!("{explanation:#}"));
    }
}

#[test]
fn it_agrees_with_the_plan() {
    let plan = hetplan(["plan", "--json"]).args(capture()).run().json();
    for job in plan["jobs"].as_array().unwrap().iter().filter(|job| job["state"] != "deferred") {
        let explanation =
            hetplan(["explain", "--json", job["id"].as_str().unwrap()]).args(capture()).run().json();
        job.as_object().unwrap().iter().for_each(|(field, value)| assert_eq!(&explanation[field], value));
    }
}

#[test]
fn a_job_goes_by_any_of_its_names() {
    for (name, id) in
        [("13+1", "13"), ("14", "13"), ("16", "16_1"), ("11", "4_2"), ("4", "4_1"), ("4_4", "4_4")]
    {
        assert_eq!(hetplan(["explain", "--json", name]).args(capture()).run().json()["id"], id);
    }
    for absent in ["99", "16_51", "15_1"] {
        assert!(
            hetplan(["explain", absent]).args(capture()).run().failure(1).contains("is not in the queue")
        );
    }
    assert!(hetplan(["explain", "x"]).run().failure(2).contains("is not a job id"));
}

#[test]
fn it_plans_deeper_than_the_cycle_does() {
    let queue = "Now=1000020\nSchedulerParameters=bf_max_job_test=1\nNodeName=n CPUs=1
        PartitionName=p Nodes=n Default=YES\nJobId=1 TimeLimit=5\nJobId=2 TimeLimit=5\nJobId=3 TimeLimit=5";
    assert_eq!(scenario(["plan", "--json", "-j3"], queue).json()["jobs"][0]["state"], "deferred");
    assert_eq!(scenario(["explain", "--json", "3"], queue).json()["start"], 1_000_620);
}

#[test]
fn it_plans_a_task_past_those_that_get_a_slot() {
    let queue = "Now=1000020\nSchedulerParameters=bf_max_job_array_resv=2\nNodeName=n CPUs=1
        PartitionName=p Nodes=n Default=YES\nJobId=1 ArrayTaskId=1-9 TimeLimit=5";
    let plan = scenario(["plan", "--json"], queue).json();
    assert_eq!([&plan["jobs"][3]["id"], &plan["jobs"][3]["state"]], ["1_[4-9]", "deferred"]);
    assert_eq!(scenario(["explain", "--json", "1_7"], queue).json()["start"], 1_000_020 + 6 * 300);
}

#[test]
fn it_names_the_component_that_holds_up_a_hetjob() {
    let queue =
        "Now=2026-01-05T09:00:00\nNodeName=a,b CPUs=8\nPartitionName=a Nodes=a\nPartitionName=b Nodes=b
        JobId=1 NodeList=b StartTime=now TimeLimit=60
        JobId=5+0 UserId=user1 Partition=a TimeLimit=30\nJobId=5+1 Partition=b";
    insta::assert_snapshot!(scenario(["explain", "5"], queue));
}

#[test]
fn a_running_job_hears_of_a_later_preemptor() {
    let queue = "Now=1000020\nNodeName=n CPUs=8\nPartitionName=p Nodes=n Default=YES
        QOS=low\nQOS=high Priority=9 Preempt=low\nJobId=1 QOS=low NodeList=n TimeLimit=10:00:00
        JobId=2 QOS=high EligibleTime=now+1hour TimeLimit=5";
    assert_eq!(
        scenario(["explain", "--json", "1"], queue).json()["threat"],
        json!({"job": "2", "from": 1_003_620})
    );
}

#[test]
fn a_victim_is_told_who_and_why_to_the_end() {
    let state = tempfile::tempdir().unwrap();
    let at = |moment: &str, command: &[&str]| {
        let source = ["--snapshot", &format!("conf/scenario/{moment}.txt")];
        hetplan(command).args(source).arg("--state").arg(state.path()).run().success()
    };
    at("1-commit", &["plan"]);
    at("2-wait", &["plan"]);
    insta::assert_snapshot!(["1", "3", "10"].map(|job| at("2-wait", &["explain", job])).join("\n----\n"));
}
