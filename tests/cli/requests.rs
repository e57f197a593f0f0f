//! Requests about tasks, cores and sockets. The answers are those of Slurm 24.11 and 26.05.

use serde_json::Value;

use crate::support::{Run, hetplan};

const CLUSTER: &str = "Now=2026-01-05T09:00:00\nDefMemPerCPU=1\nQOS=low\nQOS=normal Preempt=low
NodeName=c[1-4] Sockets=2 CoresPerSocket=4 RealMemory=100
NodeName=t[1-2] Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=100
NodeName=free[1-2] Sockets=2 CoresPerSocket=4 RealMemory=100 Gres=gpu:4
NodeName=tied1 Sockets=2 CoresPerSocket=4 RealMemory=100 Gres=gpu:4(S:0-1)
PartitionName=c Nodes=c[1-4]\nPartitionName=t Nodes=t[1-2]
PartitionName=free Nodes=free[1-2]\nPartitionName=tied Nodes=tied1";

/// The plan's notes, and its entry for a job with these sbatch options.
fn plan(jobs: &str, options: &str) -> (String, Value) {
    let mut plan = hetplan(["plan", "--snapshot", "-", "--json", "--submit", &format!("-t5 {options}")]);
    let plan = plan.run_with_input(format!("{CLUSTER}\n{jobs}\n")).json();
    let is_new = |entry: &&Value| entry["id"] == plan["what_if"]["submitted"][0];
    (plan["notes"].to_string(), plan["jobs"].as_array().unwrap().iter().find(is_new).unwrap().clone())
}

/// The nodes with their CPUs and GPUs, or the state of a job that does not start now.
fn outcome(jobs: &str, options: &str) -> String {
    let (_, entry) = plan(jobs, options);
    if entry["state"] != "start" {
        return entry["state"].as_str().unwrap().to_owned();
    }
    let share = |it: &Value| format!("{}:{}:{}", it["nodes"].as_str().unwrap(), it["cpus"], it["gpus"]);
    entry["components"][0]["allocation"].as_array().unwrap().iter().map(share).collect::<Vec<_>>().join(" ")
}

fn victims(entry: &Value) -> Vec<&str> {
    entry["victims"].as_array().unwrap().iter().map(|victim| victim["id"].as_str().unwrap()).collect()
}

/// A running job, with the line of `scontrol -d` if it has `ids`.
fn running(id: u32, node: &str, qos: &str, cpus: u32, ids: &str) -> String {
    let partition = node.trim_end_matches('1');
    let details =
        if ids.is_empty() { String::new() } else { format!("   Nodes={node} CPU_IDs={ids} Mem=1\n") };
    format!(
        "JobId={id} Partition={partition} NodeList={node} NumCPUs={cpus} QOS={qos} TimeLimit=60\n{details}"
    )
}

