//! Every "what would help" is true. Its commands are carried out on the snapshot's text, as `scontrol`
//! would carry them out on the job, and `plan` must then give the start that was promised.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::support::{CAPTURE, Run, hetplan, project, scenario};

/// Sets one field of a record, which a scenario's record may lack.
fn set(record: &mut String, key: &str, value: &str) {
    let Some(at) = record.find(&format!(" {key}=")).map(|at| at + key.len() + 2) else {
        return *record += &format!(" {key}={value}");
    };
    let length = record[at..].find([' ', '\n']).unwrap_or(record.len() - at);
    record.replace_range(at..at + length, value);
}

/// A scenario's `3+1` has the numeric id 4.
fn is_named(record: &str, target: &str) -> bool {
    record.strip_prefix("JobId=").and_then(|rest| rest.split(' ').next()).is_some_and(|id| {
        id == target
            || id.split('+').map(|component| component.parse::<u32>().unwrap()).sum::<u32>().to_string()
                == target
    })
}

fn carry_out(command: &Value, records: &mut [String], now: &Value) {
    let words: Vec<&str> = command.as_array().unwrap().iter().map(|word| word.as_str().unwrap()).collect();
    let target = words[2].trim_start_matches("JobId=").split('_').next().unwrap();
    let record = records.iter_mut().find(|record| is_named(record, target)).unwrap();
    if words[1] == "release" {
        set(record, "Priority", "1");
        set(record, "Reason", "None");
    }
    for (key, value) in words[3..].iter().map(|setting| setting.split_once('=').unwrap()) {
        match (key, value) {
            ("StartTime", "now") => set(record, "EligibleTime", &now.to_string()),
            // Slurm works these totals out anew.
            ("NumNodes", _) => {
                [(key, value), ("ReqTRES", "(null)")].iter().for_each(|(k, v)| set(record, k, v))
            }
            (_, "") => set(record, key, "(null)"),
            _ => set(record, key, value),
        }
    }
}

/// Checks all advice for `job`, and returns the changes that it names.
fn checked_advice(job: &str, records: &[String], ask: impl Fn(&[&str], &[String]) -> Value) -> Vec<String> {
    let explanation = ask(&["explain", "--json", job], records);
    let check = |help: &Value| {
        let mut edited = records.to_vec();
        let commands = help["commands"].as_array().unwrap();
        commands.iter().for_each(|command| carry_out(command, &mut edited, &explanation["now"]));
        let planned = ask(&["plan", "--json", "--job", job], &edited)["jobs"][0].take();
        assert_eq!((&planned["state"], &planned["start"]), (&help["state"], &help["start"]), "{job}: {help}");
        assert!(explanation["start"].as_i64().is_none_or(|before| help["start"].as_i64().unwrap() < before));
        help["change"].as_str().unwrap().to_owned()
    };
    explanation["help"].as_array().unwrap().iter().map(check).collect()
}

#[test]
fn on_a_real_queue() {
    let (capture, directory) = (project(CAPTURE), tempfile::tempdir().unwrap());
    for file in fs::read_dir(capture.join("text")).unwrap().map(Result::unwrap) {
        fs::write(directory.path().join(file.file_name()), fs::read(file.path()).unwrap()).unwrap();
    }
    let jobs = directory.path().join("jobs.txt");
    let text = fs::read_to_string(&jobs).unwrap();
    let records: Vec<String> = text.split("\n\n").map(String::from).collect();
    let ask = |command: &[&str], records: &[String]| {
        fs::write(&jobs, records.join("\n\n")).unwrap();
        let source: [&Path; 3] = [&capture.join("slurm.conf"), &capture.join("now"), directory.path()];
        let options = ["-f", "--snapshot", "--snapshot"].map(Path::new).into_iter().zip(source);
        hetplan(command).args(options.flat_map(<[_; 2]>::from)).run().json()
    };
    let tasks = (1..=20).map(|task| format!("16_{task}"));
    let pending = ["13", "15", "17", "18", "19", "20", "21"].map(String::from).into_iter().chain(tasks);
    let changes: Vec<String> = pending.flat_map(|job| checked_advice(&job, &records, ask)).collect();
    for kind in ["instead of", "partition", "QOS", "hold", "dependency", "begin time"] {
        assert!(changes.iter().any(|change| change.contains(kind)), "no advice about {kind}");
    }
}

