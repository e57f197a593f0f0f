//! Likely starts, from small histories in which the right answer is plain.

use std::fmt::Write;
use std::fs;

use serde_json::Value;

use crate::scenario::{Plan, Scenario, ZERO};
use crate::support::{Ran, Run, hetplan, project};

const HOUR: i64 = 3600;
const HEADER: &str = "JobID|User|QOS|Partition|Submit|Start|End|TimelimitRaw|State|AllocTRES\n";
const ONE_NODE: &str = "NodeName=n1 CPUs=8\nPartitionName=p Nodes=n1";
/// By the history, it ends an hour from now.
const RUNNING: &str = "JobId=1 UserId=ann NodeList=n1 StartTime=now-1hour TimeLimit=10:00:00";

/// Ann's jobs ask for ten hours and take two. They ran in a partition that is gone, so none comes again.
fn history() -> String {
    (1..=40).fold(HEADER.to_owned(), |mut dump, day| {
        let start = ZERO - day * 24 * HOUR;
        let end = start + 2 * HOUR;
        writeln!(dump, "{}|ann|normal|old|{start}|{start}|{end}|600|COMPLETED|cpu=8,node=1", 1000 + day)
            .unwrap();
        dump
    })
}

fn run(command: &[&str], cluster: &str, jobs: &str, history: &str) -> Ran {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, history).unwrap();
    Scenario::new(cluster).run(&[command, &["--history", file.path().to_str().unwrap()]].concat(), 0, jobs)
}

fn plan(cluster: &str, jobs: &str) -> Plan {
    Plan(run(&["plan", "--json"], cluster, jobs, &history()).json())
}

/// The likely start, in hours from now, rounded to a tenth.
#[track_caller]
fn hours(entry: &Value) -> f64 {
    let (start, by) = (entry["likely_start"].as_i64().unwrap(), entry["likely_by"].as_i64().unwrap());
    assert!(start <= by, "{entry}");
    ((start - ZERO) as f64 / 360.0).round() / 10.0
}

#[test]
fn jobs_run_as_long_as_their_owners_like_jobs_also_beyond_the_window() {
    let plan = plan(ONE_NODE, &format!("{RUNNING}\nJobId=2_[1-4] UserId=ann TimeLimit=10:00:00"));
    assert_eq!(["2_1", "2_2", "2_[3-4]"].map(|id| hours(plan.entry(id))), [1.0, 3.0, 5.0]);
    assert_eq!(plan.entry("2_1")["start"], ZERO + 9 * HOUR);
    assert_eq!(plan.entry("2_[3-4]")["state"], "deferred");
}

#[test]
fn the_plan_is_the_same_with_a_history_and_the_answer_is_the_same_each_time() {
    let jobs = format!("{RUNNING} QOS=low\nJobId=2 TimeLimit=60\nJobId=3 TimeLimit=60");
    let mut with = plan(ONE_NODE, &jobs).0;
    assert_eq!(with, plan(ONE_NODE, &jobs).0);
    assert_eq!(with["jobs"][0]["state"], "preempting");
    assert_eq!(with["jobs"][0]["likely_start"], with["jobs"][0]["start"]);
    for job in with["jobs"].as_array_mut().unwrap().iter_mut().flat_map(Value::as_object_mut) {
        assert!(job.remove("likely_start").is_some() && job.remove("likely_by").is_some());
    }
    assert_eq!(with["jobs"], Scenario::new(ONE_NODE).plan(0, &jobs).0["jobs"]);
}

#[test]
fn a_job_that_has_outlasted_all_like_jobs_runs_to_its_limit() {
    let plan = plan(ONE_NODE, &format!("{}\nJobId=2", RUNNING.replace("now-1hour", "now-3hours")));
    assert_eq!(hours(plan.entry("2")), 7.0);
}

