//! Snapshots that lack a part.

use super::*;
use crate::model::{Outage, PreemptRule, Resources};

fn node(name: &str, cpus: u32, state: &str) -> String {
    format!(
        "NodeName={name} CoresPerSocket=8 CPUAlloc={cpus} CPUTot=8 CPULoad=0 Gres=gpu:a100:2(S:0),gpu:v100:2(S:1) \
         RealMemory=8000 AllocMem={} Sockets=1 State={state} ThreadsPerCore=1 Partitions=all CfgTRES=cpu=8\n",
        cpus * 1000
    )
}

fn running(id: u32, nodes: &str, cpus: u32, more: &str) -> String {
    let size = format!("NumCPUs={cpus} AllocTRES=cpu={cpus},mem={cpus}000M");
    printed_running(id, &format!("StartTime=1000 NodeList={nodes} {size} {more}"))
}

#[test]
fn without_details_the_nodes_say_how_a_job_is_spread() {
    let nodes = node("n1", 8, "ALLOCATED") + &node("n2", 3, "MIXED") + &node("n3", 1, "MIXED");
    let jobs = running(1, "n[1-3]", 10, "TresPerNode=gres/gpu:3") + &running(2, "n2", 2, "");
    let cluster = read(&[&nodes, &jobs]);
    assert_eq!(held(&cluster, record(&cluster, 1)), ["n1 8/8000/3", "n[2-3] 1/1000/3"]);
    assert_noted(&cluster, "without -d");
    assert!(!cluster.partial_view);
}

#[test]
fn the_labs_jobs_hold_the_same_with_and_without_details() {
    let (mut detailed, brief) = (lab("jobs.txt.gz"), lab("jobs-brief.txt.gz"));
    // Only the details show the sockets.
    let components = detailed.jobs.iter_mut().flat_map(|job| &mut job.components);
    components
        .filter_map(|component| component.run.as_mut())
        .for_each(|run| run.sockets = Default::default());
    assert_eq!((detailed.jobs, detailed.nodes), (brief.jobs, brief.nodes));
}

#[test]
fn resources_that_no_job_explains_are_busy() {
    let nodes = node("n1", 6, "MIXED").replace("CfgTRES", "AllocTRES=cpu=6,gres/gpu=3 CfgTRES");
    let cluster = read(&[&nodes, &running(1, "n1", 2, "TresPerNode=gres/gpu:1")]);
    let free = &cluster.nodes[0].unexplained;
    assert_eq!((free.cpus, free.memory_mb, free.gpus(), cluster.partial_view), (4, 4000, 2, true));
    assert_noted(&cluster, "The view is partial");
}

#[test]
fn a_job_that_ended_between_two_commands_explains_its_resources() {
    let ended = |end| running(1, "n1", 2, &format!("JobState=COMPLETED EndTime={end}"));
    let free =
        |setting, end| read(&[setting, &node("n1", 2, "MIXED"), &ended(end)]).nodes.remove(0).unexplained;
    assert_eq!(free("Now=1767225600", "1767225599"), Resources::default());
    assert_eq!(free("Now=1767225600", "1767225000").cpus, 2);
    assert_eq!(free("Now=1767225600\nPrivateData=jobs", "1767225599").cpus, 2);
}

#[test]
fn no_job_list_is_not_an_empty_one() {
    let cluster = read(&[&node("n1", 2, "MIXED")]);
    assert_eq!((cluster.jobs_unknown, cluster.nodes[0].unexplained.cpus), (true, 2));
    assert_noted(&cluster, "no job list");
    assert!(!read(&[&node("n1", 0, "IDLE"), "No jobs in the system\n"]).jobs_unknown);
}

#[test]
fn preemption_needs_the_qos_table_and_follows_it_without_a_conf() {
    assert_noted(&read(&["PreemptType=preempt/qos\nPreemptMode=REQUEUE"]), "no QOS table");
    assert_noted(
        &read(&["Name|Priority|Preempt\nlow|1|"]),
        "not set: GraceTime, PreemptMode, PreemptExemptTime.",
    );
    let table = fixture("requests/qos.txt");
    let cluster = read(&[&table]);
    assert_eq!(cluster.settings.preemption.rule, PreemptRule::Qos);
    assert_noted(&cluster, "preempt/qos is assumed");
    let config = "Configuration data as of 2026-01-01T00:00:00\nPreemptType             = preempt/none";
    assert_eq!(read(&[&table, config]).settings.preemption.rule, PreemptRule::None);
}

#[test]
fn node_states_are_a_base_and_flags() {
    let outages = [
        ("MIXED+DRAIN", Some(Outage::Drained)),
        ("idle*", Some(Outage::NotResponding)),
        ("DOWN+DRAIN+NOT_RESPONDING", Some(Outage::Down)),
        ("IDLE+PLANNED", None),
        ("IDLE+CLOUD+POWERED_DOWN+NOT_RESPONDING", None),
        ("IDLE+POWERING_DOWN", Some(Outage::InTransition)),
        ("IDLE+NEW_IN_2030", Some(Outage::InTransition)),
        ("IDLE+DYNAMIC_NORM+MAINTENANCE+RESERVED+PLANNED", Some(Outage::Drained)),
    ];
    for (state, outage) in outages {
        assert_eq!(read(&[&node("n1", 0, state)]).nodes[0].state.outage, outage, "{state}");
    }
    let with_list = read(&[&node("n1", 0, "IDLE+RESERVED"), "No reservations in the system"]);
    assert_eq!(with_list.nodes[0].state.outage, None);
}

#[test]
fn a_nodes_reason_changes_nothing() {
    let plain = node("n1", 0, "IDLE+DRAIN");
    let reasoned =
        plain.replace('\n', " Reason=was State=IDLE Weight=9 MemSpecLimit=7000 [root@2026-01-01T00:00:00]\n");
    assert_eq!(read(&[&reasoned]).nodes, read(&[&plain]).nodes);
}

#[test]
fn a_snapshot_is_dated_by_the_latest_time_that_has_passed() {
    let taken = |name: &str| try_read(&[&fixture(name)]).unwrap().taken.to_string();
    assert_eq!(taken("captures/22.05/text/jobs.txt"), fixture("captures/22.05/now").trim());
    assert_eq!(taken("captures/25.05/json/qos.json"), NOW.to_string());
    assert_eq!(try_read(&["1000\n", &fixture("captures/22.05/text/jobs.txt")]).unwrap().taken, 1000);
}