/// n1 is idle for 45 minutes, until job 2 takes both nodes of the default partition for two hours.
const GAP: &str = "Now=2026-01-05T09:00:00
NodeName=n1 CPUs=8
NodeName=n2 CPUs=8 Features=fast
NodeName=m CPUs=8
PartitionName=p Nodes=n[1-2] MaxTime=10:00:00 Default=YES
PartitionName=staff Nodes=m AllowGroups=staff
PartitionName=physics Nodes=m AllowAccounts=physics
JobId=1 NodeList=n2 Partition=p StartTime=now TimeLimit=45
JobId=2 NumNodes=2 NumTasks=16 TimeLimit=2:00:00";

fn advice_in_the_gap(lines: &str) -> Vec<String> {
    let records: Vec<String> = GAP.lines().chain(lines.lines()).map(String::from).collect();
    checked_advice("3", &records, |command, records| scenario(command, &records.join("\n")).json())
}

#[test]
fn a_limit_that_fits_a_gap() {
    assert_eq!(advice_in_the_gap("JobId=3 Account=lab TimeLimit=60"), ["With a time limit of 40 minutes"]);
}

#[test]
fn no_cut_takes_more_than_half() {
    assert_eq!(advice_in_the_gap("JobId=3 Account=lab TimeLimit=80"), ["With a time limit of 40 minutes"]);
    assert_eq!(advice_in_the_gap("JobId=3 Account=lab TimeLimit=81"), [""; 0]);
    assert_eq!(advice_on_steps(&[0, 600, 600, 600], "NumNodes=4 TimeLimit=10"), [""; 0]);
    assert_eq!(advice_on_steps(&[0, 0, 600, 600], "NumNodes=4 TimeLimit=10"), ["With 2 nodes instead of 4"]);
}

/// The advice for job 9 on nodes that come free after so many minutes.
fn advice_on_steps(minutes: &[u32], request: &str) -> Vec<String> {
    let mut records = vec!["Now=1000020".to_owned(), format!("NodeName=n[1-{}] CPUs=1", minutes.len())];
    let busy = (1..).zip(minutes).filter(|&(_, &minutes)| minutes > 0);
    records.extend(
        busy.map(|(n, minutes)| format!("JobId={n} NodeList=n{n} StartTime=now TimeLimit={minutes}")),
    );
    records.push(format!("JobId=9 {request}"));
    checked_advice("9", &records, |command, records| scenario(command, &records.join("\n")).json())
}

#[test]
fn the_smallest_cut_that_gains_much_and_a_deeper_one_that_gains_much_again() {
    let advice = |minutes| advice_on_steps(minutes, "NumNodes=6 TimeLimit=10");
    assert_eq!(advice(&[0, 0, 90, 100, 590, 600]), ["With 4 nodes instead of 6"]);
    assert_eq!(advice(&[0, 0, 0, 300, 300, 600]), ["With 3 nodes instead of 6", "With 5 nodes instead of 6"]);
    assert_eq!(advice(&[0, 0, 500, 500, 500, 600]), [""; 0]);
}

#[test]
fn fewer_nodes_must_make_up_for_the_longer_run() {
    assert_eq!(advice_on_steps(&[0, 60], "NumNodes=2 TimeLimit=50"), ["With 1 node instead of 2"]);
    assert_eq!(advice_on_steps(&[0, 60], "NumNodes=2 TimeLimit=70"), [""; 0]);
}

#[test]
fn a_limit_that_meets_a_deadline_is_round() {
    let changes = advice_on_steps(&[60], "TimeLimit=10:00:00 Deadline=now+192minutes");
    assert_eq!(changes, ["With a time limit of 2 hours"]);
}

