//! What happens to a commitment as the cluster changes.

use crate::scenario::{Scenario, ZERO};

const NOBODY: [&str; 0] = [];

/// A `low` job on each of these nodes, with the node's number as its id. Lower numbers are cheaper.
fn low(nodes: &[i32], more: &str) -> String {
    let line = |n| format!("JobId={n} QOS=low NodeList=n{n} StartTime=now-{n}hours TimeLimit=2-0 {more}\n");
    nodes.iter().map(line).collect()
}

fn scenario() -> Scenario {
    Scenario::new(
        "NodeName=n[1-5]\nQOS=low GraceTime=60\nSchedulerParameters=bf_hetjob_sticky_preempt_timeout=600",
    )
}

#[test]
fn nobody_is_preempted_when_a_time_limit_comes_as_soon_as_grace() {
    let scenario = Scenario::new("NodeName=n[1-2]\nQOS=low GraceTime=300");
    let plan = scenario.plan(0, &format!("{}JobId=2 NodeList=n2 TimeLimit=5\nJobId=10", low(&[1], "")));
    assert_eq!((&*plan.place("10"), plan.start("10"), plan.victims("10")), ("planned n2", Some(300), vec![]));
}

#[test]
fn a_victim_that_is_ending_already_costs_nothing() {
    let jobs = format!("{}{}JobId=10", low(&[1, 2, 3, 4], ""), low(&[5], "PreemptTime=now-10seconds"));
    assert_eq!(scenario().plan(0, &jobs).victims("10"), ["5"]);
}

#[test]
fn a_commitment_that_relies_on_anothers_victim_lists_it_too() {
    let plan =
        Scenario::new("NodeName=n[1-2]").plan(0, "JobId=1 QOS=low NodeList=n[1-2]\nJobId=10\nJobId=11");
    assert_eq!([plan.victims("10"), plan.victims("11")], [["1"], ["1"]]);
    assert_eq!([plan.place("10"), plan.place("11")], ["preempting n1", "preempting n2"]);
}

#[test]
fn a_job_commits_only_within_thirty_seconds_of_its_begin_time() {
    let jobs = |begins| format!("{}JobId=10 EligibleTime=now+{begins}seconds", low(&[1, 2, 3, 4, 5], ""));
    assert_eq!(scenario().plan(0, &jobs(30)).victims("10"), ["1"]);
    assert_eq!(scenario().plan(0, &jobs(31)).victims("10"), NOBODY);
}

#[test]
fn no_plan_is_made_whose_grace_outlasts_the_timeout() {
    let scenario = Scenario::new("NodeName=n1\nQOS=low GraceTime=1800");
    let plan = scenario.plan(0, &format!("{}JobId=10", low(&[1], "")));
    assert_eq!(plan.victims("10"), NOBODY);
    assert!(
        plan.reason("10").contains("1830 s, more than bf_hetjob_sticky_preempt_timeout"),
        "{}",
        plan.reason("10")
    );
}

#[test]
fn a_commitment_is_repaired_twice_and_then_released() {
    let scenario = scenario();
    let plan_at = |drained: i32| {
        let drain = (1..=drained).map(|node| format!("NodeName=n{node} State=DRAIN\n")).collect::<String>();
        let signalled = low(&[1], if drained > 0 { "PreemptTime=now" } else { "" });
        scenario.plan(drained.into(), &format!("{drain}{signalled}{}JobId=10", low(&[2, 3, 4, 5], "")))
    };
    for (drained, place, victims) in [(0, "n1", &["1"][..]), (1, "n2", &["1", "2"]), (2, "n3", &["1", "3"])] {
        let plan = plan_at(drained);
        assert_eq!((plan.place("10"), &plan.victims("10")[..]), (format!("preempting {place}"), victims));
        assert_eq!(plan.entry("10")["deadline"], ZERO + 600);
    }
    let released = plan_at(3);
    assert_eq!(released.victims("10"), NOBODY);
    assert!(released.reason("10").contains("backs off until"), "{}", released.reason("10"));
}

