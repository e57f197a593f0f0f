//! Slurm's rules for where and when a job may run, each on the smallest cluster that shows it.

use crate::scenario::{Plan, Scenario};

const HOUR: i64 = 3600;

fn plan(cluster: &str, jobs: &str) -> Plan {
    Scenario::new(cluster).plan(0, jobs)
}

/// The CPUs, memory and GPUs of a job's first component, for each set of alike nodes.
fn allocation(plan: &Plan, id: &str) -> Vec<String> {
    let shares = plan.entry(id)["components"][0]["allocation"].as_array().unwrap().iter();
    let figures =
        |share: &serde_json::Value| ["cpus", "memory_mb", "gpus"].map(|key| share[key].to_string()).join("/");
    shares.map(|share| format!("{} {}", share["nodes"].as_str().unwrap(), figures(share))).collect()
}

#[test]
fn a_job_takes_whole_cores_and_pays_memory_for_the_threads_that_it_may_use() {
    let cluster = "NodeName=n1 Sockets=1 CoresPerSocket=8 ThreadsPerCore=2 RealMemory=64000";
    let plan = plan(
        cluster,
        "JobId=1 NumTasks=3 MinMemoryCPU=100\nJobId=2 NumTasks=3 ThreadsPerCore=1 MinMemoryCPU=100",
    );
    assert_eq!([allocation(&plan, "1"), allocation(&plan, "2")], [["n1 4/400/0"], ["n1 6/300/0"]]);
}

#[test]
fn tasks_and_gpus_spread_over_as_few_nodes_as_hold_them() {
    let cluster = "NodeName=n[1-3] CPUs=8 RealMemory=8000 Gres=gpu:a100:4";
    let running = "JobId=1 NodeList=n1 NumCPUs=6 TresPerNode=gpu:3 MinMemoryNode=1";
    let tasks = plan(cluster, &format!("{running}\nJobId=2 NumTasks=10 MinMemoryCPU=10"));
    assert_eq!(allocation(&tasks, "2"), ["n1 2/20/0", "n2 8/80/0"]);
    let gpus =
        plan(cluster, &format!("{running}\nJobId=2 TresPerJob=gpu:5 CpusPerTres=gpu:2 MemPerTres=gpu:10"));
    assert_eq!(allocation(&gpus, "2"), ["n1 2/10/1", "n2 8/40/4"]);
}

#[test]
fn an_untyped_gpu_may_be_of_any_type_and_a_typed_one_may_not() {
    let jobs = "JobId=1 NumCPUs=1 TresPerNode=gpu:3\nJobId=2 NumCPUs=1 TresPerNode=gpu:a100:1\nJobId=3 NumCPUs=1 TresPerNode=gpu:v100:1";
    let plan = plan("NodeName=n1 CPUs=8 Gres=gpu:a100:2,gpu:v100:2", jobs);
    assert_eq!(["1", "2", "3"].map(|id| plan.start(id)), [Some(0), Some(HOUR), Some(0)]);
}

#[test]
fn a_range_of_nodes_takes_as_many_as_are_free() {
    assert_eq!(
        plan("NodeName=n[1-4]", "JobId=1 NodeList=n2\nJobId=2 NumNodes=2-4").place("2"),
        "start n[1,3-4]"
    );
}

#[test]
fn weight_comes_before_the_tightest_fit_and_lln_reverses_the_fit() {
    let nodes = "NodeName=n[1-3] CPUs=8\nNodeName=n1 Weight=9";
    let jobs = "JobId=1 NodeList=n1 NumCPUs=7\nJobId=2 NodeList=n3 NumCPUs=4\nJobId=3 NumCPUs=1";
    assert_eq!(plan(nodes, jobs).place("3"), "start n3");
    assert_eq!(plan(&format!("{nodes}\nPartitionName=p Nodes=n[1-3] LLN=YES"), jobs).place("3"), "start n2");
}

#[test]
fn constraints_hold_for_each_node_or_for_the_set() {
    let cluster = "NodeName=n1 Features=a\nNodeName=n[2-3] Features=b\nNodeName=n4 Features=a,c";
    for (fields, place) in [
        ("NumNodes=2 Features=a|b", "start n[1-2]"),
        ("NumNodes=2 Features=[c|b]", "start n[2-3]"),
        ("NumNodes=2 Features=[b*1&c*1]", "start n[2,4]"),
        ("Features=a Prefer=b", "start n2"),
        ("NumNodes=2 Features=a Contiguous=1", "blocked"),
        ("NumNodes=2 ReqNodeList=n4 ExcNodeList=n1", "start n[2,4]"),
    ] {
        assert_eq!(plan(cluster, &format!("JobId=1 {fields}")).place("1"), place, "{fields}");
    }
}