#[test]
fn no_job_is_likely_to_start_before_it_is_eligible() {
    let cluster = "NodeName=n[1-9] CPUs=8\nPartitionName=p Nodes=n[1-9]";
    let jobs = "JobId=2 EligibleTime=now+5hours
        JobId=3 UserId=ann TimeLimit=10:00:00 Dependency=afterok:1
        JobId=4 Dependency=afterany:3
        JobId=5 Dependency=after:3+30
        JobId=6 Dependency=afterany:3?afterany:1
        JobId=7 Priority=0
        JobId=8 Dependency=afterok:7
        JobId=9 UserId=ann JobName=chain TimeLimit=10:00:00 Dependency=singleton
        JobId=10 UserId=ann JobName=chain Dependency=singleton";
    let plan = plan(cluster, &format!("{RUNNING} JobName=chain\n{jobs}"));
    let starts = ["2", "3", "4", "5", "6", "9", "10"].map(|id| hours(plan.entry(id)));
    assert_eq!(starts, [5.0, 1.0, 3.0, 1.5, 1.0, 1.0, 3.0]);
    assert!(["7", "8"].iter().all(|id| plan.entry(id).get("likely_start").is_none()));
}

#[test]
fn a_reservation_keeps_out_a_job_whose_limit_reaches_into_it() {
    let cluster =
        format!("{ONE_NODE}\nReservationName=r Nodes=n1 StartTime=now+9hours EndTime=now+12hours Users=bob");
    let jobs =
        "JobId=2 TimeLimit=10:00:00\nJobId=3 TimeLimit=60\nJobId=4 UserId=bob Reservation=r TimeLimit=60";
    let plan = plan(&cluster, &format!("{RUNNING}\n{jobs}"));
    assert_eq!(["2", "3", "4"].map(|id| hours(plan.entry(id))), [12.0, 1.0, 9.0]);
}

#[test]
fn a_hetjob_waits_for_its_last_component_and_gpus_are_counted_by_node() {
    let cluster = "NodeName=n1 CPUs=8\nNodeName=g[1-2] CPUs=16 Gres=gpu:2
        PartitionName=p Nodes=n1\nPartitionName=g Nodes=g[1-2]";
    let jobs = "JobId=2 UserId=ann NodeList=g1 NumCPUs=8 TresPerNode=gpu:1 TimeLimit=10:00:00
        JobId=3 UserId=ann NodeList=g2 NumCPUs=8 TresPerNode=gpu:1 TimeLimit=10:00:00
        JobId=10+0 Partition=p TimeLimit=60\nJobId=10+1 Partition=g NumCPUs=1 TresPerNode=gpu:2";
    assert_eq!(hours(plan(cluster, &format!("{RUNNING}\n{jobs}")).entry("10")), 2.0);
}

#[test]
fn an_array_throttle_holds_on_idle_nodes() {
    let cluster = "NodeName=n[1-9] CPUs=8\nPartitionName=p Nodes=n[1-9]";
    let plan = plan(cluster, "JobId=2_[1-3%1] UserId=ann TimeLimit=10:00:00");
    assert_eq!(["2_1", "2_2", "2_3"].map(|id| hours(plan.entry(id))), [0.0, 2.0, 4.0]);
}

#[test]
fn a_job_preempts_once_the_others_are_out_of_its_way() {
    let cluster = "NodeName=n[1-2] CPUs=8\nPartitionName=p Nodes=n[1-2]";
    let jobs = "JobId=2 QOS=low NodeList=n2 StartTime=now-5hours TimeLimit=20:00:00\nJobId=3 NumNodes=2";
    assert_eq!(hours(plan(cluster, &format!("{RUNNING}\n{jobs}")).entry("3")), 1.0);
}

#[test]
fn a_job_that_waits_for_what_plays_leave_out_follows_those_before_it_in_the_plan() {
    let cluster = "NodeName=n1 CPUs=64 Gres=fpga:1\nPartitionName=p Nodes=n1";
    let fpga = "NumCPUs=8 TresPerNode=fpga:1";
    let jobs = format!("{RUNNING} {fpga}\nJobId=2_[1-2] UserId=ann TimeLimit=10:00:00 {fpga}");
    let plan = plan(cluster, &jobs);
    assert_eq!(["2_1", "2_2"].map(|id| hours(plan.entry(id))), [1.0, 3.0]);
}

