//! What a job record means.

use super::*;
use crate::model::{DependsOn, JobId, JobState, Memory, NEVER, PendingReason, Sharing, UNLIMITED_RUN};

const NODES: &str = "NodeName=n[1-4] CPUs=8 RealMemory=32000 Gres=gpu:a100:4";

fn pending(changes: &[(&str, &str)]) -> Component {
    read(&[NODES, &printed(1, changes)]).jobs.remove(0.into()).components.remove(0)
}

#[test]
fn requests_are_what_was_asked_not_what_slurm_estimates() {
    // Nodes from and to, tasks, and CPUs a task.
    let expected = [
        ("plain", (1, None, Some(1), None)),
        ("n20", (1, None, Some(20), None)),
        ("N2-3", (2, Some(3), None, None)),
        ("N2-3c4", (2, Some(3), None, Some(4))),
        ("n6c3", (1, None, Some(6), Some(3))),
        ("per-node", (2, Some(2), Some(6), None)),
        ("N1-3n10", (1, Some(3), Some(10), None)),
        ("G6", (1, None, None, None)),
        ("per-task", (1, None, Some(5), None)),
        ("named", (2, None, Some(2), None)),
        ("overcommit", (1, Some(1), None, None)),
    ];
    for form in ["jobs.txt.gz", "jobs.json.gz"] {
        let cluster = lab(form);
        let request = |name| &named(&cluster, name).leader().request;
        for (name, shape) in expected {
            let asked = request(name);
            assert_eq!((asked.min_nodes, asked.max_nodes, asked.tasks, asked.cpus_per_task), shape, "{name}");
        }
        assert_eq!(request("per-node").tasks_per_node, Some(3));
        assert_eq!((request("G6").gres_per_job[0].count, request("per-task").gres_per_task[0].count), (6, 1));
        assert_eq!(request("per-gpu").memory, Some(Memory::PerGpu(1024)));
        assert_eq!(request("per-gpu").cpus_per_gpu, Some(3));
        assert_eq!(request("whole").sharing, Sharing::WholeNodes);
        assert_eq!(request("whole").memory, Some(Memory::PerNode(0)));
        assert_eq!(request("user").sharing, Sharing::SameUser);
        assert_eq!((request("named").required_nodes.len(), request("named").excluded_nodes.len()), (2, 1));
        assert_eq!(request("mincpus").min_cpus_per_node, 4);
        assert_eq!(request("one-thread").threads_per_core, Some(1));
    }
}

#[test]
fn only_unusual_jobs_have_anything_unmodelled() {
    let cluster = lab("jobs.json.gz");
    let waiting = cluster.jobs.iter().filter(|job| job.all_are(JobState::Pending));
    let unsupported: Vec<_> =
        waiting.flat_map(|job| job.leader().unmodelled.iter().map(|name| (&*job.name, &**name))).collect();
    assert_eq!(unsupported, []);
    assert!(named(&cluster, "bound").leader().request.binds_gres);
    assert!(named(&cluster, "per-socket").leader().request.tasks_per_socket.is_some());
    let unusual = [
        ("BurstBuffer", "#DW", "a burst buffer"),
        ("CoreSpec", "2", "--core-spec"),
        ("OverSubscribe", "MCS", "--exclusive=mcs"),
        ("QOS", "high,low", "a list of QOS"),
        ("NumNodes", "2,4,8", "a list of node counts"),
        ("Network", "no_vni", "--network"),
        ("Licenses", "a:2|b", "a choice of licenses"),
    ];
    for (key, value, name) in unusual {
        assert_eq!(pending(&[(key, value)]).unmodelled, [name]);
    }
}

