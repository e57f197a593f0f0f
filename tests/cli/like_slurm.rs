//! Small cases whose answers are a real slurmctld's, as the lab's differential test found them.

use serde_json::Value;

use crate::support::{Run, hetplan, scenario};

/// The plan's entry for a job with these sbatch options, on a written cluster.
fn entry(cluster: &str, options: &str) -> Value {
    let mut plan = hetplan(["plan", "--snapshot", "-", "--json", "--submit", options]);
    let plan = plan.run_with_input(format!("Now=2026-01-05T09:00:00\n{cluster}\n")).json();
    let is_new = |entry: &&Value| entry["id"] == plan["what_if"]["submitted"][0];
    plan["jobs"].as_array().unwrap().iter().find(is_new).unwrap().clone()
}

#[track_caller]
fn assert_state(cluster: &str, options: &str, state: &str) {
    let entry = entry(cluster, options);
    assert_eq!(entry["state"], state, "{entry}");
}

#[test]
fn a_range_of_nodes_must_lie_whole_within_the_partitions_bounds() {
    let cluster = "NodeName=n[1-5] CPUs=4 RealMemory=4000\nPartitionName=p Nodes=ALL MinNodes=2 MaxNodes=3";
    assert_state(cluster, "-p p -N2-3", "start");
    assert_state(cluster, "-p p -n6", "start");
    assert_state(cluster, "-p p -N2-4", "blocked");
    assert_state(cluster, "-p p -N1-3", "blocked");
}

#[test]
fn a_whole_node_must_have_the_memory_for_every_one_of_its_cpus() {
    let cluster =
        "NodeName=n1 Sockets=1 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=8000\nPartitionName=p Nodes=ALL";
    assert_state(cluster, "-p p -n1 --mem-per-cpu=2000", "start");
    assert_state(cluster, "-p p -n1 --mem-per-cpu=1000 --exclusive", "start");
    assert_state(cluster, "-p p -n1 --mem-per-cpu=2000 --exclusive", "blocked");
    assert_state(cluster, "-p p -n1 --mem-per-cpu=2000 --exclusive --threads-per-core=1", "start");
}

#[test]
fn least_loaded_nodes_are_taken_whatever_their_switches() {
    let cluster = "TopologyPlugin=topology/tree\nNodeName=n[1-2] CPUs=4\nPartitionName=p Nodes=ALL\n\
        PartitionName=lln Nodes=ALL LLN=YES\nSwitchName=a Nodes=n1\nSwitchName=b Nodes=n2\nSwitchName=top Switches=a,b";
    assert_state(cluster, "-p p -N2 --switches=1@5", "planned");
    assert_state(cluster, "-p lln -N2 --switches=1@5", "start");
}

#[test]
fn a_limit_per_node_applies_to_the_mean_over_the_nodes() {
    let cluster = "AccountingStorageEnforce=limits\nNodeName=n[1-2] CPUs=8\nPartitionName=p Nodes=ALL\n\
        QOS=normal MaxTRESPerNode=cpu=4";
    assert_state(cluster, "-p p -q normal -N2 -n8", "start");
    assert_state(cluster, "-p p -q normal -N2 -n10", "blocked");
}

#[test]
fn memory_that_is_not_consumed_does_not_add_up_over_cpus() {
    let cluster =
        "SelectTypeParameters=CR_CPU\nNodeName=n1 CPUs=8 RealMemory=8000\nPartitionName=p Nodes=ALL";
    assert_state(cluster, "-p p -n8 --mem-per-cpu=3000", "start");
    assert_state(cluster, "-p p -n1 --mem-per-cpu=9000", "blocked");
}