#[test]
fn an_advised_limit_is_round_and_still_holds_five_minutes_later() {
    for (gap, limit, minutes, words) in [
        (18, 20, 10, "10 minutes"),
        (64, 90, 55, "55 minutes"),
        (127, 200, 120, "2 hours"),
        (544, 600, 480, "8 hours"),
    ] {
        let queue = GAP
            .replace("StartTime=now TimeLimit=45", &format!("StartTime=2026-01-05T09:00:00 TimeLimit={gap}"));
        let explained =
            scenario(["explain", "--json", "3"], &format!("{queue}\nJobId=3 Account=lab TimeLimit={limit}"));
        assert_eq!(explained.json()["help"][0]["change"], format!("With a time limit of {words}"));
        let later = queue.replace("Now=2026-01-05T09:00", "Now=2026-01-05T09:05");
        let plan =
            scenario(["plan", "--json", "-j3"], &format!("{later}\nJobId=3 Account=lab TimeLimit={minutes}"));
        assert_eq!(plan.json()["jobs"][0]["state"], "start", "{words}");
    }
}

#[test]
fn a_job_that_can_never_run_is_told_the_cut_that_it_needs() {
    let changes = advice_in_the_gap("JobId=3 Account=lab TimeLimit=2-0");
    assert_eq!(changes, ["With a time limit of 10 hours"]);
    let changes = advice_in_the_gap("JobId=3 Account=lab NumNodes=5 NumTasks=20 TimeLimit=30");
    assert_eq!(changes, ["With 1 node instead of 5", "With 2 nodes instead of 5"]);
}

#[test]
fn only_partitions_that_are_open_to_the_owner() {
    let changes = advice_in_the_gap("JobId=3 Account=physics TimeLimit=60");
    assert_eq!(changes, ["With a time limit of 40 minutes", "With partition physics"]);
}

#[test]
fn conditions_on_nodes() {
    assert_eq!(
        advice_in_the_gap("JobId=3 Account=lab TimeLimit=30 Features=fast"),
        ["Without the --constraint"]
    );
    assert_eq!(
        advice_in_the_gap("JobId=3 Account=lab TimeLimit=30 ReqNodeList=n2"),
        ["Without the --nodelist"]
    );
}

#[test]
fn only_the_blocking_component() {
    let changes = advice_in_the_gap(
        "JobId=3+0 Account=physics Partition=physics TimeLimit=30\nJobId=3+1 Partition=p NumNodes=2 TimeLimit=30",
    );
    assert_eq!(changes, ["With 1 node instead of 2 for 3+1"]);
}

#[test]
fn a_change_that_scontrol_refuses_has_no_command() {
    let array =
        |nodes: u32| format!("{GAP}\nJobId=3 ArrayTaskId=1-2 Account=lab NumNodes={nodes} TimeLimit=30");
    let advice =
        "With 1 node instead of 2, it starts now.\n      (scontrol cannot change that; submit it anew)";
    assert!(scenario(["explain", "3"], &array(2)).success().contains(advice));
    assert_eq!(scenario(["plan", "--json", "-j3_1"], &array(1)).json()["jobs"][0]["state"], "start");
}

#[test]
fn only_a_qos_that_the_owner_is_known_to_have() {
    let queue = |other_owner: &str| {
        let text = format!(
            "Now=1000020\nNodeName=n CPUs=8\nPartitionName=p Nodes=n Default=YES\nQOS=low\nQOS=high Priority=9 Preempt=low
JobId=1 QOS=low NodeList=n TimeLimit=60\nJobId=2 UserId={other_owner} QOS=high Priority=0\nJobId=3 UserId=user1 QOS=low"
        );
        let records: Vec<String> = text.lines().map(String::from).collect();
        checked_advice("3", &records, |command, records| scenario(command, &records.join("\n")).json())
    };
    assert_eq!((queue("user1"), queue("user2")), (vec!["With QOS high".into()], vec![]));
}