#[test]
fn tasks_are_laid_out_on_an_idle_cluster_as_slurm_does() {
    for (options, expected) in [
        ("-p t -n4 --ntasks-per-core=1", "t1:8:0"),
        ("-p t -n3 --ntasks-per-core=2", "t1:4:0"),
        ("-p t -n2 -c3 --ntasks-per-core=1", "t1:8:0"),
        ("-p t -n2 -c3 --ntasks-per-core=2", "t1:6:0"),
        ("-p c -n5 --ntasks-per-socket=2", "c1:4:0 c2:1:0"),
        ("-p c -N1 -n5 --ntasks-per-socket=2", "blocked"),
        ("-p c -n1 --ntasks-per-socket=5", "blocked"),
        ("-p c -n1 -c6 --ntasks-per-socket=1", "c1:6:0"),
        ("-p c -n3 --spread-job", "c[1-3]:1:0"),
        ("-p c -n10 -N2 --spread-job", "c[1-2]:5:0"),
        ("-p c -n12 --spread-job", "c[1-4]:3:0"),
        ("-p free --gpus=2 --ntasks-per-gpu=2", "free1:4:2"),
        ("-p free --gpus=4 --ntasks-per-gpu=3", "free[1-2]:6:2"),
        ("-p free -N2 --gpus=4 --ntasks-per-gpu=2", "free[1-2]:4:2"),
        ("-p free -n6 -c2 --ntasks-per-gpu=2", "free1:8:2 free2:4:1"),
        ("-p free -N2 --ntasks-per-gpu=2", "free[1-2]:2:1"),
        ("-p free -N2 --gres=gpu:2 --ntasks-per-gpu=2", "free[1-2]:4:2"),
        ("-p tied -n1 --gres=gpu:4 --gres-flags=enforce-binding", "tied1:2:4"),
        ("-p tied --gres=gpu:2 -c6 --gres-flags=enforce-binding", "blocked"),
        ("-p tied --gres=gpu:3 -c6 --gres-flags=enforce-binding", "tied1:6:3"),
        ("-p tied --gres=gpu:2 --cpus-per-gpu=3 --gres-flags=enforce-binding", "tied1:6:2"),
        ("-p free --gres=gpu:1 -c6 --gres-flags=enforce-binding", "free1:6:1"),
        ("-p tied --gpus=1 --cpus-per-gpu=6", "tied1:6:1"),
        ("-p tied --gpus-per-socket=3 --sockets-per-node=1", "blocked"),
    ] {
        assert_eq!(outcome("", options), expected, "{options}");
    }
}

#[test]
fn a_full_socket_keeps_off_the_jobs_that_need_a_core_on_it() {
    let jobs = running(1, "tied1", "normal", 4, "0-3");
    for (options, expected) in [
        ("--gres=gpu:4", "tied1:1:4"),
        ("--gres=gpu:4 --gres-flags=enforce-binding", "planned"),
        ("--gres=gpu:2 -n1 --gres-flags=enforce-binding", "tied1:1:2"),
        ("--gpus-per-socket=1 --sockets-per-node=2", "planned"),
        ("-N1 -n4 --ntasks-per-socket=2", "planned"),
        ("--gpus=4 --cpus-per-gpu=1", "planned"),
        ("--gpus=4 --cpus-per-gpu=1 -N1", "tied1:4:4"),
        ("--gpus-per-task=1 -n4", "planned"),
        ("--gpus=4 -n2", "tied1:2:4"),
    ] {
        assert_eq!(outcome(&jobs, &format!("-p tied {options}")), expected, "{options}");
    }
}

const BOUND: &str = "--gres=gpu:4 -n1 -c2 --gres-flags=enforce-binding";

#[test]
fn only_the_job_that_fills_a_socket_is_preempted_for_bound_gpus() {
    let jobs = running(1, "tied1", "low", 4, "0-3") + &running(2, "tied1", "low", 1, "4");
    let (notes, entry) = plan(&jobs, &format!("-p tied {BOUND}"));
    assert_eq!(victims(&entry), ["1"], "{entry}");
    assert!(!notes.contains("sockets"), "{notes}");
}

#[test]
fn unknown_cores_clear_the_whole_node_but_only_for_a_job_that_cannot_start_as_it_is() {
    let jobs = |node, cpus| running(1, node, "low", cpus, "") + &running(2, node, "low", 1, "");
    let (notes, entry) = plan(&jobs("tied1", 7), &format!("-p tied {BOUND}"));
    assert_eq!(victims(&entry), ["1", "2"], "{entry}");
    assert!(notes.contains("its whole nodes are cleared"), "{notes}");

    let (notes, entry) = plan(&jobs("tied1", 4), &format!("-p tied {BOUND}"));
    assert!(entry["state"] == "start" && notes.contains("may not start it yet"), "{entry} {notes}");

    let (_, entry) = plan(&jobs("free1", 7), &format!("-p free -w free1 {BOUND}"));
    assert_eq!(victims(&entry), ["1"], "{entry}");
}