#[test]
fn a_tree_prefers_one_leaf_and_switches_waits_for_one() {
    let cluster = "NodeName=n[1-6]\nSwitchName=s1 Nodes=n[1-3]\nSwitchName=s2 Nodes=n[4-6]\nSwitchName=top Switches=s[1-2]";
    assert_eq!(plan(cluster, "JobId=1 NodeList=n1\nJobId=2 NumNodes=3").place("2"), "start n[4-6]");
    let split = "JobId=1 NodeList=n[1,4]\nJobId=2 NumNodes=3 EligibleTime=now";
    assert_eq!(plan(cluster, split).start("2"), Some(0));
    assert_eq!(plan(cluster, &format!("{split} Switches=1@2:00")).start("2"), Some(120));
}

#[test]
fn a_job_that_fits_one_block_never_spans_two() {
    let cluster = "NodeName=n[1-8]\nBlockName=b1 Nodes=n[1-4]\nBlockName=b2 Nodes=n[5-8]";
    let plan = plan(cluster, "JobId=1 NodeList=n[1,5]\nJobId=2 NumNodes=4\nJobId=3 NumNodes=3");
    assert_eq!((plan.start("2"), plan.start("3")), (Some(HOUR), Some(0)));
}

#[test]
fn partitions_cap_share_and_separate_their_jobs() {
    let jobs = "JobId=1 NumCPUs=5\nJobId=2 NumCPUs=3 UserId=user2\nJobId=3 NumCPUs=3";
    for (setting, starts) in [
        ("", [0, 0, HOUR]),
        ("MaxCPUsPerNode=6", [0, HOUR, HOUR]),
        ("ExclusiveUser=YES", [0, HOUR, 0]),
        ("OverSubscribe=EXCLUSIVE", [0, HOUR, 2 * HOUR]),
        ("OverSubscribe=FORCE:2", [0, 0, 0]),
    ] {
        let plan = plan(&format!("NodeName=n1 CPUs=8\nPartitionName=p Nodes=n1 {setting}"), jobs);
        assert_eq!(["1", "2", "3"].map(|id| plan.start(id).unwrap()), starts, "{setting}");
    }
}

#[test]
fn a_reservation_keeps_others_out_and_its_own_jobs_in() {
    let cluster =
        "NodeName=n[1-2]\nReservationName=r Nodes=n2 StartTime=now+30minutes Duration=90 Users=user1";
    let plan = plan(cluster, "JobId=1 Reservation=r\nJobId=2 NumNodes=2\nJobId=3 NumNodes=2 TimeLimit=30");
    assert_eq!((&*plan.place("1"), plan.start("1")), ("planned n2", Some(HOUR / 2)));
    assert_eq!((plan.start("2"), plan.start("3")), (Some(2 * HOUR), Some(0)));
}

#[test]
fn a_daily_reservation_comes_again() {
    let cluster = "NodeName=n1\nReservationName=r Nodes=n1 Duration=60 Users=root Flags=DAILY";
    let plan = plan(cluster, "JobId=1 TimeLimit=1-0\nJobId=2 TimeLimit=23:00:00");
    assert_eq!((plan.start("1"), plan.start("2")), (None, Some(HOUR)));
}

#[test]
fn time_min_fills_a_gap_and_a_deadline_forbids_a_late_start() {
    let cluster = "NodeName=n1\nReservationName=r Nodes=n1 StartTime=now+40minutes Duration=60 Users=root";
    let plan = plan(cluster, "JobId=1 TimeMin=10\nJobId=2 Deadline=now+2hours");
    assert_eq!(
        (plan.start("1"), plan.entry("1")["end"].as_i64()),
        (Some(0), Some(crate::scenario::ZERO + 2400))
    );
    assert!(plan.place("2") == "blocked" && plan.reason("2").contains("deadline"), "{}", plan.reason("2"));
}

#[test]
fn a_dependent_follows_its_parents_planned_end_wherever_the_parent_is_in_the_queue() {
    let jobs = "JobId=1 NodeList=n1\nJobId=2 Priority=9 Dependency=afterok:3\nJobId=3 Dependency=afterany:1
                JobId=4 Dependency=afterok:5\nJobId=5 Dependency=afterok:4\nJobId=6 Dependency=afterok:2?after:1+10";
    let plan = plan("NodeName=n[1-4]", jobs);
    assert_eq!(
        ["2", "3", "4", "5", "6"].map(|id| plan.start(id)),
        [Some(2 * HOUR), Some(HOUR), None, None, Some(600)]
    );
}

#[test]
fn a_long_list_of_parents_ends_with_the_last_or_with_one_that_has_no_start() {
    let parents = Vec::from_iter((2..100).map(|id| id.to_string())).join(":");
    let start = |odd_one: &str| {
        let parent = |id| format!("JobId={id} {}\n", if id == 70 { odd_one } else { "" });
        let others = String::from_iter((2..100).map(parent));
        plan("NodeName=n[1-99]", &format!("JobId=1 Dependency=afterok:{parents}\n{others}")).start("1")
    };
    assert_eq!(["", "TimeLimit=120", "Priority=0"].map(start), [Some(HOUR), Some(2 * HOUR), None]);
}