#[test]
fn a_job_that_gets_in_and_stays_is_planned_around() {
    let scenario = scenario();
    scenario.plan(0, &format!("{}JobId=10", low(&[1, 2, 3, 4, 5], "")));
    let with_intruder =
        |limit| format!("{}JobId=20 NodeList=n1 TimeLimit={limit}\nJobId=10", low(&[2, 3, 4, 5], ""));
    assert_eq!(scenario.plan(100, &with_intruder(5)).place("10"), "preempting n1");
    assert_eq!(scenario.plan(110, &with_intruder(60)).place("10"), "preempting n2");
}

#[test]
fn a_held_or_grown_job_is_released_and_its_unsignalled_victim_keeps_running() {
    for change in ["Priority=0", "NumNodes=9", "TimeLimit=2:00:00 Reboot=1"] {
        let scenario = scenario();
        let running = low(&[1, 2, 3, 4, 5], "");
        assert_eq!(scenario.plan(0, &format!("{running}JobId=10")).victims("10"), ["1"]);
        assert_eq!(
            scenario.plan(10, &format!("{running}JobId=10 {change}")).victims("10"),
            NOBODY,
            "{change}"
        );
        assert!(
            !std::fs::read_to_string(scenario.state().join("state.json")).unwrap().contains("Preempted"),
            "{change}"
        );
    }
}

#[test]
fn the_retry_delay_doubles_and_the_third_release_waits_for_an_operator() {
    let scenario = scenario();
    let mut now = 0;
    for (round, rest) in [(1, Some(300)), (2, Some(600)), (3, None)] {
        let jobs = |stuck: i32| {
            let (stuck, others): (Vec<i32>, Vec<i32>) = (1..=5).partition(|&node| node <= stuck);
            format!("{}{}JobId=10", low(&stuck, "JobState=COMPLETING EndTime=now-1hour"), low(&others, ""))
        };
        assert_eq!(scenario.plan(now, &jobs(round - 1)).place("10"), format!("preempting n{round}"));
        now += 601;
        assert_eq!(scenario.plan(now, &jobs(round)).victims("10"), NOBODY);
        now += rest.unwrap_or(50_000);
        let just_before = scenario.plan(now - 1, &jobs(round));
        assert_eq!(just_before.victims("10"), NOBODY);
        assert_eq!(
            just_before.reason("10").contains("hetplan resume"),
            rest.is_none(),
            "{}",
            just_before.reason("10")
        );
    }
}

#[test]
fn an_older_snapshot_changes_no_commitment() {
    let scenario = scenario();
    let jobs = format!("{}JobId=10", low(&[1, 2, 3, 4, 5], ""));
    scenario.plan(100, &jobs);
    let stored = || std::fs::read(scenario.state().join("state.json")).unwrap();
    let before = stored();
    scenario.plan(50, &low(&[1], ""));
    assert_eq!(scenario.plan(60, &format!("{jobs}\nJobId=11")).victims("11"), NOBODY);
    assert_eq!(stored(), before);
}

#[test]
fn an_older_snapshot_is_warned_of_and_shows_the_start_that_is_stored() {
    let scenario = scenario();
    let jobs = |running| format!("{}JobId=10", low(running, ""));
    let start = scenario.plan(0, &jobs(&[1, 2, 3, 4, 5])).start("10");
    let ran = scenario.run(&["plan"], 40, &jobs(&[2, 3, 4, 5]));
    assert_eq!(ran.stderr, "");
    for command in [&["plan"][..], &["explain", "10"], &["plan", "--cancel", "5"]] {
        let ran = scenario.run(command, 0, &jobs(&[1, 2, 3, 4, 5]));
        assert!(ran.status == 0 && ran.stderr.contains(":00) is older than the state directory ("), "{ran}");
    }
    assert_eq!(scenario.plan(0, &jobs(&[1, 2, 3, 4, 5])).start("10"), start);
}