#[test]
fn jobs_that_do_not_ask_to_share_meet_and_preempt_across_partitions_that_allow_it() {
    let jobs = "PartitionName=a Nodes=c1 OverSubscribe=YES\nPartitionName=b Nodes=c1 OverSubscribe=YES
JobId=1 Partition=b NodeList=c1 NumCPUs=4 QOS=low TimeLimit=60";
    assert_eq!(outcome(jobs, "-p a -n4"), "c1:4:0");
    assert_eq!(victims(&plan(jobs, "-p a -n5").1), ["1"]);
    assert_eq!(victims(&plan(&format!("{jobs} OverSubscribe=YES"), "-p a -n1").1), ["1"]);
}

#[test]
fn a_jobs_own_reason_names_what_keeps_it_from_preempting() {
    for (cluster, options, cause) in [
        ("PreemptExemptTime=10:00", "", "job 1 is exempt until"),
        ("PreemptParameters=min_exempt_priority=5", "", "min_exempt_priority"),
        ("QOS=paused PreemptMode=suspend\nQOS=high Preempt=paused", "--qos=high", "would suspend job 2"),
        ("PartitionName=shared Nodes=c1 OverSubscribe=YES", "-p shared --oversubscribe", "shares cores"),
        ("", "--reboot --deadline=now+20minutes", "--reboot is not modelled"),
    ] {
        let (node, qos) = if options.contains("high") { ("c2", "paused") } else { ("c1", "low") };
        let id = &node[1..];
        let jobs = format!(
            "{cluster}\nJobId={id} Partition=c NodeList={node} NumCPUs=8 QOS={qos} Priority=9 TimeLimit=60 \
             StartTime=2026-01-05T08:59:00"
        );
        let (_, entry) = plan(&jobs, &format!("-p c -w {node} {options}"));
        assert!(entry["reason"].as_str().unwrap().contains(cause), "{entry}");
    }
}

#[test]
fn a_node_that_a_hidden_job_owns_takes_no_other() {
    let node = |owner: &str| {
        format!("NodeName=o1 CPUs=8 RealMemory=100 CPUAlloc=1 Owner={owner}\nPartitionName=o Nodes=o1")
    };
    assert_eq!(outcome(&node("N/A"), "-p o"), "o1:1:0");
    assert_eq!(outcome(&node("ann(1001)"), "-p o"), "deferred");
}

#[test]
fn a_cap_on_cpus_counts_only_the_threads_that_a_new_job_uses() {
    let capped = "PartitionName=capped Nodes=t1 MaxCPUsPerNode=6";
    assert_eq!(outcome(capped, "-p capped -c6 --hint=nomultithread"), "t1:12:0");
    assert_eq!(outcome(capped, "-p capped -c7 --hint=nomultithread"), "blocked");
    let forced = format!("{capped} OverSubscribe=FORCE:2");
    assert_eq!(outcome(&forced, "-p capped"), "t1:2:0");
    assert_eq!(outcome(&forced, "-p capped --exclusive"), "blocked");
}

#[test]
fn cpus_per_gpu_are_threads_even_with_one_task_to_a_core() {
    let cluster = "SelectTypeParameters=CR_Core_Memory,CR_ONE_TASK_PER_CORE
NodeName=h1 Sockets=1 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=100 Gres=gpu:2\nPartitionName=h Nodes=h1";
    assert_eq!(outcome(cluster, "-p h --gpus-per-node=2 --cpus-per-gpu=4"), "h1:8:2");
}

#[test]
fn gpus_that_slurm_may_bind_get_their_sockets_only_if_somebody_is_preempted_anyway() {
    let cluster = "NodeName=pair[1-2] Sockets=2 CoresPerSocket=4 RealMemory=100 Gres=gpu:4(S:0-1)
PartitionName=pair Nodes=pair[1-2]\n";
    let half = cluster.to_owned() + &running(1, "pair1", "low", 4, "0-3");
    let options = "-p pair -N2 --gpus=8 --cpus-per-gpu=1";
    assert_eq!(outcome(&half, options), "pair[1-2]:4:4");
    assert_eq!(victims(&plan(&(half + &running(2, "pair1", "low", 4, "4-7")), options).1), ["1", "2"]);
}