#[test]
fn a_dependent_follows_one_task_or_all_of_an_array_with_several_records() {
    let jobs = "JobId=11 ArrayJobId=1 ArrayTaskId=1 NodeList=n1 TimeLimit=30\nJobId=2 Priority=9 Dependency=afterok:1
                JobId=1 ArrayTaskId=2-3\nJobId=3 Dependency=afterok:1_1\nJobId=4 Dependency=afterok:1_3
                JobId=5 Dependency=afterok:1";
    let plan = plan("NodeName=n[1-9]", jobs);
    assert_eq!(["2", "3", "4", "5"].map(|id| plan.start(id)), [HOUR, HOUR / 2, HOUR, HOUR].map(Some));
}

#[test]
fn licenses_and_throttles_are_counted_over_time() {
    let jobs = "JobId=1 NodeList=n1 Licenses=solver:2\nJobId=2 Licenses=solver:2\nJobId=3 Licenses=solver:4\nJobId=4_[1-3%2]";
    let plan = plan("NodeName=n[1-9]\nLicenseName=solver Total=3", jobs);
    assert_eq!(["2", "3", "4_2", "4_3"].map(|id| plan.start(id)), [Some(HOUR), None, Some(0), Some(HOUR)]);
}

#[test]
fn limits_add_up_a_hetjobs_components_and_nobody_is_preempted_against_one() {
    let cluster =
        "NodeName=n[1-3] CPUs=8\nAccountingStorageEnforce=limits\nQOS=high Preempt=low MaxTRESPerUser=cpu=16";
    let running = "JobId=1 QOS=high NodeList=n1\nJobId=2 QOS=low NodeList=n[2-3] TimeLimit=9:00:00";
    let plan =
        plan(cluster, &format!("{running}\nJobId=10+0 QOS=high\nJobId=10+1\nJobId=20 QOS=high NumNodes=3"));
    assert_eq!((plan.start("10"), plan.victims("10").len()), (Some(HOUR), 0));
    assert!(plan.reason("10").contains("MaxTRESPerUser"), "{}", plan.reason("10"));
    assert_eq!(plan.place("20"), "blocked");
}

#[test]
fn an_accounts_group_limit_counts_the_accounts_below_it() {
    let cluster = "NodeName=n[1-4]\nAccountingStorageEnforce=limits\nAccount=top GrpJobs=1
                   Account=a ParentName=top\nAccount=b ParentName=top\nAccount=c";
    let plan = plan(cluster, "JobId=1 Account=a NodeList=n1\nJobId=2 Account=b\nJobId=3 Account=c");
    assert_eq!((plan.start("2"), plan.start("3")), (Some(HOUR), Some(0)));
}

#[test]
fn only_jobs_that_slurms_rules_make_preemptable_are_victims() {
    let tiers = "PreemptType=preempt/partition_prio\nPreemptMode=REQUEUE
                 PartitionName=lo Nodes=n1 PriorityTier=1 Default=YES\nPartitionName=hi Nodes=n1 PriorityTier=2";
    for (cluster, victim, job, preempts) in [
        ("", "QOS=low", "", true),
        ("", "", "Priority=9", false),
        ("PreemptType=preempt/qos\nPreemptMode=WITHIN,REQUEUE", "", "Priority=9", true),
        ("PreemptType=preempt/qos\nPreemptMode=WITHIN,REQUEUE", "Priority=9", "Priority=9", false),
        ("PreemptExemptTime=10", "QOS=low StartTime=now-9minutes", "", false),
        ("PreemptExemptTime=10", "QOS=low StartTime=now-10minutes", "", true),
        ("PreemptParameters=min_exempt_priority=5", "QOS=low Priority=6", "", false),
        ("QOS=idle PreemptMode=suspend\nQOS=top Preempt=idle", "QOS=idle", "QOS=top", false),
        ("", "QOS=low", "Reboot=1", false),
        (tiers, "", "Partition=hi", true),
        (tiers, "QOS=low", "Partition=lo", false),
    ] {
        let plan =
            plan(&format!("NodeName=n1\n{cluster}"), &format!("JobId=1 NodeList=n1 {victim}\nJobId=2 {job}"));
        assert_eq!(plan.victims("2").len(), usize::from(preempts), "{cluster}: {victim}; {job}");
    }
}

#[test]
fn the_bf_options_limit_tests_and_backfill_reservations() {
    let jobs = "JobId=1 NodeList=n1\nJobId=2 Priority=9\nJobId=3\nJobId=4 UserId=user2";
    for (option, planned) in [
        ("bf_max_job_user=1", [true, false, true]),
        ("bf_max_job_part=2", [true, true, false]),
        ("bf_job_part_count_reserve=1", [true, false, false]),
        ("bf_min_prio_reserve=5", [true, false, false]),
        ("bf_window=120", [true, true, false]),
    ] {
        let plan = plan(&format!("NodeName=n1\nSchedulerParameters={option}"), jobs);
        assert_eq!(["2", "3", "4"].map(|id| plan.start(id).is_some()), planned, "{option}");
    }
}

#[test]
fn a_qos_that_the_table_lacks_is_named() {
    let notes = plan("NodeName=n1\nQOS=top Preempt=lwo", "JobId=1 QOS=hihg").0["notes"].to_string();
    assert!(notes.contains("QOS lwo is not") && notes.contains("QOS hihg is not"), "{notes}");
}
