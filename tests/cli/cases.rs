//! Problems that operators of schedulers report, each as a small scenario with its right answer.

use crate::scenario::{Plan, Scenario, ZERO};
use crate::support::{Ran, Run, hetplan};

const MINUTE: i64 = 60;
const HOUR: i64 = 3600;
const NOBODY: [&str; 0] = [];
const TWO_NODES: &str = "NodeName=a1,b1\nPartitionName=a Nodes=a1\nPartitionName=b Nodes=b1";

#[test]
fn case_01_victims_are_chosen_once_and_their_nodes_reserved() {
    let state = tempfile::tempdir().unwrap();
    let [commit, wait, start] = ["1-commit", "2-wait", "3-start"].map(|plan_at| {
        let mut command = hetplan(["plan", "--json", "--snapshot", &format!("conf/scenario/{plan_at}.txt")]);
        Plan(command.arg("--state").arg(state.path()).run().json())
    });
    for plan in [&commit, &wait] {
        assert_eq!((&*plan.place("10"), plan.victims("10")), ("preempting a1 b1", vec!["1", "3"]));
        assert_eq!(plan.entry("10")["deadline"], commit.entry("10")["deadline"]);
        assert_eq!(plan.entry("10")["start"], start.entry("10")["start"]);
    }
    assert_eq!(start.place("10"), "start a1 b1");
    assert_eq!(start.entry("10")["start"], commit.0["now"].as_i64().unwrap() + 90);
    for plan in [&wait, &start] {
        assert!(["1", "20"].iter().all(|id| plan.place(id).starts_with("planned")), "{:#}", plan.0);
    }
}

#[test]
fn case_02_two_hetjobs_take_turns_whole() {
    let jobs = "JobId=10+0 Partition=a Priority=200\nJobId=10+1 Partition=b Priority=100
                JobId=20+0 Partition=a Priority=100\nJobId=20+1 Partition=b Priority=200";
    let plan = Scenario::new(TWO_NODES).plan(0, jobs);
    let mut turns = ["10", "20"].map(|id| (plan.start(id), plan.place(id)));
    turns.sort();
    assert_eq!(turns, [(Some(0), "start a1 b1".into()), (Some(HOUR), "planned a1 b1".into())]);
}

#[test]
fn case_03_a_hetjob_leaves_its_other_component_the_nodes_it_needs() {
    let cluster = "NodeName=n[1-10]\nPartitionName=p1 Nodes=n[1-10]\nPartitionName=p2 Nodes=n[1-5]";
    for (first, second, place) in [("p1", "p2", "start n[6-10] n[1-5]"), ("p2", "p1", "start n[1-5] n[6-10]")]
    {
        let jobs = format!("JobId=1+0 Partition={first} NumNodes=5\nJobId=1+1 Partition={second} NumNodes=5");
        assert_eq!(Scenario::new(cluster).plan(0, &jobs).place("1"), place);
    }
}

#[test]
fn case_04_small_jobs_backfill_without_delaying_a_wide_one() {
    let jobs = "JobId=1 NodeList=n1 TimeLimit=10\nJobId=2 NodeList=n2 TimeLimit=20
                JobId=3 NodeList=n3 TimeLimit=30\nJobId=4 NodeList=n4 TimeLimit=40
                JobId=10 JobName=W NumNodes=4 Priority=3
                JobId=11 JobName=S TimeLimit=25 Priority=2
                JobId=12 JobName=L TimeLimit=60 Priority=1";
    let plan = Scenario::new("NodeName=n[1-4]").plan(0, jobs);
    assert_eq!(["10", "11", "12"].map(|id| plan.start(id)), [40, 10, 100].map(|at| Some(at * MINUTE)));
    assert_eq!(plan.place("11"), "planned n1");
}

