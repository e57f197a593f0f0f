//! Every form of one cluster reads the same.

use super::*;
use crate::model::Limits;
use crate::model::{Access, JobState, Memory, OverSubscribe, Recurrence, Topology};

/// Reads every file of one form of the capture.
fn capture(form: &str) -> Cluster {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/captures/25.05").join(form);
    let mut cluster = read_replies(&read_paths(&[directory]).unwrap()).unwrap().cluster;
    // JSON has neither, and a conf supplies them.
    for partition in &mut cluster.partitions {
        (partition.is_default, partition.preempt_mode) = (false, None);
    }
    cluster
}

#[track_caller]
fn assert_same(one: &Cluster, other: &Cluster) {
    one.jobs.iter().zip(&other.jobs).for_each(|(one, other)| assert_eq!(one, other));
    one.nodes.iter().zip(&other.nodes).for_each(|(one, other)| assert_eq!(one, other));
    assert_eq!(one.partitions, other.partitions);
    assert_eq!(one.qos, other.qos);
    assert_eq!(one.reservations, other.reservations);
    assert_eq!(one.notes, other.notes);
    assert_eq!(one, other);
}

#[test]
fn text_and_json_of_25_05_give_one_cluster() {
    let text = capture("text");
    assert_eq!((text.jobs.len(), text.nodes.len(), text.partial_view), (19, 10, false));
    assert_same(&text, &capture("json"));
}

#[test]
fn every_job_list_of_22_05_gives_one_cluster() {
    let text = lab("jobs.txt.gz");
    assert_same(&text, &lab("jobs-oneline.txt.gz"));
    // v0.0.38 hides the CPUs of a task, which matter only while a job waits.
    let waiting = |mut cluster: Cluster| {
        cluster.jobs.retain(|job| job.leader().exited_at.is_none() && job.leader().state != JobState::Failed);
        cluster
    };
    assert_same(&waiting(text), &waiting(lab("jobs.json.gz")));
}

#[test]
fn nodes_read_the_same_on_one_line() {
    let nodes = |name: &str| read(&[&fixture(name)]).nodes;
    assert_eq!(nodes("requests/nodes.txt.gz"), nodes("requests/nodes-oneline.txt.gz"));
}

#[test]
fn pasted_and_resaved_files_read_the_same() {
    for form in ["text/jobs.txt", "text/nodes.txt", "text/partitions.txt", "text/qos.txt", "json/qos.json"] {
        let (clean, nodes) =
            (fixture(&format!("captures/25.05/{form}")), "NodeName=cpu[1-6],gpu[1-4] CPUs=8");
        let variants = [
            clean.replace('\n', "\r\n"),
            clean.replace('\n', "\r"),
            format!("\u{feff}{clean}"),
            format!("\n\n{}", clean.replace('\n', "\n\n")),
            format!("Last login: today\n[user1@login ~]$ TZ=UTC scontrol show all\n{clean}[user1@login ~]$ "),
            clean.lines().map(|line| format!("    {line}\n")).collect(),
            clean.trim_end().to_owned(),
        ];
        for variant in variants {
            assert_same(&read(&[nodes, &clean]), &read(&[nodes, &variant]));
        }
    }
}

#[test]
fn the_output_of_several_commands_may_share_a_file() {
    let names = ["qos", "jobs", "licenses", "nodes", "reservations", "partitions"];
    let files = names.map(|name| fixture(&format!("captures/22.05/text/{name}.txt")));
    assert_same(&read(&files.each_ref().map(String::as_str)), &read(&[&files.concat()]));
    let files = ["qos.json", "nodes.json.gz"].map(|name| fixture(&format!("captures/25.05/json/{name}")));
    assert_same(&read(&[&files[0], &files[1]]), &read(&[&files.concat()]));
}

#[test]
fn sacctmgr_and_assoc_mgr_give_the_same_limits() {
    let tables = read(&[&fixture("requests/qos.txt"), &fixture("requests/associations.txt")]);
    let urgent = &tables.qos("urgent").unwrap().limits;
    assert_eq!((urgent.group.jobs, urgent.max_wall), (Some(3), Some(600)));
    assert_eq!(urgent.per_user.tres, [("cpu".into(), 4), ("mem".into(), 2048)].into());
    assert_eq!((urgent.group_minutes["cpu"], &urgent.used), (1000, &None));
    let [.., account, user] = &tables.associations[..] else { panic!() };
    assert_eq!((account.parent_account.as_deref(), account.limits.group.tres["cpu"]), (Some("root"), 60));
    assert_eq!((user.user.as_deref(), user.limits.per_user.jobs), (Some("slurm"), Some(50)));

    for form in ["requests/assoc_mgr.txt.gz", "requests/assoc_mgr-oneline.txt.gz"] {
        let mut shown = read(&[&fixture(form)]);
        assert_noted(&shown, "whom a QOS may preempt");
        for (one, table) in shown.associations.iter_mut().zip(&tables.associations) {
            one.qos.clone_from(&table.qos);
        }
        assert_eq!(shown.associations, tables.associations);
        let limits = &shown.qos("urgent").unwrap().limits;
        assert_eq!(limits.group, urgent.group);
        assert_eq!(limits.max_wall, Some(600));
        assert_eq!(limits.group_minutes, urgent.group_minutes);
        let both = read(&[&fixture("requests/qos.txt"), &fixture(form)]);
        assert_eq!(limits.used.as_ref().unwrap().minutes["cpu"], 0);
        assert_eq!(
            both.qos("urgent").unwrap().limits,
            Limits { used: limits.used.clone(), ..urgent.clone() }
        );
    }
}