#[test]
fn a_hetjobs_memory_adds_up_over_a_tasks_cpus_even_where_it_is_not_consumed() {
    let cluster =
        "SelectTypeParameters=CR_CPU\nNodeName=n[1-2] CPUs=8 RealMemory=8000\nPartitionName=p Nodes=ALL";
    assert_state(cluster, "-p p -c3 --mem-per-cpu=3000", "start");
    assert_state(cluster, "-p p -c3 --mem-per-cpu=3000 : -p p", "blocked");
    assert_state(cluster, "-p p -c2 --mem-per-cpu=3000 : -p p", "start");
}

#[test]
fn under_one_task_per_core_no_two_tasks_share_a_core() {
    let cluster = "SelectTypeParameters=CR_Core,CR_ONE_TASK_PER_CORE\n\
        NodeName=n1 Sockets=1 CoresPerSocket=3 ThreadsPerCore=2\nPartitionName=p Nodes=ALL";
    assert_state(cluster, "-p p -n3 -c2", "start");
    assert_state(cluster, "-p p -n2 -c3", "blocked");
    assert_state(cluster, "-p p --mincpus=4", "blocked");
}

#[test]
fn the_one_task_per_core_that_every_job_shows_stops_no_preemption() {
    let scenario = "Now=2026-01-05T09:00:00\nSelectTypeParameters=CR_Core,CR_ONE_TASK_PER_CORE\nNodeName=n1 CPUs=2\n\
        PartitionName=p Nodes=ALL\nQOS=low\nQOS=normal Preempt=low\nJobId=1 QOS=low NodeList=n1\n\
        JobId=2 NtasksPerN:B:S:C=0:0:*:1\n";
    let plan = hetplan(["plan", "--snapshot", "-", "--json"]).run_with_input(scenario).json();
    assert_eq!(plan["jobs"][0]["state"], "preempting", "{plan}");
}

#[test]
fn a_node_counts_for_one_term_of_a_constraint() {
    let cluster = "NodeName=n1 Features=red,blue\nNodeName=n2 Features=red\nPartitionName=p Nodes=ALL";
    assert_state(cluster, "-p p -N2 -C [red*1&blue*1]", "start");
    assert_state(cluster, "-p p -N1 -C [red*1&blue*1]", "blocked");
}

#[test]
fn a_limit_on_nodes_narrows_a_job_that_could_take_more() {
    let cluster = "AccountingStorageEnforce=limits\nNodeName=n[1-2] CPUs=4 RealMemory=100\nPartitionName=p Nodes=ALL\n\
        QOS=normal MaxTRES=node=1\nJobId=1 NodeList=n1 NumCPUs=2\nJobId=2 NodeList=n2 NumCPUs=2";
    let entry = entry(cluster, "-p p -q normal -n4 --mem-per-cpu=1");
    assert_eq!(entry["components"][0]["nodes"], "n1", "{entry}");
}

#[test]
fn select_linear_ignores_max_cpus_per_node() {
    let cluster = "NodeName=n[1-2] CPUs=8\nPartitionName=p Nodes=ALL MaxCPUsPerNode=4";
    assert_state(cluster, "-p p -N1 -n5", "blocked");
    assert!(entry(cluster, "-p p -c5 -w n1")["reason"].as_str().unwrap().contains("MaxCPUsPerNode"));
    assert_state(&format!("SelectType=select/linear\n{cluster}"), "-p p -N1 -n5", "start");
}

#[test]
fn more_memory_than_max_mem_per_node_is_never_granted() {
    let cluster = "NodeName=n1 CPUs=4 RealMemory=32000\nPartitionName=p Nodes=ALL MaxMemPerNode=12000";
    assert_state(cluster, "-p p --mem=12000", "start");
    assert_state(cluster, "-p p --mem=12001", "blocked");
    assert_state(cluster, "-p p --mem=0", "blocked");
    assert_state(&cluster.replace("32000", "12000"), "-p p --mem=0", "start");
}