#[test]
fn case_05_one_victim_over_all_cycles_and_none_for_a_job_that_cannot_run() {
    let scenario = Scenario::new("NodeName=g[1-4] CPUs=8 Gres=gpu:mi355x:8\nQOS=low GraceTime=120");
    let queue = |gone: &str| {
        let running = ["1", "2", "3", "4"].into_iter().filter(|id| *id != gone);
        let running = running.map(|id| format!("JobId={id} QOS=low NodeList=g{id} TimeLimit=1-0\n"));
        running.collect::<String>() + "JobId=10 TresPerNode=gpu:mi355x:1\nJobId=11 TresPerNode=gpu:mi355:1"
    };
    let first = scenario.plan(0, &queue(""));
    let [victim] = first.victims("10")[..] else { panic!("{:#}", first.0) };
    for seconds in [30, 60, 90, 120] {
        let plan = scenario.plan(seconds, &queue(""));
        assert_eq!((plan.place("10"), plan.victims("10")), (format!("preempting g{victim}"), vec![victim]));
        assert_eq!((&*plan.place("11"), plan.victims("11")), ("blocked", vec![]));
    }
    assert_eq!(scenario.plan(150, &queue(victim)).place("10"), format!("start g{victim}"));
    assert!(
        first.reason("11").contains("mi355") && !first.reason("11").contains("mi355:"),
        "{}",
        first.reason("11")
    );
}

#[test]
fn case_06_no_more_victims_than_the_job_needs() {
    let jobs = "JobId=1 QOS=low NodeList=n[1-2]\nJobId=2 QOS=low NodeList=n[3-6]
                JobId=3 QOS=low NodeList=n[7-14]\nJobId=10 NumNodes=8";
    assert_eq!(Scenario::new("NodeName=n[1-14]").plan(0, jobs).victims("10"), ["3"]);

    let tenants: String = (1..=11).map(|id| format!("JobId={id} QOS=low NodeList=n1 NumCPUs=1\n")).collect();
    let plan = Scenario::new("NodeName=n1 CPUs=11").plan(0, &(tenants + "JobId=20 NumCPUs=1"));
    assert_eq!((&*plan.place("20"), plan.victims("20").len()), ("preempting n1", 1));
}

#[test]
fn case_07_a_failed_attempt_preempts_nobody_and_stores_nothing() {
    let scenario = Scenario::new(TWO_NODES);
    let running = "JobId=1 QOS=low NodeList=a1 TimeLimit=1-0\nJobId=2 NodeList=b1 TimeLimit=2:00:00";
    let status = || hetplan(["status", "--json", "--state"]).arg(scenario.state()).run().success();
    scenario.plan(0, running);
    let before = status();
    let plan = scenario.plan(0, &format!("{running}\nJobId=10+0 Partition=a\nJobId=10+1 Partition=b"));
    assert_eq!((&*plan.place("10"), plan.victims("10")), ("planned a1 b1", vec![]));
    // Job 1 is preempted then, which takes KillWait, and starts are rounded up to the minute.
    assert!((2 * HOUR..=2 * HOUR + MINUTE).contains(&plan.start("10").unwrap()), "{:#}", plan.0);
    assert_eq!(status(), before);
}

#[test]
fn case_08_idle_and_preemptible_nodes_add_up() {
    let scenario = Scenario::new("NodeName=n[1-2]");
    let plan = scenario.plan(0, "JobId=1 QOS=low NodeList=n2\nJobId=10 NumNodes=2");
    assert_eq!((&*plan.place("10"), plan.victims("10")), ("preempting n[1-2]", vec!["1"]));
    assert_eq!(scenario.plan(30, "JobId=10 NumNodes=2").place("10"), "start n[1-2]");
}

