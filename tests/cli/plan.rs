//! `hetplan plan`: its table, its JSON, its filters and its stores.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Run, capture, hetplan, scenario};

fn ids(plan: &Value) -> Vec<&str> {
    plan["jobs"].as_array().unwrap().iter().map(|job| job["id"].as_str().unwrap()).collect()
}

fn plan_at(name: &str, options: &[&str]) -> std::process::Command {
    let mut command = hetplan(["plan", "--snapshot", &format!("conf/scenario/{name}.txt")]);
    command.args(options);
    command
}

#[test]
fn the_table_of_a_real_queue() {
    insta::assert_snapshot!(hetplan(["plan"]).args(capture()).run());
}

#[test]
fn the_json_of_a_commitment() {
    let plan = hetplan(["plan", "--json", "--job", "13"]).args(capture()).run().json();
    insta::assert_snapshot!(format!("{plan:#}"));
}

#[test]
fn each_component_of_an_preempted_hetjob_is_a_victim() {
    let queue =
        "NodeName=n[1-2] CPUs=8\nPartitionName=p Nodes=n[1-2]\nQOS=low\nQOS=high Priority=9 Preempt=low
        JobId=5+0 QOS=low NodeList=n1\nJobId=5+1 NodeList=n2\nJobId=9 UserId=user1 QOS=high Partition=p";
    let plan = scenario(["plan", "--json"], queue).json();
    let victims = plan["jobs"][0]["victims"].as_array().unwrap();
    let named: Vec<_> = victims.iter().map(|victim| json!([victim["id"], victim["job"]])).collect();
    assert_eq!(named, [json!(["5", "5"]), json!(["6", "5"])]);
    assert_eq!(victims[0]["message"], victims[1]["message"]);
}

#[test]
fn filters_choose_rows_and_change_none() {
    let shown = |filters: &[&str]| hetplan(["plan", "--json"]).args(capture()).args(filters).run().json();
    let whole = shown(&[]);
    for (filters, expected) in [
        (&["-j", "14"][..], &["13"][..]),
        (&["-j", "13+1,16_7", "-j", "16_44"], &["13", "16_7", "16_[21-50]"]),
        (&["-p", "gpu"], &["13", "17"]),
        (&["-p", "cpu", "-j", "17,19", "-u", "slurm,user1"], &["19"]),
        (&["-u", "user1"], &[]),
    ] {
        let component = shown(filters);
        assert_eq!(ids(&component), expected);
        assert!(
            component["jobs"]
                .as_array()
                .unwrap()
                .iter()
                .all(|job| whole["jobs"].as_array().unwrap().contains(job))
        );
    }
    assert_eq!(ids(&shown(&["-j", "16"])).len(), 21);
    let refusal = hetplan(["plan", "-p", "gup"]).args(capture()).run().failure(1);
    assert!(refusal.contains("the partitions are cpu, gpu, all"), "{refusal}");
}

#[test]
fn the_summary_names_the_limit_that_ended_the_cycle() {
    let queue =
        "SchedulerParameters=bf_max_job_test=1\nNodeName=n CPUs=1\nPartitionName=p Nodes=n Default=YES
        JobId=1 TimeLimit=5\nJobId=2 TimeLimit=5";
    let table = scenario(["plan"], queue).success();
    assert!(table.ends_with(": 1 to start now, 1 deferred; bf_max_job_test=1 ended the cycle.\n"), "{table}");
    let plan = scenario(["plan", "--json"], queue).json();
    assert_eq!((&plan["complete"], &plan["stopped_by"]), (&json!(false), &json!("bf_max_job_test")));
}

#[test]
fn a_name_cannot_steer_the_terminal() {
    let queue = "NodeName=n\nPartitionName=p Nodes=n Default=YES\nJobId=1 JobName=\x1b[2J\u{202e}x";
    for command in [&["plan"][..], &["explain", "1"]] {
        let text = scenario(command, queue).success();
        assert!(text.contains(r"\u{1b}[2J\u{202e}x") && !text.contains('\x1b'), "{text}");
    }
    assert_eq!(scenario(["plan", "--json"], queue).json()["jobs"][0]["name"], "\x1b[2J\u{202e}x");
}

#[test]
fn colour_is_only_for_those_who_want_it() {
    let coloured = |variables: &[(&str, &str)], options: &[&str]| {
        plan_at("1-commit", options).envs(variables.iter().copied()).run().success().contains('\x1b')
    };
    assert!(coloured(&[("CLICOLOR_FORCE", "1")], &[]));
    assert!(!coloured(&[("TERM", "xterm")], &[]));
    assert!(!coloured(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")], &[]));
    assert!(!coloured(&[("CLICOLOR_FORCE", "1")], &["--json"]));
}

#[test]
fn logs_go_to_standard_error() {
    let (quiet, verbose) = (plan_at("1-commit", &[]).run(), plan_at("1-commit", &["-v"]).run());
    assert_eq!((quiet.stderr.as_str(), &quiet.stdout), ("", &verbose.stdout));
    assert!(verbose.stderr.contains("planned the queue"), "{verbose}");
}

#[test]
fn a_damaged_store_stops_only_those_who_name_it() {
    let directory = tempfile::tempdir().unwrap();
    let (state, conf) = (directory.path().to_str().unwrap(), directory.path().join("slurm.conf"));
    fs::write(&conf, "ClusterName=scenario").unwrap();
    fs::write(directory.path().join("hetplan.conf"), format!("StateDir={state}")).unwrap();
    fs::write(directory.path().join("state.json"), "{").unwrap();
    let ran = plan_at("2-wait", &["-f", conf.to_str().unwrap()]).run();
    assert!(ran.status == 0 && ran.stderr.contains("warning: planning without the commitments"), "{ran}");
    assert!(plan_at("2-wait", &["--state", state]).run().failure(1).contains("damaged"));
}