#[test]
fn memory_per_cpu_is_held_against_max_mem_per_node_too() {
    let cluster = "NodeName=n[1-2] CPUs=8 RealMemory=32000\nPartitionName=p Nodes=ALL MaxMemPerNode=12000";
    assert_state(cluster, "-p p -c4 --mem-per-cpu=3000", "start");
    assert_state(cluster, "-p p -c5 --mem-per-cpu=3000", "blocked");
    assert_state(cluster, "-p p -N2 -n8 --mem-per-cpu=3000", "start");
    assert_state(cluster, "-p p -N2 -n9 --mem-per-cpu=3000", "blocked");
    assert_state(cluster, "-p p --exclusive --mem-per-cpu=1500", "start");
    assert_state(cluster, "-p p --exclusive --mem-per-cpu=1501", "blocked");
}

#[test]
fn select_linear_counts_every_thread() {
    let cluster = "SelectType=select/linear\nSelectTypeParameters=CR_Memory,CR_ONE_TASK_PER_CORE\n\
        NodeName=n1 Sockets=1 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=8000\nPartitionName=p Nodes=ALL";
    assert_state(cluster, "-p p -N1 -n8", "start");
    assert_state(cluster, "-p p -c8 --hint=nomultithread", "start");
    assert_state(cluster, "-p p --mem-per-cpu=1G --hint=nomultithread", "blocked");
}

#[test]
fn jobs_that_share_a_node_under_select_linear_take_only_the_gpus_that_they_ask_for() {
    let cluster = "SelectType=select/linear\nNodeName=n1 CPUs=4 Gres=gpu:4\n\
        PartitionName=p Nodes=ALL OverSubscribe=FORCE:2\nPartitionName=whole Nodes=ALL";
    let gpus = |options| entry(cluster, options)["components"][0]["allocation"][0]["gpus"].take();
    assert_eq!([gpus("-p p --gres=gpu:1"), gpus("-p whole --gres=gpu:1")], [1, 4]);
}

#[test]
fn a_count_in_a_constraint_raises_the_nodes_of_a_job_that_names_no_number() {
    let cluster = "NodeName=n1\nNodeName=n[2-3] Features=red\nPartitionName=p Nodes=ALL";
    assert_eq!(entry(cluster, "-p p -n1 -C red*2")["components"][0]["nodes"], "n[2-3]");
    assert_state(cluster, "-p p -N1 -C red*2", "blocked");
}

#[test]
fn a_job_in_a_flex_reservation_of_cores_uses_up_cpus_like_any_other() {
    let cluster = "NodeName=n[1-2] CPUs=4 RealMemory=100\nPartitionName=p Nodes=ALL DefMemPerCPU=1\n\
        ReservationName=r Nodes=n1 StartTime=now Duration=600 Users=user1 Flags=FLEX\n   NodeName=n1 CoreIDs=0\n\
        JobId=1 NodeList=n2 NumCPUs=3 Reservation=r TimeLimit=60";
    assert_state(cluster, "-p p -t5 --uid=user1 --reservation=r -w n1 -c4", "start");
    assert_state(cluster, "-p p -t5 --uid=user1 --reservation=r -w n2 -c2", "planned");
    assert_state(cluster, "-p p -t5 -w n1 -c3", "start");
    assert_state(cluster, "-p p -t5 -w n1 -c4", "planned");
    assert_state(cluster, "-p p -t5 -w n2 -c2", "planned");
}

#[test]
fn whole_nodes_that_would_break_a_limit_are_passed_over_for_smaller_ones() {
    let cluster = |limit: &str| {
        format!(
            "AccountingStorageEnforce=limits\nNodeName=big[1-3] CPUs=12 Gres=gpu:2\n\
             NodeName=small CPUs=4 Weight=2\nPartitionName=p Nodes=ALL\nQOS=normal {limit}"
        )
    };
    let nodes = |limit, count| {
        entry(&cluster(limit), &format!("-p p --exclusive -N{count}"))["components"][0]["nodes"].take()
    };
    assert_eq!(nodes("MaxTRES=cpu=12", 1), "big1");
    assert_eq!(nodes("MaxTRES=cpu=8", 1), "small");
    assert_eq!(nodes("GrpTRES=gres/gpu=1", 1), "small");
    assert_eq!(nodes("MaxTRES=cpu=16", 2), "big1,small");
    assert_state(&cluster("MaxTRES=cpu=15"), "-p p --exclusive -N2", "blocked");
    let busy = cluster("MaxTRES=cpu=16") + "\nJobId=1 NodeList=small TimeLimit=30-0";
    assert_state(&busy, "-p p --exclusive -N2", "deferred");
}