#[test]
fn hetjobs_arrays_and_ended_jobs_keep_their_identity() {
    let cluster = lab("jobs.json.gz");
    let hetjob = named(&cluster, "het");
    assert_eq!(hetjob.components.iter().map(|one| &*one.partitions[0]).collect::<Vec<_>>(), ["cpu", "gpu"]);
    let array: Vec<_> = cluster.jobs.iter().filter(|job| job.name == "tasks").collect();
    assert_eq!(array.iter().map(|job| job.id.task).collect::<Vec<_>>(), [None, Some(1), Some(2)]);
    assert_eq!(array[0].pending_tasks.as_ref().unwrap().to_string(), "3-9");
    assert_eq!(array[0].throttle, Some(2));
    let requeued = named(&cluster, "requeued").leader();
    assert_eq!(requeued.state, JobState::Completing);
    assert_eq!(requeued.restarts, 1);
    assert_eq!(held(&cluster, requeued), ["cpu4 2/2000/0"]);
    let after = named(&cluster, "after").leader();
    assert_eq!(after.dependency.conditions, [DependsOn::End(named(&cluster, "run").id)]);
    assert!(after.dies_with_dependency && after.blocked_reason.is_none());
    assert_eq!(held(&cluster, named(&cluster, "run").leader()), ["gpu1 2/2000/1", "gpu2 1/1000/1"]);
    assert_eq!((cluster.licenses[0].used_elsewhere, cluster.partial_view), (0, false));
}

#[test]
fn a_hetjob_that_lacks_a_component_is_not_planned() {
    let leader = printed(7, &[("JobName", "wrap\n   HetJobIdSet=7-8")])
        .replace("JobId=7", "JobId=7 HetJobId=7 HetJobOffset=0");
    let cluster = read(&[NODES, &leader]);
    assert_eq!(&*cluster.jobs[0].name, "wrap");
    assert_eq!(record(&cluster, 7).blocked_reason, Some(PendingReason::Unknown("MissingComponent".into())));
}

#[test]
fn a_reason_blocks_a_job_only_where_the_planner_cannot_know() {
    let blocked_reason = |reason| pending(&[("Reason", reason)]).blocked_reason;
    let free =
        ["Priority", "Dependency", "BeginTime", "JobArrayTaskLimit", "PartitionDown", "PartitionTimeLimit"];
    for reason in free.into_iter().chain(["ReqNodeNotAvail,_UnavailableNodes:n1", "BadConstraints"]) {
        assert_eq!(blocked_reason(reason), None, "{reason}");
    }
    for (changes, expected) in [
        ("Reason=InvalidQOS", PendingReason::Held("InvalidQOS".into())),
        ("Reason=QOSMaxGRESPerUser", PendingReason::Limit("QOSMaxGRESPerUser".into())),
        ("Reason=FedJobLock", PendingReason::Unknown("FedJobLock".into())),
        ("Priority=0 Reason=held_by_plugin", PendingReason::Held("held_by_plugin".into())),
        ("JobState=REQUEUE_HOLD", PendingReason::Held("REQUEUE_HOLD".into())),
        ("ReqNodeList=n[4-5]", PendingReason::Unknown("ReqNodeNotAvail".into())),
    ] {
        assert_eq!(pending(&Vec::from_iter(PrintedPairs(changes))).blocked_reason, Some(expected));
    }
}

#[test]
fn dependencies_keep_their_kind_and_their_delay() {
    use DependsOn::*;
    let text =
        "after:5+10(unfulfilled)?afterok:6_*(failed)?afternotok:7_2(unfulfilled)?singleton(unfulfilled)";
    let dependency = pending(&[("Dependency", text)]).dependency;
    let task = JobId { number: 7, task: Some(2) };
    let expected = [Start(5.into(), 600), Impossible(6.into()), Failure(task), Singleton];
    assert_eq!((dependency.any, dependency.conditions), (true, expected.to_vec()));
}