#[test]
fn case_09_a_hetjob_is_one_victim() {
    let gang = "JobId=1+0 QOS=low UserId=user2 NodeList=a1 TimeLimit=1-0\nJobId=1+1 NodeList=b1";
    let preemptor = "JobId=10 UserId=user1 Partition=b";
    let plan = Scenario::new(TWO_NODES).plan(0, &format!("{gang}\n{preemptor}"));
    assert_eq!(plan.victims("10"), ["1", "2"]);
    let [one, other] = [0, 1].map(|index| plan.entry("10")["victims"][index]["message"].as_str().unwrap());
    assert!(one == other && one.starts_with("Preempted by user1 - ") && one.contains("10"), "{one}");

    // Each node is freed once: of two more jobs for a1, one waits for the other.
    let plan = Scenario::new(TWO_NODES)
        .plan(0, &format!("{gang}\n{preemptor}\nJobId=11 Partition=a\nJobId=12 Partition=a"));
    assert!(plan.start("12").unwrap() >= plan.start("11").unwrap() + HOUR, "{:#}", plan.0);

    // It costs both of its nodes, so a job on one node goes first, though that has run longer.
    let wider = Scenario::new("NodeName=a1,b[1-2]\nPartitionName=a Nodes=a1\nPartitionName=b Nodes=b[1-2]");
    let single = "JobId=5 QOS=low NodeList=b2 StartTime=now-9hours TimeLimit=1-0";
    assert_eq!(wider.plan(0, &format!("{gang}\n{single}\n{preemptor}")).victims("10"), ["5"]);

    let exempt = gang.replace("NodeList=a1", "NodeList=a1 QOS=safe").replacen("QOS=low ", "", 1) + " QOS=low";
    let scenario = Scenario::new(&format!(
        "{TWO_NODES}\nQOS=safe PreemptExemptTime=1:00:00\nQOS=normal Preempt=low,safe"
    ));
    assert_eq!(scenario.plan(0, &format!("{exempt}\n{preemptor}")).victims("10"), NOBODY);
}

#[test]
fn case_10_an_estimate_does_not_slide() {
    let scenario = Scenario::new("NodeName=n[1-3]");
    let later = "JobId=2 NodeList=n2 TimeLimit=61\nJobId=3 NodeList=n3 TimeLimit=100
                 JobId=10 JobName=T NumNodes=2 Priority=2\nJobId=11 JobName=L TimeLimit=35";
    let all = format!("JobId=1 NodeList=n1 TimeLimit=60\n{later}");
    for (minutes, jobs) in [(0, &*all), (30, &all), (59, &all), (60, later)] {
        let plan = scenario.plan(minutes * MINUTE, jobs);
        assert_eq!((&*plan.place("10"), plan.start("10")), ("planned n[1-2]", Some(61 * MINUTE)));
        assert_eq!((&*plan.place("11"), plan.start("11")), ("planned n3", Some(100 * MINUTE)));
    }
}

#[test]
fn case_11_every_job_has_an_estimate_and_a_reason() {
    let scenario = Scenario::new("NodeName=n[1-54]");
    let waiting =
        ["102", "103", "104"].map(|id| format!("JobId={id} NumNodes=54 TimeLimit=2:00:00\n")).concat();
    let jobs = format!("JobId=101 NodeList=n[1-54] StartTime=now-22minutes TimeLimit=2:00:00\n{waiting}");
    let plan = scenario.plan(0, &jobs);
    for (id, minutes, ahead) in [("102", 98, "101"), ("103", 218, "102"), ("104", 338, "103")] {
        assert_eq!(plan.start(id), Some(minutes * MINUTE));
        assert!(plan.reason(id).contains(ahead) && plan.reason(id).contains("limit"), "{}", plan.reason(id));
    }
}

#[test]
fn case_12_values_keep_their_spaces_and_equals_signs() {
    let scenario = Scenario::new("NodeName=n[1-2] CPUs=8 RealMemory=32G");
    let jobs =
        "JobId=42 JobName=my job TRES=cpu=4,mem=8G WorkDir=/scratch/a b Command=/home/u/run.sh\nJobId=42+1";
    let plan = scenario.plan(0, jobs);
    let [first, _] = &plan.entry("42")["components"].as_array().unwrap()[..] else { panic!("{:#}", plan.0) };
    assert_eq!(
        (&first["allocation"][0]["cpus"], &first["allocation"][0]["memory_mb"]),
        (&4.into(), &8192.into())
    );
    assert_eq!(plan.entry("42")["name"], "my job");
    assert_eq!(
        scenario.run(&["explain", "42+1"], 0, jobs).success(),
        scenario.run(&["explain", "42"], 0, jobs).success()
    );

    let renamed = "JobId=1 JobName=x QOS=high UserId=user2(1002) GroupId=lab(1000) QOS=low NodeList=n[1-2] StartTime=now";
    assert_eq!(scenario.plan(0, &format!("JobId=9\n{renamed}")).victims("9"), ["1"]);
}