/// Of the example's jobs only those of user3 are visible. Each of that user's past jobs waited three hours.
#[test]
fn under_private_data_the_users_own_waits_serve() {
    let directory = tempfile::tempdir().unwrap();
    for file in fs::read_dir(project("conf/example")).unwrap().map(Result::unwrap) {
        let mut text = fs::read_to_string(file.path()).unwrap();
        if file.file_name() == "jobs.txt" {
            text = text.split_inclusive("\n\n").filter(|job| job.contains("UserId=user3")).collect();
        }
        let text = text.replace("PrivateData             = none", "PrivateData = jobs");
        fs::write(directory.path().join(file.file_name()), text).unwrap();
    }
    let plan = |history: &str| {
        let mut command = hetplan(["plan", "--json", "--history", "-", "--snapshot"]);
        Plan(command.arg(directory.path()).run_with_input(history).json())
    };
    let without = plan(HEADER);
    assert!(without.entry("40").get("likely_start").is_none());
    assert!(without.0["notes"].to_string().contains("too few of yours have waited"));
    let now = without.0["now"].as_i64().unwrap();
    let rows = (1..=40).map(|day| {
        let [submit, start, end] = [0, 3, 4].map(|hours| now - day * 24 * HOUR + hours * HOUR);
        format!("{}|user3|normal|cpu|{submit}|{start}|{end}|60|COMPLETED|cpu=8,node=1\n", 1000 + day)
    });
    let with = plan(&(HEADER.to_owned() + &rows.collect::<String>()));
    let wait = with.entry("40")["likely_start"].as_i64().unwrap() - now;
    // It first waits four hours for a job of its owner's.
    assert!((wait - 7 * HOUR).abs() < 600, "{wait}");
}

#[test]
fn explain_a_what_if_the_table_and_the_report_all_give_it() {
    let jobs = format!("{RUNNING}\nJobId=2 UserId=ann TimeLimit=10:00:00 NumCPUs=8");
    let said = |command: &[&str]| run(command, ONE_NODE, &jobs, &history()).success();
    let sentence = "likely to start about 2026-01-01T01:00:00 (in 1 hour), nine times in ten by";
    let explained = said(&["explain", "2"]);
    assert!(
        explained.contains(sentence) && explained.contains("by time limits 2026-01-01T09:00:00"),
        "{explained}"
    );
    assert!(
        explained.contains("like jobs of ann ran for at most 2 hours")
            && explained.contains("--time=03:15:00"),
        "{explained}"
    );
    assert!(
        said(&["plan", "--submit", "-p p -t 10"])
            .contains("is new. It is likely to start about 2026-01-01T0")
    );
    let report = tempfile::NamedTempFile::new().unwrap();
    assert!(said(&["plan", "--report", report.path().to_str().unwrap()]).contains("LIKELY_START"));
    assert!(fs::read_to_string(report).unwrap().contains(sentence));
}

#[test]
fn an_empty_history_gives_starts_by_time_limits_and_a_wrong_file_an_error() {
    let jobs = format!("{RUNNING}\nJobId=2");
    for empty in ["", HEADER] {
        let plan = Plan(run(&["plan", "--json"], ONE_NODE, &jobs, empty).json());
        assert_eq!(hours(plan.entry("2")), 9.0);
        assert!(plan.0["notes"].to_string().contains("likely starts go by time limits"));
    }
    assert!(run(&["plan"], ONE_NODE, &jobs, "hello\n").failure(1).contains("sacct -P"));
}