#[test]
fn tasks_go_to_fewer_and_larger_nodes_where_more_nodes_would_break_a_limit() {
    let cluster = |gpus: u32| {
        format!(
            "AccountingStorageEnforce=limits\nNodeName=small[1-2] CPUs=4 Gres=gpu:2\n\
             NodeName=big CPUs=8 Gres=gpu:2 Weight=2\nPartitionName=p Nodes=ALL\nQOS=normal GrpTRES=gres/gpu={gpus}"
        )
    };
    for options in ["-p p -N1-2 -n8 --exclusive", "-p p -n8 --gres=gpu:2"] {
        let nodes = |gpus| entry(&cluster(gpus), options)["components"][0]["nodes"].take();
        assert_eq!(nodes(4), "small[1-2]", "{options}");
        assert_eq!(nodes(3), "big", "{options}");
        assert_state(&cluster(1), options, "blocked");
    }
}

#[test]
fn a_job_meets_a_minimum_on_the_nodes_whose_cores_count_for_enough() {
    let cluster = |cpus: u32| {
        format!(
            "AccountingStorageEnforce=limits\nNodeName=plain CPUs=4\n\
             NodeName=threaded Sockets=1 CoresPerSocket=4 ThreadsPerCore=2 Weight=2\n\
             PartitionName=p Nodes=ALL\nQOS=normal MinTRES=cpu={cpus}"
        )
    };
    let nodes = |cpus| entry(&cluster(cpus), "-p p -N1")["components"][0]["nodes"].take();
    assert_eq!(nodes(1), "plain");
    assert_eq!(nodes(2), "threaded");
    assert_state(&cluster(3), "-p p -N1", "blocked");
}

#[test]
fn a_range_of_nodes_is_used_to_stay_within_a_limit_per_node() {
    let cluster = "AccountingStorageEnforce=limits\nNodeName=n[1-3] CPUs=12\n\
        PartitionName=p Nodes=ALL\nQOS=normal MaxTRESPerNode=cpu=4";
    assert_eq!(entry(cluster, "-p p -N1-2 -n5")["components"][0]["nodes"], "n[1-2]");
    assert_state(cluster, "-p p -N1-2 -n10", "blocked");
    assert_state(cluster, "-p p -N1 -n5", "blocked");
}

#[test]
fn the_least_loaded_nodes_need_not_be_contiguous() {
    let cluster = |keys: &str| format!("NodeName=n[1-3]\nPartitionName=p Nodes=ALL {keys}");
    assert_state(&cluster("LLN=NO"), "-p p -N2 -x n2 --contiguous", "blocked");
    assert_state(&cluster("LLN=YES"), "-p p -N2 -x n2 --contiguous", "start");
}

#[test]
fn a_job_that_shares_cores_and_one_that_does_not_stay_off_each_others_nodes() {
    let running_in = |partition: &str| {
        format!(
            "NodeName=n1 CPUs=8 RealMemory=100\nDefMemPerCPU=1\n\
             PartitionName=plain Nodes=ALL\nPartitionName=force Nodes=ALL OverSubscribe=FORCE:2\n\
             PartitionName=yes Nodes=ALL OverSubscribe=YES:2\n\
             JobId=1 NodeList=n1 NumCPUs=1 TimeLimit=60 Partition={partition}"
        )
    };
    assert_state(&running_in("plain"), "-p plain", "start");
    assert_state(&running_in("plain"), "-p force", "planned");
    assert_state(&running_in("force"), "-p force", "start");
    assert_state(&running_in("force"), "-p plain", "planned");
    assert_state(&running_in("yes"), "-p yes", "start");
    assert_state(&running_in("yes"), "-p yes --oversubscribe", "planned");
}