#[test]
fn case_13_node_states_have_flags_and_gres_has_suffixes() {
    let scenario = Scenario::new(
        "NodeName=DEFAULT CPUs=8 Gres=gpu:8(S:0-3)
         NodeName=n1 State=MIXED+DRAIN
         NodeName=n2 State=IDLE+DYNAMIC_NORM+MAINTENANCE+RESERVED+PLANNED
         NodeName=n3 State=idle*
         NodeName=n4 State=IDLE+PLANNED",
    );
    let plan =
        scenario.plan(0, "JobId=1 TresPerNode=gpu:8\nJobId=2 TresPerNode=gpu:1\nJobId=3 TresPerNode=gpu:9");
    assert_eq!(["1", "2", "3"].map(|id| plan.place(id)), ["start n4", "planned n4", "blocked"]);
}

fn with_conf(text: &str, arguments: &[&str], input: &str) -> Ran {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("slurm.conf"), text).unwrap();
    hetplan(arguments).args(["-f", "slurm.conf"]).current_dir(directory.path()).run_with_input(input)
}

/// The line and the text of the one error in a conf.
#[track_caller]
fn conf_error(text: &str) -> (i64, String) {
    let ran = with_conf(text, &["check", "--json"], "");
    let report: serde_json::Value = serde_json::from_str(&ran.stdout).unwrap();
    let error =
        report["findings"].as_array().unwrap().iter().find(|finding| finding["level"] == "error").unwrap();
    assert_eq!(ran.status, 1);
    (error["line"].as_i64().unwrap(), error.to_string())
}

#[test]
fn case_14_conf_errors_point_at_their_line_and_options_take_any_order() {
    assert_eq!(conf_error("PartitionName=p Nodes=\\\nc-0,\\\nc-1NodeName=DEFAULT State=UNKNOWN\n").0, 3);
    assert!(conf_error("Include=parts.conf\n").1.contains("Include parts.conf"));

    let conf = "PreemptType=preempt/qos\nPreemptMode=REQUEUE\nNodeName=n[1-2],m1\nPartitionName=p Nodes=ALL
                \nPreemptParameters=min_exempt_priority=100,youngest_first\n";
    // Job 1 is the youngest but exempt. Job 3 has restarted, which would otherwise spare it.
    let scenario = format!(
        "Now={ZERO}\nQOS=low\nQOS=normal Preempt=low\nJobId=9
JobId=1 QOS=low NodeList=n1 TimeLimit=1-0 StartTime=now-1 Priority=101
JobId=2 QOS=low NodeList=n2 TimeLimit=1-0 StartTime=now-5hours
JobId=3 QOS=low NodeList=m1 TimeLimit=1-0 StartTime=now-1hour Restarts=2\n"
    );
    let plan = Plan(with_conf(conf, &["plan", "--json", "--snapshot", "-"], &scenario).json());
    assert_eq!(plan.victims("9"), ["3"]);
}

#[test]
fn case_15_host_lists_keep_their_zeros() {
    let lists = [
        ("b04-[09-10]", "b04-09,b04-10"),
        ("nodeA,nodeB[001,003],nodeC", "nodeA,nodeB001,nodeB003,nodeC"),
        ("x[007-009,01-04,10]", "x007,x008,x009,x01,x02,x03,x04,x10"),
        ("n[1-2]c[01-02]", "n1c01,n1c02,n2c01,n2c02"),
        ("node[0001-0002]-int", "node0001-int,node0002-int"),
    ];
    for (list, names) in lists {
        let count = names.split(',').count();
        // Every name is found among the nodes of a list, and there is no other.
        let folded_from = |list: &str| {
            let jobs = format!("JobId=1 ReqNodeList={names}\nJobId=2 NumNodes={}", count + 1);
            let plan = Scenario::new(&format!("NodeName={list}")).plan(0, &jobs);
            assert_eq!(plan.place("2"), "blocked", "{list}");
            plan.place("1")
                .strip_prefix("start ")
                .unwrap_or_else(|| panic!("{list}: {:#}", plan.0))
                .to_owned()
        };
        assert_eq!(folded_from(&folded_from(list)), folded_from(names));
    }
    let message = Scenario::new("NodeName=n[1-").run(&["plan"], 0, "").failure(1);
    assert!(message.contains("bracket") && message.contains("NodeName=n[1-"), "{message}");
}
