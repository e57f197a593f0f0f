//! A commitment lasts only while all holds that let it be made.

use crate::scenario::{Scenario, ZERO};

const NOBODY: [&str; 0] = [];
const CLUSTER: &str = "NodeName=n[1-3]\nPartitionName=a Nodes=n[1-2] Default=YES\nPartitionName=b Nodes=n3
    QOS=low GraceTime=60\nLicenseName=lic Total=1";
const JOB: &str = "JobId=10 UserId=user1 JobName=train NumNodes=2 TimeLimit=60 Licenses=lic:1";

/// Jobs 1 and 2 on the nodes that job 10 needs. `first` is added to job 1.
fn victims(first: &str) -> String {
    let line = |n| format!("JobId={n} UserId=user2 QOS=low NodeList=n{n} StartTime=now-1hours TimeLimit=2-0");
    format!("{} {first}\n{}\n", line(1), line(2))
}

fn committed() -> Scenario {
    let scenario = Scenario::new(CLUSTER);
    assert_eq!(scenario.plan(0, &format!("{}{JOB}", victims(""))).victims("10"), ["1", "2"]);
    scenario
}

#[test]
fn a_commitment_ends_with_anything_that_it_rested_on() {
    let other = "JobId=30 UserId=user1 Partition=b NodeList=n3 TimeLimit=2-0";
    let changes = [
        format!("\n{other} Licenses=lic:1"),
        "\nLicenseName=lic Total=0".into(),
        "\nReservationName=r StartTime=now+30minutes Duration=600 Licenses=lic:1 Users=user3".into(),
        format!("\n{other}\nQOS=normal Priority=10 Preempt=low MaxJobsPU=1"),
        "\nQOS=normal Priority=10 Preempt=low MaxWall=30".into(),
        "\nQOS=normal Priority=10 Preempt=low GrpTRES=node=1".into(),
        "\nQOS=normal Priority=10 Preempt=low UsageThres=0.5".into(),
        format!(" Dependency=afterok:30\n{other}"),
        format!(" Dependency=singleton\n{other} JobName=train"),
        "\nPartitionName=a Nodes=n[1-2] Default=YES State=DOWN".into(),
        "\nPartitionName=a Nodes=n[1-2] Default=YES AllowQos=low".into(),
        " Reservation=r\nReservationName=r StartTime=now+5hours Duration=600 Nodes=n[1-2] Users=user1".into(),
        " Reboot=1".into(),
        " Deadline=now+60minutes".into(),
        " Reason=AssocGrpCpuLimit".into(),
    ];
    for change in changes {
        for signal in ["", "PreemptTime=now+1seconds"] {
            let plan = committed().plan(5, &format!("{}{JOB}{change}", victims(signal)));
            assert_eq!(plan.victims("10"), NOBODY, "{signal} {change}");
            assert_ne!(plan.entry("10")["state"], "preempting", "{signal} {change}");
        }
    }
}

#[test]
fn a_new_dependency_is_named_as_the_cause_of_a_release() {
    for parent in ["JobId=30 Partition=b NodeList=n3 TimeLimit=2-0", "JobId=30 Partition=b", ""] {
        let jobs = format!("{}{JOB} Dependency=afterok:30\n{parent}", victims(""));
        let table = committed().run(&["plan"], 5, &jobs).success();
        assert!(table.contains("the job would have to wait for its dependency on job 30"), "{table}");
    }
}

#[test]
fn a_license_without_a_visible_holder_is_named() {
    let plan = |used| {
        let licenses = format!("LicenseName=lic Total=3 Used={used}");
        Scenario::new(CLUSTER).plan(0, &format!("{licenses}\n{}{JOB}", victims("")))
    };
    let reason = "It needs 1 lic license, but no visible job will free the 3 of 3 that are in use elsewhere.";
    assert_eq!((plan(3).place("10").as_str(), plan(3).reason("10")), ("deferred", reason));
    assert_eq!(plan(2).victims("10"), ["1", "2"]);
}

#[test]
fn nobody_is_preempted_for_an_unsupported_option_that_only_the_submit_line_shows() {
    let plan = |line| Scenario::new(CLUSTER).plan(0, &format!("{}{JOB} SubmitLine=\"{line}\"", victims("")));
    for (line, option) in [
        ("sbatch -J a --network=no_vni job.sh", "--network"),
        ("salloc -N1 : --network no_vni", "--network"),
        ("sbatch --resv-ports job.sh", "--resv-ports"),
    ] {
        assert_eq!(plan(line).victims("10"), NOBODY, "{line}");
        assert!(plan(line).reason("10").contains(option), "{line}");
    }
    assert_eq!(plan("sbatch --time=60 train.sh --network resnet").victims("10"), ["1", "2"]);
}