#[test]
fn jobs_that_share_cores_all_leave_for_one_that_does_not() {
    let cluster = "NodeName=n1 CPUs=2 RealMemory=100\nDefMemPerCPU=1\n\
        PartitionName=plain Nodes=ALL\nPartitionName=force Nodes=ALL OverSubscribe=FORCE:2\nQOS=low\nQOS=normal Preempt=low\n\
        JobId=1 NodeList=n1 NumCPUs=2 TimeLimit=60 Partition=force QOS=low\n\
        JobId=2 NodeList=n1 NumCPUs=2 TimeLimit=60 Partition=force QOS=low";
    assert_eq!(entry(cluster, "-p plain -n1")["victims"].as_array().unwrap().len(), 2);
    assert_state(cluster, "-p plain --exclusive", "preempting");
    let sharing = entry(cluster, "-p force -n1");
    assert!(sharing["reason"].as_str().unwrap().contains("shares cores (OverSubscribe)"), "{sharing}");
}

#[test]
fn jobs_are_preempted_for_a_cap_on_cpus_but_not_for_a_node_of_one_user() {
    let cluster = |keys: &str| {
        format!(
            "NodeName=n1 CPUs=8 RealMemory=100\nDefMemPerCPU=1\nPartitionName=p Nodes=ALL {keys}\n\
             QOS=low\nQOS=normal Preempt=low\nJobId=1 UserId=other NodeList=n1 NumCPUs=4 TimeLimit=60 Partition=p QOS=low"
        )
    };
    assert_state(&cluster(""), "-p p -n5", "preempting");
    assert_state(&cluster("MaxCPUsPerNode=6"), "-p p -n3", "preempting");
    assert_state(&cluster("ExclusiveUser=YES"), "-p p -n5", "planned");
}

#[test]
fn a_hetjob_takes_smaller_nodes_to_stay_within_a_limit_on_all_its_components() {
    let cluster = "AccountingStorageEnforce=limits\nNodeName=big[1-2] CPUs=12\nNodeName=small CPUs=4 Weight=2\n\
        PartitionName=p Nodes=ALL OverSubscribe=EXCLUSIVE Default=YES\nQOS=normal GrpTRES=cpu=16";
    assert_state(cluster, "-N1 : -N1", "start");
    assert_state(cluster, "-N1 : -c8", "start");
    assert_state(cluster, "-c8 : -c8", "blocked");
}

#[test]
fn a_whole_node_must_have_the_cpus_and_memory_for_every_one_of_its_gpus() {
    let cluster = "NodeName=n1 CPUs=8 RealMemory=16000 Gres=gpu:4\nPartitionName=p Nodes=ALL DefMemPerCPU=1";
    assert_state(cluster, "-p p --gpus=1 --mem-per-gpu=5000 --cpus-per-gpu=3", "start");
    assert_state(cluster, "-p p --gpus=1 --mem-per-gpu=4000 --cpus-per-gpu=2 --exclusive", "start");
    assert_state(cluster, "-p p --gpus=1 --mem-per-gpu=5000 --exclusive", "blocked");
    assert_state(cluster, "-p p --gpus=1 --cpus-per-gpu=3 --exclusive", "blocked");
}

#[test]
fn tasks_fill_the_spare_threads_on_every_node_before_they_take_more_cores() {
    let cluster = "AccountingStorageEnforce=limits\nNodeName=n[1-3] Sockets=1 CoresPerSocket=4 ThreadsPerCore=2\n\
        PartitionName=p Nodes=ALL\nQOS=normal MaxTRES=cpu=8";
    assert_state(cluster, "-p p -N3 -n7", "start");
    assert_state(cluster, "-p p -N3 -n9", "blocked");
}