#[test]
fn oversubscribe_no_changed_its_meaning_in_26_05() {
    let sharing = |words| pending(&[("OverSubscribe", words)]).request.sharing;
    assert_eq!(sharing("NO"), Sharing::WholeNodes);
    assert_eq!(sharing("NO Exclusive=NO"), Sharing::Ordinary);
    assert_eq!(sharing("NO Exclusive=NODE"), Sharing::WholeNodes);
    assert_eq!(sharing("NO Exclusive=USER"), Sharing::SameUser);
    assert_eq!(sharing("YES Exclusive=NO"), Sharing::Oversubscribe);
    let json =
        |members| read(&[NODES, &format!(r#"{{"job_id": 1, {members}}}"#)]).jobs[0].leader().request.sharing;
    assert_eq!(
        json(r#""shared": ["none"], "exclusive": ["true"], "oversubscribe": false"#),
        Sharing::WholeNodes
    );
    assert_eq!(json(r#""shared": [], "exclusive": [], "oversubscribe": true"#), Sharing::Ordinary);
    assert_eq!(json(r#""exclusive": "NO", "oversubscribe": "NO""#), Sharing::Ordinary);
    assert_eq!(json(r#""exclusive": "NODE", "oversubscribe": "NO""#), Sharing::WholeNodes);
}

#[test]
fn a_job_without_a_limit_never_ends() {
    assert_eq!(pending(&[("TimeLimit", "UNLIMITED")]).time_limit, None);
    assert_eq!(pending(&[("TimeLimit", "Partition_Limit")]).time_limit, None);
    let unlimited = printed(1, &[("TimeLimit", "UNLIMITED")]);
    let limited = read(&[NODES, "PartitionName=all Nodes=ALL DefaultTime=10", &unlimited]);
    assert_eq!(record(&limited, 1).time_limit, Some(UNLIMITED_RUN));
    let text = printed_running(1, "NodeList=n1 StartTime=1000 TimeLimit=UNLIMITED");
    let json = r#"{"job_id": 1, "job_state": "RUNNING", "nodes": "n1", "time_limit": null, "start_time": 1000, "end_time": 31537000}"#;
    for form in [&text, json] {
        assert_eq!(record(&read(&[NODES, form]), 1).run.as_ref().unwrap().end, NEVER);
    }
}

#[test]
fn the_time_limit_tells_which_repeated_hour_is_meant() {
    let run = |start, end, limit| {
        let job =
            printed_running(1, &format!("NodeList=n1 StartTime={start} EndTime={end} TimeLimit={limit}"));
        let run = record(&read(&["TimeZone=Europe/Oslo", NODES, &job]), 1).run.clone().unwrap();
        [run.start, run.end].map(|time| Zone::Utc.format_as(time, "%H:%M"))
    };
    assert_eq!(run("2026-10-25T02:30:00", "2026-10-25T02:30:00", "01:00:00"), ["00:30", "01:30"]);
    assert_eq!(run("2026-10-25T02:30:00", "2026-10-25T03:30:00", "01:00:00"), ["01:30", "02:30"]);
    assert_eq!(run("2026-10-25T01:30:00", "2026-10-25T02:30:00", "01:00:00"), ["23:30", "00:30"]);
    assert_eq!(run("2026-10-25T01:30:00", "2026-10-25T02:30:00", "09:00:00"), ["23:30", "01:30"]);
}

#[test]
fn cpu_ids_count_threads_even_where_cpus_are_cores() {
    let nodes = "NodeName=cores CPUs=4 Sockets=1 CoresPerSocket=4 ThreadsPerCore=2\n\
                 NodeName=threads Sockets=1 CoresPerSocket=4 ThreadsPerCore=2";
    let job = "JobId=1 NodeList=cores,threads\n  Nodes=cores,threads CPU_IDs=0-3 Mem=1";
    let cluster = read(&[nodes, job]);
    assert_eq!(held(&cluster, record(&cluster, 1)), ["cores 2/1/0", "threads 4/1/0"]);
}

#[test]
fn a_task_list_that_is_cut_short_plans_what_is_whole() {
    let job = printed(9, &[]).replace("JobId=9", "JobId=9 ArrayJobId=9 ArrayTaskId=1,3,50,7...");
    let cluster = read(&[NODES, &job]);
    assert_eq!(cluster.jobs[0].pending_tasks.as_ref().unwrap().to_string(), "1,3,50");
    assert_noted(&cluster, "SLURM_BITSTR_LEN");
}