#[test]
fn json_limits_have_their_units() {
    let cluster = read(&[r#"{"qos": [{"name": "q", "flags": ["NO_RESERVE"],
        "preempt": {"mode": ["WITHIN", "CANCEL"], "exempt_time": {"set": true, "infinite": false, "number": 90}},
        "limits": {"grace_time": 120, "max": {"wall_clock": {"per": {"job": 30}}, "tres": {"total":
            [{"type": "mem", "name": "", "count": 2048}, {"type": "gres", "name": "gpu", "count": 8}]}}}}]}"#]);
    let text =
        read(&["QOS=q Flags=NoReserve PreemptMode=cancel,within PreemptExemptTime=1:30 GraceTime=00:02:00 \
                       MaxWall=30:00 GrpTRES=mem=2G,gres/gpu=8"]);
    assert_eq!(cluster.qos, text.qos);
}

#[test]
fn json_partitions_of_each_age_are_read() {
    let cluster = read(&[
        "NodeName=n[1-2]",
        r#"{"partitions": [
        {"name": "v38", "nodes": "n1", "flags": ["default"], "preemption_mode": ["disabled"], "max_time_limit": -1,
         "default_memory_per_cpu": 500, "min nodes per job": 2, "state": "DOWN"},
        {"name": "v39", "nodes": {"configured": "n[1-2]"}, "defaults": {"memory_per_cpu": -9223372036854775296},
         "maximums": {"shares": 32772, "time": {"set": true, "infinite": false, "number": 10}}},
        {"name": "v45", "nodes": {"configured": "n2"}, "flags": ["LLN"], "preempt_mode": ["CANCEL"],
         "partition": {"state": ["UP"], "exclusive": "NODE", "oversubscribe": "NO"}}]}"#,
    ]);
    let [v38, v39, v45] = &cluster.partitions.raw[..] else { panic!() };
    assert_eq!((v38.is_default, v38.starts_jobs, v38.max_time, v38.min_nodes), (true, false, None, 2));
    assert_eq!((v38.defaults.memory, v38.preempt_mode), (Some(Memory::PerCpu(500)), None));
    assert_eq!((v39.defaults.memory, v39.max_time), (Some(Memory::PerCpu(512)), Some(600)));
    assert_eq!((v39.oversubscribe, v39.nodes.len()), (OverSubscribe::Force(4), 2));
    assert_eq!(v45.oversubscribe, OverSubscribe::Exclusive);
    assert!(v45.least_loaded);
    assert!(v45.preempt_mode.is_some());
}

#[test]
fn a_reservation_of_cores_keeps_its_cores_and_its_exclusions() {
    let (detailed, nodes) = (fixture("requests/reservations.txt"), "NodeName=cpu[1-4] CPUs=8");
    let reservation = &read(&[nodes, &detailed]).reservations[0];
    assert_eq!(reservation.cores, [(1, 2), (2, 3)]);
    assert_eq!(reservation.users, Access::AllBut(vec!["root".into()]));
    assert_eq!(reservation.recurrence, Some(Recurrence::Every(86_400)));
    assert_eq!(reservation.end - reservation.start, 600);

    let brief: Vec<_> = detailed.lines().filter(|line| !line.contains("CoreIDs")).collect();
    let cluster = read(&[nodes, &brief.join("\n")]);
    assert_eq!(cluster.reservations[0].cores, [(1, 3), (2, 3)]);
    assert_noted(&cluster, "spread evenly");
}

#[test]
fn topologies_are_read_as_printed() {
    let nodes = "NodeName=n[1-4]";
    let printed = "SwitchName=s0 Level=0 LinkSpeed=1 Nodes=n[1-2]\nSwitchName=top Level=1 LinkSpeed=1 Nodes=n[1-4] Switches=s[0-1]\n\
                   SwitchName=s1 Level=0 LinkSpeed=1 Nodes=n[3-4]";
    let written = "SwitchName=s0 Nodes=n[1-2]\nSwitchName=s1 Nodes=n[3-4]\nSwitchName=top Switches=s[0-1]";
    let Topology::Tree(switches) = read(&[nodes, printed]).topology else { panic!() };
    let levels = switches.iter().map(|one| (one.level, one.nodes.len())).collect::<Vec<_>>();
    assert_eq!(levels, [(0, 2), (0, 2), (1, 4)]);
    assert_eq!(read(&[nodes, written]).topology, Topology::Tree(switches));

    let blocks = "Configuration data as of 2026-01-01T00:00:00\nTopologyPlugin = topology/block\n\n\
                  BlockName=b1 BlockIndex=0 Nodes=n[1-2] BlockSize=2\nBlockName=b2 BlockIndex=1 Nodes=n[3-4] BlockSize=2\n\
                  AggregatedBlock=b[1-2] BlockIndex=2 Nodes=n[1-4] BlockSize=4";
    let cluster = read(&[nodes, blocks]);
    assert_eq!(
        cluster.topology,
        Topology::Blocks { blocks: vec![[0, 1].into(), [2, 3].into()], sizes: vec![2, 4] }
    );
    assert_eq!(cluster.settings.unmodelled, [""; 0]);
}