#[test]
fn time_min_lets_a_job_end_before_a_floating_reservation() {
    let cluster = "NodeName=n1\nPartitionName=p Nodes=ALL\n\
        ReservationName=r Nodes=n1 StartTime=now+90minutes Duration=60 Users=root Flags=TIME_FLOAT";
    let cut = entry(cluster, "-p p -t 240 --time-min=60");
    assert_eq!(cut["end"].as_i64().unwrap() - cut["start"].as_i64().unwrap(), 90 * 60, "{cut}");
    assert_state(cluster, "-p p -t 240 --time-min=100", "blocked");
    let limited = format!("AccountingStorageEnforce=limits\nQOS=normal MaxWall=180\n{cluster}");
    assert_state(&limited, "-p p -t 240 --time-min=60", "blocked");
}

#[test]
fn a_limit_on_nodes_counts_a_shared_node_once() {
    let cluster = |nodes: u32| {
        format!(
            "AccountingStorageEnforce=limits\nDefMemPerCPU=1\nNodeName=n1 CPUs=4 RealMemory=9\n\
             NodeName=n2 CPUs=4 RealMemory=9 Weight=2\nPartitionName=p Nodes=ALL Default=YES\nQOS=normal GrpTRES=node={nodes}\n\
             JobId=1 NodeList=n2 NumCPUs=1 StartTime=now TimeLimit=60\nJobId=2 NodeList=n2 NumCPUs=1 StartTime=now TimeLimit=30"
        )
    };
    let place = |nodes, options| {
        let entry = entry(&cluster(nodes), options);
        format!("{} {}", entry["state"], entry["components"][0]["nodes"]).replace('"', "")
    };
    assert_eq!(place(2, "-t 120 -n2"), "start n1");
    assert_eq!(place(1, "-t 120 -n2"), "start n2");
    assert_eq!(place(1, "-t 120 -n3"), "planned n2");
    let elsewhere = entry(&cluster(1), "-t 120 -w n1");
    assert!(elsewhere["reason"].as_str().unwrap().contains("limit of 1 node"), "{elsewhere}");
    assert_eq!(
        elsewhere["start"].as_i64().unwrap() - entry(&cluster(1), "")["start"].as_i64().unwrap(),
        3600
    );
}

#[test]
fn a_job_for_whole_nodes_preempts_whoever_owns_them() {
    let cluster = "NodeName=n1 CPUs=4\nPartitionName=p Nodes=ALL ExclusiveUser=YES\nQOS=low\nQOS=normal Preempt=low\n\
        JobId=1 UserId=user2 NodeList=n1 QOS=low TimeLimit=60";
    assert_state(cluster, "-p p --uid=user1 --exclusive", "preempting");
}

#[test]
fn a_qos_lifts_min_nodes_only_for_a_job_that_names_its_nodes() {
    let cluster = "NodeName=n[1-2]\nPartitionName=p Nodes=ALL MinNodes=2\nQOS=normal Flags=PartitionMinNodes";
    assert_state(cluster, "-p p -N1", "start");
    assert_state(cluster, "-p p -n1", "blocked");
}

#[test]
fn memory_that_is_not_consumed_meets_no_limit_and_no_mem_spec_limit() {
    let cluster = |consumed: &str, limit: &str| {
        format!(
            "SelectTypeParameters={consumed}\nAccountingStorageEnforce=limits\nPartitionName=p Nodes=ALL\n\
             NodeName=n[1-2] CPUs=8 RealMemory=8000 MemSpecLimit=2000\nQOS=normal {limit}"
        )
    };
    for (limit, options) in [("GrpTRES=mem=9000", "-p p -q normal -N2 --mem=5000"), ("", "-p p --mem=7000")] {
        assert_state(&cluster("CR_Core", limit), options, "start");
        assert_state(&cluster("CR_Core_Memory", limit), options, "blocked");
    }
    assert_state(&cluster("CR_Core", ""), "-p p --mem=8001", "blocked");
}

