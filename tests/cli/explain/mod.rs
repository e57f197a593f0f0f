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
fn it_names_the_rules_that_keep_a_job_from_free_nodes() {
    let cluster = "NodeName=n[1-2] CPUs=1 Features=r1\nNodeName=n[3-4] CPUs=1 Features=r2
        PartitionName=p Nodes=ALL Default=YES\nJobId=1 NodeList=n[2,4] TimeLimit=60\nJobId=2 NumNodes=2";
    let explained = |keys| scenario(["explain", "2"], &format!("{cluster} {keys}")).success();
    assert!(explained("Contiguous=1").contains("Together, its nodes must also meet --contiguous."));
    assert!(explained("ReqNodeList=n[2-3] Features=[r1|r2]").contains("meets --nodelist and --constraint."));
}

#[test]
fn it_says_when_a_time_limit_is_cut() {
    let queue = "Now=1000020\nNodeName=n CPUs=1\nPartitionName=p Nodes=n Default=YES MaxTime=60
        JobId=1 TimeLimit=180 TimeMin=30";
    assert!(scenario(["explain", "1"], queue).success().contains("less than its time limit of 3 hours"));
}

#[test]
fn it_plans_deeper_than_the_cycle_does() {
    let queue = "Now=1000020\nSchedulerParameters=bf_max_job_test=1\nNodeName=n CPUs=1
        PartitionName=p Nodes=n Default=YES\nJobId=1 TimeLimit=5\nJobId=2 TimeLimit=5\nJobId=3 TimeLimit=5";
    assert_eq!(scenario(["plan", "--json", "-j3"], queue).json()["jobs"][0]["state"], "deferred");
    assert_eq!(scenario(["explain", "--json", "3"], queue).json()["start"], 1_000_620);
}

#[test]
fn it_plans_a_task_past_those_that_get_a_backfill_reservation() {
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
fn a_running_job_is_told_of_a_later_preemptor() {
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
    let at = |plan_at: &str, command: &[&str]| {
        let source = ["--snapshot", &format!("conf/scenario/{plan_at}.txt")];
        hetplan(command).args(source).arg("--state").arg(state.path()).run().success()
    };
    at("1-commit", &["plan"]);
    at("2-wait", &["plan"]);
    insta::assert_snapshot!(["1", "3", "10"].map(|job| at("2-wait", &["explain", job])).join("\n----\n"));
}

/// What job 2 waits for, each with the minutes until it is over.
fn waits(explanation: &serde_json::Value) -> Vec<(&str, i64)> {
    let minutes = |wait: &serde_json::Value| (wait["until"].as_i64().unwrap() - 1_000_020) / 60;
    let waits = explanation["waits"].as_array().unwrap();
    waits.iter().map(|wait| (wait["what"].as_str().unwrap(), minutes(wait))).collect()
}

const TWO_NODES: &str = "Now=1000020\nAccountingStorageEnforce=limits\nNodeName=n[1-2] CPUs=1
    PartitionName=p Nodes=ALL Default=YES\nJobId=1 NodeList=n1 TimeLimit=60\n";

#[test]
fn it_lists_what_the_job_really_waits_for() {
    let explain = |lines: &str| scenario(["explain", "--json", "2"], &format!("{TWO_NODES}{lines}")).json();
    let late = explain("JobId=2 NumNodes=2 TimeLimit=5 EligibleTime=now+2hours");
    assert_eq!(waits(&late), [("its begin time", 120)]);
    let soon = explain("JobId=2 NumNodes=2 TimeLimit=5 EligibleTime=now+30minutes");
    assert_eq!(waits(&soon), [("running job 1", 60), ("its begin time", 30)]);
    let limited = explain("QOS=normal MaxJobsPU=1\nJobId=2 TimeLimit=5");
    assert!(matches!(waits(&limited)[..], [(what, 60)] if what.contains("MaxJobsPerUser")), "{limited}");
}

#[test]
fn it_looks_past_the_window() {
    let queue = format!("{TWO_NODES}SchedulerParameters=bf_window=30\nJobId=2 NumNodes=2 TimeLimit=5");
    let explanation = scenario(["explain", "--json", "2"], &queue).json();
    assert_eq!([&explanation["start"], &explanation["start_past_window"]], [&json!(null), &json!(1_003_620)]);
    assert_eq!(waits(&explanation), [("running job 1", 60)]);
}

#[test]
fn a_running_job_is_told_who_waits_for_its_share_of_a_limit() {
    let queue = format!(
        "{TWO_NODES}NodeName=m[1-2] CPUs=1\nQOS=normal MaxJobsPU=1\nJobId=2 TimeLimit=5
        JobId=3 UserId=user2 NodeList=n2 TimeLimit=60"
    );
    assert_eq!(scenario(["explain", "--json", "1"], &queue).json()["holds_up"], json!(["2"]));
    assert_eq!(scenario(["explain", "--json", "3"], &queue).json()["holds_up"], json!([]));
}

#[test]
fn a_limit_on_a_whole_hetjob_is_met_by_shrinking_any_component() {
    let queue = "Now=1000020\nAccountingStorageEnforce=limits\nNodeName=n[1-3] CPUs=1
        PartitionName=p Nodes=ALL Default=YES\nQOS=normal MaxTRESPU=cpu=2
        JobId=2+0 NumNodes=2 TimeLimit=5\nJobId=2+1 NumNodes=1";
    let text = scenario(["explain", "2"], queue).success();
    assert!(text.contains("Together with those before it, its component 1 asks for 3 CPUs"), "{text}");
    assert!(text.contains("With 1 node instead of 2 for 2+0, it starts now."), "{text}");
}

#[test]
fn a_feature_that_no_node_has_is_named() {
    let text = scenario(["explain", "2"], &format!("{TWO_NODES}JobId=2 Features=intle")).success();
    assert!(text.contains("no node has the feature intle"), "{text}");
}