#[test]
fn a_history_that_cannot_serve_says_why() {
    let jobs = format!("{RUNNING}\nJobId=2 UserId=bob");
    let plan = |history: &str| run(&["plan"], ONE_NODE, &jobs, history);
    assert!(plan(&history().replace("TimelimitRaw", "Priority")).failure(1).contains("need the Timelimit"));
    let no_start = fs::read_to_string(project("conf/replay/jobs.txt")).unwrap();
    assert!(plan(&no_start).failure(1).contains("need the Start"));
    let later = format!("{HEADER}9|ann|normal|p|{0}|{0}|{1}|60|COMPLETED|cpu=8\n", ZERO + 60, ZERO + 99);
    assert!(plan(&later).success().contains("came after the time of the plan"));
    assert!(plan(&history()).success().contains("has only the jobs of ann"));
}

#[test]
fn one_past_job_leaves_the_bound_at_the_time_limit() {
    let one: String = history().split_inclusive('\n').take(2).collect();
    let plan = run(&["plan", "--json"], ONE_NODE, &format!("{RUNNING}\nJobId=2"), &one).json();
    assert_eq!(plan["jobs"][0]["likely_by"], ZERO + 9 * HOUR);
}

#[test]
fn a_new_array_is_told_the_start_of_its_first_task() {
    let said = run(&["plan", "--submit", "-p p -c8 -t 600 --array=1-100%2"], ONE_NODE, RUNNING, &history());
    assert!(said.success().contains("Job 2_1 is new. It is likely to start about 2026-01-01T01:00:00"));
}

#[test]
fn the_limit_that_like_jobs_need_is_planned_and_comes_with_its_command() {
    let cluster =
        format!("{ONE_NODE}\nReservationName=r Nodes=n1 StartTime=now+4hours EndTime=now+12hours Users=bob");
    let job = "JobId=2 UserId=ann TimeLimit=10:00:00 NumCPUs=8";
    let said = run(&["explain", "2"], &cluster, job, &history()).success();
    assert!(said.contains("--time=03:15:00 would have it planned now"), "{said}");
    assert!(said.contains("TimeLimit=03:15:00") && !said.contains("would not start much sooner"), "{said}");
}

/// Each day Bob's job waits four hours for a node that Ann's job leaves after two.
fn slow_site() -> String {
    (1..=60).fold(HEADER.to_owned(), |mut dump, day| {
        let at = |hours: i64| ZERO - day * 24 * HOUR + hours * HOUR;
        let mut row = |id, user, [submit, start, end]: [i64; 3]| {
            let [submit, start, end] = [submit, start, end].map(at);
            writeln!(dump, "{id}|{user}|normal|p|{submit}|{start}|{end}|600|COMPLETED|cpu=8,node=1").unwrap();
        };
        row(1000 + day, "ann", [-1, -1, 1]);
        row(2000 + day, "bob", [0, 4, 5]);
        dump
    })
}

#[test]
fn past_errors_correct_the_estimate_and_the_backtest_shows_it() {
    let jobs = format!("{RUNNING}\nJobId=2 UserId=bob TimeLimit=10:00:00");
    let corrected = hours(&run(&["plan", "--json"], ONE_NODE, &jobs, &slow_site()).json()["jobs"][0]);
    assert!((3.7..=4.1).contains(&corrected), "{corrected}");

    let directory = tempfile::tempdir().unwrap();
    let [cluster, plot] = ["cluster", "plot.svg"].map(|name| directory.path().join(name));
    fs::write(&cluster, format!("Now={ZERO}\n{ONE_NODE}")).unwrap();
    let mut command = hetplan(["simulate", "-", "--backtest", "--json", "--snapshot"]);
    let tested = command.arg(&cluster).arg("--plot").arg(&plot).run_with_input(slow_site()).json();
    let errors =
        ["by_limits", "uncorrected", "likely"].map(|way| tested[way]["median_error_s"].as_f64().unwrap());
    assert_eq!(errors[..2], [5.0 * 3600.0, 3.0 * 3600.0]);
    assert!(errors[2] < 1200.0, "{tested}");
    assert_eq!(
        fs::read_to_string(plot).unwrap().matches("<circle").count() as u64,
        2 * tested["samples"].as_u64().unwrap()
    );
}