#[test]
fn all_memory_takes_the_cpus_that_max_mem_per_cpu_asks_for_it() {
    let cluster = |most: u32| {
        format!("NodeName=n1 CPUs=4 RealMemory=8000\nPartitionName=p Nodes=ALL MaxMemPerCPU={most}")
    };
    assert_eq!(entry(&cluster(3000), "-p p --mem=0")["components"][0]["allocation"][0]["cpus"], 3);
    assert_state(&cluster(1000), "-p p --mem=0", "blocked");
}

#[test]
fn a_job_larger_than_its_reservation_of_cores_can_never_run() {
    let cluster = "NodeName=n1 CPUs=8 RealMemory=100\nDefMemPerCPU=1\nPartitionName=p Nodes=ALL\n\
        ReservationName=r StartTime=now EndTime=now+1days Nodes=n1 CoreCnt=2 Users=user1";
    assert_state(cluster, "-p p --uid=user1 --reservation=r -t 10 -n2", "start");
    assert_state(cluster, "-p p --uid=user1 --reservation=r -t 10 -n3", "blocked");
}

#[test]
fn a_job_that_shares_no_cores_takes_none_that_others_offer_to_share() {
    let cluster = "NodeName=n1 CPUs=4 RealMemory=100\nDefMemPerCPU=1\nPartitionName=p Nodes=ALL OverSubscribe=YES:2\n\
        JobId=1 NodeList=n1 NumCPUs=3 TimeLimit=60 Partition=p OverSubscribe=YES";
    assert_state(cluster, "-p p -n1", "start");
    assert_state(cluster, "-p p -n2", "planned");
    assert_state(cluster, "-p p -n4 --oversubscribe", "start");
}

#[test]
fn a_daily_reservation_keeps_its_hour_when_the_clocks_change() {
    let start = |day: &str, next: &str| {
        let queue = format!(
            "Now={day}T07:00:00 TimeZone=Europe/Oslo\nNodeName=n1\nSchedulerParameters=bf_window=4000\n\
             ReservationName=r StartTime={day}T08:00:00 Duration=120 Nodes=n1 Flags=DAILY,MIANT Users=root\n\
             JobId=1 EligibleTime={next}T07:30:00 TimeLimit=60"
        );
        let text = scenario(["plan"], &queue).success();
        assert!(text.contains(&format!("{next}T10:00:00")) && text.contains("ignored: MIANT"), "{text}");
    };
    start("2026-03-21", "2026-03-22");
    start("2026-03-28", "2026-03-29");
    start("2026-10-24", "2026-10-25");
}

#[test]
fn a_new_job_is_refused_for_a_preference_that_no_nodes_could_meet() {
    let cluster =
        "NodeName=n1 CPUs=4 Features=red State=DRAIN\nNodeName=n[2-3] CPUs=4\nPartitionName=p Nodes=ALL";
    assert_state(cluster, "-p p -N1 --prefer=red", "start");
    assert_state(cluster, "-p p -N2 --prefer=red", "blocked");
}

#[test]
fn a_parent_has_not_started_while_its_nodes_power_up() {
    let cluster = |state| {
        format!(
            "NodeName=n1 CPUs=4 State={state}\nPartitionName=p Nodes=ALL\n\
             JobId=1 JobState=RUNNING Partition=p NodeList=n1 NumCPUs=1 TimeLimit=60 StartTime=2026-01-05T08:59:00"
        )
    };
    assert_state(&cluster("IDLE"), "-p p --dependency=after:1", "start");
    assert_state(&cluster("POWERING_UP"), "-p p --dependency=after:1", "planned");
}