#[test]
fn a_license_that_comes_back_in_time_is_waited_for_only_after_a_signal() {
    let holder = |minutes| format!("JobId=30 Partition=b NodeList=n3 Licenses=lic:1 TimeLimit={minutes}");
    let plan =
        |signal, minutes| committed().plan(5, &format!("{}{JOB}\n{}", victims(signal), holder(minutes)));
    assert_eq!(plan("", 1).victims("10"), ["1", "2"]);
    assert_eq!(plan("", 5).victims("10"), NOBODY);
    let signalled = plan("PreemptTime=now+1seconds", 5);
    assert_eq!(signalled.place("10"), "preempting n[1-2]");
    assert!(signalled.start("10") >= Some(300));
}

#[test]
fn a_dependency_that_was_good_enough_to_commit_is_good_enough_to_keep() {
    let parents =
        "JobId=7 JobState=COMPLETED\nJobId=8 Partition=b NodeList=n3 StartTime=now-1hours TimeLimit=2-0";
    for dependency in ["afterok:7(unfulfilled)", "after:8", "afterany:8?afterok:7", "singleton"] {
        let scenario = Scenario::new(CLUSTER);
        for (now, signal) in [(0, ""), (5, "PreemptTime=now+1seconds")] {
            let plan =
                scenario.plan(now, &format!("{}{parents}\n{JOB} Dependency={dependency}", victims(signal)));
            assert_eq!(plan.place("10"), "preempting n[1-2]", "{dependency}");
        }
    }
}

#[test]
fn tasks_commit_side_by_side_and_a_lowered_throttle_releases_the_last() {
    let scenario = Scenario::new("NodeName=n[1-3]");
    let running: String =
        (1..=3).map(|n| format!("JobId={n} QOS=low NodeList=n{n} TimeLimit=2-0\n")).collect();
    for throttle in [2, 1] {
        let plan = scenario.plan(0, &format!("{running}JobId=10 ArrayTaskId=1-3%{throttle} TimeLimit=60"));
        let preempting = ["10_1", "10_2", "10_3"].map(|task| plan.entry(task)["state"] == "preempting");
        assert_eq!(preempting, [true, throttle == 2, false]);
    }
}

#[test]
fn a_raised_time_limit_keeps_the_commitment_while_it_fits() {
    let window = "ReservationName=r StartTime=now+3hours Duration=600 Nodes=n[1-2] Users=user3";
    let plan = |minutes: &str| {
        let job = JOB.replace("TimeLimit=60", &format!("TimeLimit={minutes}"));
        committed().plan(5, &format!("{}{job}\n{window}", victims("PreemptTime=now+1seconds")))
    };
    let kept = plan("120");
    assert_eq!((kept.victims("10"), &kept.entry("10")["deadline"]), (vec!["1", "2"], &(ZERO + 1800).into()));
    assert_eq!(plan("240").victims("10"), NOBODY);
}

#[test]
fn a_victim_that_ended_by_itself_costs_no_back_off() {
    let scenario = committed();
    let second = victims("").lines().nth(1).unwrap().to_owned();
    scenario.plan(5, &format!("{second}\n{JOB} Priority=0"));
    assert_eq!(scenario.plan(10, &format!("{second}\n{JOB}")).victims("10"), ["2"]);
}

#[test]
fn a_victim_that_passes_to_another_commitment_is_told_of_the_new_job() {
    let scenario = committed();
    scenario.plan(5, &format!("{}JobId=11 UserId=user3 NumNodes=2", victims("PreemptTime=now+1seconds")));
    let stored = std::fs::read_to_string(scenario.state().join("state.json")).unwrap();
    assert_eq!(stored.matches("Preempted by user3 - making room for job 11").count(), 2, "{stored}");
}

#[test]
fn exempt_times_that_run_out_count_for_a_later_start() {
    let scenario = Scenario::new("NodeName=n[1-3]\nPreemptExemptTime=60\nQOS=low GraceTime=60");
    let line =
        |(n, ran)| format!("JobId={n} QOS=low NodeList=n{n} StartTime=now-{ran}minutes TimeLimit=2-0\n");
    let running = [(1, 70), (2, 50), (3, 10)].map(line).concat();
    for (nodes, start) in [(2, 660), (3, 3060)] {
        let plan = scenario.plan(0, &format!("{running}JobId=10 NumNodes={nodes} TimeLimit=60"));
        assert_eq!((plan.start("10"), plan.victims("10")), (Some(start), vec![]));
    }
}

#[test]
fn a_long_singleton_chain_is_planned_in_either_order_of_priority() {
    for priority in [|_| 1, |number: u32| number] {
        let link = |n| {
            format!("JobId={n} JobName=chain Priority={} Dependency=singleton TimeLimit=10\n", priority(n))
        };
        let plan = Scenario::new("NodeName=n[1-2]").plan(0, &(1..=5000).map(link).collect::<String>());
        assert_eq!(["1", "2", "3"].map(|id| plan.start(id)), [Some(0), Some(600), Some(1200)]);
        assert_eq!(plan.entry("5000")["state"], "deferred");
    }
}
