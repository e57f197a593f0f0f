//! Seeded random host lists, node lines and partition lines, read by hetplan and by Slurm.
//! hetplan is given slurm.conf alone, and shows what it read by planning a job on the empty cluster.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;

use fastrand::Rng;
use serde_json::Value;

use super::{one_in, pick, setting};
use crate::harness::{Lab, Record, Setup};

fn lab_with(conf: &str) -> Lab {
    let lab = Setup::default().with("SLURMD", 0).with("CPU_NODES", 0).with("GPU_NODES", 0).conf(conf).up();
    fs::write(lab.scratch("no-jobs"), "No jobs in the system\n").unwrap();
    lab
}

/// The plan's entry for a job with these sbatch options.
fn plan_alone(lab: &Lab, options: &str) -> Value {
    lab.hetplan_json(&format!("plan --snapshot no-jobs --now 1800000000 --submit='{options}'"))["jobs"][0]
        .take()
}

fn hostnames(lab: &Lab, list: &str) -> BTreeSet<String> {
    lab.slurm(&format!("scontrol show hostnames {list}")).lines().map(str::to_owned).collect()
}

/// hetplan has these nodes in the partition and no more, and folds them so that Slurm reads them back.
fn assert_same_nodes(lab: &Lab, partition: &Record, conf: &str) {
    let (name, count) = (&partition["PartitionName"], partition.number("TotalNodes"));
    let entry = plan_alone(lab, &format!("-p {name} -N{count} --mem=1"));
    let nodes = entry["components"][0]["nodes"].as_str().unwrap_or_else(|| panic!("{name}: {entry}\n{conf}"));
    assert_eq!(hostnames(lab, nodes), hostnames(lab, &partition["Nodes"]), "{name}: {nodes}\n{conf}");
}

fn assert_same_sizes(lab: &Lab, partitions: &[Record]) {
    let checked = lab.hetplan_json("check");
    for partition in partitions {
        let ours = checked["partitions"]
            .as_array()
            .unwrap()
            .iter()
            .find(|ours| ours["name"] == partition["PartitionName"]);
        assert_eq!(ours.unwrap()["nodes"], partition.number("TotalNodes"), "{partition:?}");
    }
}

/// Ascending ranges, which cross powers of ten with and without padding.
fn bracket(rng: &mut Rng) -> String {
    let (mut next, width) = (pick(rng, &[0, 1, 7, 8, 96, 998]), pick(rng, &[0, 0, 2, 3, 5]));
    let range = |_| {
        let (low, high) = (next, next + rng.u32(..4));
        next = high + rng.u32(1..4);
        if low == high { format!("{low:0width$}") } else { format!("{low:0width$}-{high:0width$}") }
    };
    format!("[{}]", (0..2).map(range).collect::<Vec<_>>().join(","))
}

/// Its hosts begin with `stem`, and none comes twice.
fn hostlist(stem: &str, rng: &mut Rng) -> String {
    let count = rng.usize(1..=3);
    let item = |tag: &str| {
        let prefix = format!("{stem}{tag}{}", pick(rng, &["", "", "-", "_", ".", "4-", "0", "1"]));
        match rng.u32(..6) {
            0 => format!("{prefix}{}", pick(rng, &["", "7", "007", "10x"])),
            1 => format!("{prefix}{}{}{}", bracket(rng), pick(rng, &["n", "-c", "b0"]), bracket(rng)),
            _ => format!("{prefix}{}", bracket(rng)),
        }
    };
    ["a", "B", "c"].into_iter().take(count).map(item).collect::<Vec<_>>().join(",")
}

#[test]
#[ignore = "needs Slurm and root"]
fn host_lists_name_the_hosts_that_they_name_to_slurm() {
    let mut rng = Rng::with_seed(setting("HETPLAN_LAB_SEED", 0));
    let lines = |index| {
        let list = hostlist(&format!("h{index}"), &mut rng);
        format!("NodeName={list} State=CLOUD\nPartitionName=p{index} Nodes={list}")
    };
    let entries: Vec<String> = (0..100).map(lines).collect();
    let lab = lab_with(&entries.join("\n"));
    let partitions = Record::parse_all(&lab.slurm("scontrol show partition"));
    assert_eq!(partitions.len(), entries.len());
    assert_same_sizes(&lab, &partitions);
    for partition in &partitions {
        assert_same_nodes(
            &lab,
            partition,
            &entries[partition["PartitionName"][1..].parse::<usize>().unwrap()],
        );
    }
}

/// Some of these keys, each with one of its values, in any letter case.
fn some_keys(rng: &mut Rng, keys: &[(&str, &[&str])]) -> String {
    let mut line = String::new();
    for (key, values) in keys {
        if one_in(rng, 3) {
            let key = if one_in(rng, 5) { key.to_lowercase() } else { key.to_string() };
            write!(line, " {key}={}", pick(rng, values)).unwrap();
        }
    }
    line
}

fn node_keys(rng: &mut Rng) -> String {
    let sockets = pick(rng, &["Sockets", "Sockets", "SocketsPerBoard"]);
    let keys: [(&str, &[&str]); 7] = [
        ("CPUs", &["8", "12", "16", "0x10", "010", "24"]),
        (sockets, &["1", "2", "4"]),
        ("CoresPerSocket", &["2", "4", "6"]),
        ("ThreadsPerCore", &["1", "2"]),
        ("RealMemory", &["4000", "16k", "0x2000", "\"64000\""]),
        ("Gres", &["gpu:1", "gpu:big:4", "gpu:big:2,gpu:small:1"]),
        ("Feature", &["red", "red,blue", "blue"]),
    ];
    some_keys(rng, &keys)
}

fn random_conf(rng: &mut Rng) -> String {
    let mut conf = "NodeName=n0 State=CLOUD RealMemory=4000 Feature=red,blue\n".to_owned();
    conf += "NodeName=DEFAULT State=CLOUD RealMemory=4000\n";
    for node in 1..=80 {
        if node > 40 && one_in(rng, 8) {
            writeln!(conf, "NodeName=DEFAULT Weight=1{}", node_keys(rng)).unwrap();
        }
        let spared = pick(rng, &["", "", "", "", " MemSpecLimit=1000", " CoreSpecCount=1 CoresPerSocket=4"]);
        writeln!(conf, "NodeName=n{node}{}{spared}", node_keys(rng)).unwrap();
    }
    conf += "NodeSet=reds Feature=red\nNodeSet=few Nodes=n[3-9]\nPartitionName=all Nodes=ALL\n";
    for partition in 1..=40 {
        let keys: [(&str, &[&str]); 3] = [
            (
                "MaxTime",
                &[
                    "90",
                    "10:30",
                    "1:30:01",
                    "1-0",
                    "0-10:30",
                    "2-03:04:05",
                    "100:90",
                    "INFINITE",
                    "unlimited",
                ],
            ),
            ("DefaultTime", &["5", "0:45", "0:10:00", "0-0:9"]),
            ("DefMemPerNode", &["100", "2k"]),
        ];
        if one_in(rng, 8) {
            writeln!(conf, "PartitionName=DEFAULT State=UP{}", some_keys(rng, &keys)).unwrap();
        }
        let nodes = pick(rng, &["ALL", "reds", "few", "few,n[8-12]", "n[1-3,70-80],reds", "\"n5,n6\""]);
        writeln!(conf, "PartitionName=p{partition} Nodes={nodes}{}", some_keys(rng, &keys)).unwrap();
    }
    conf
}

/// The minutes of `[D-]HH:MM:SS`; `None` for a word.
fn minutes(time: &str) -> Option<u64> {
    let (days, clock) = time.split_once('-').unwrap_or(("0", time));
    let mut parts = [days].into_iter().chain(clock.split(':')).map(|part| part.parse::<u64>().ok());
    Some((parts.next()?? * 24 + parts.next()??) * 60 + parts.next()??)
}

#[test]
#[ignore = "needs Slurm and root"]
fn nodes_and_partitions_have_the_values_that_scontrol_shows() {
    let conf = random_conf(&mut Rng::with_seed(setting("HETPLAN_LAB_SEED", 0)));
    let lab = lab_with(&conf);
    let nodes = Record::parse_all(&lab.slurm("scontrol show node"));
    assert_eq!(nodes.len(), 81);
    for node in &nodes {
        let entry = plan_alone(&lab, &format!("-p all -w {} --exclusive --mem=0", &node["NodeName"]));
        let ours =
            ["cpus", "memory_mb", "gpus"].map(|key| entry["components"][0]["allocation"][0][key].as_u64());
        let gpus =
            node["Gres"].split(',').filter_map(|gres| gres.rsplit(':').next()?.parse::<u64>().ok()).sum();
        let memory = node.number("RealMemory") - node["MemSpecLimit"].parse().unwrap_or(0);
        assert_eq!(ours, [node.number("CPUEfctv"), memory, gpus].map(Some), "{node:?}\n{entry}\n{conf}");
    }

    let partitions = Record::parse_all(&lab.slurm("scontrol show partition"));
    assert_eq!(partitions.len(), 41);
    assert_same_sizes(&lab, &partitions);
    for partition in &partitions {
        assert_same_nodes(&lab, partition, &conf);
        let plan = |options: &str| plan_alone(&lab, &format!("-p {} {options}", &partition["PartitionName"]));
        let (plain, longest) = (plan(""), minutes(&partition["MaxTime"]));
        if let Some(limit) = minutes(&partition["DefaultTime"]).or(longest) {
            assert_eq!(plain["end"], 1_800_000_000 + limit * 60, "{partition:?}\n{conf}");
        }
        if let Ok(memory) = partition["DefMemPerNode"].parse::<u64>() {
            assert_eq!(plain["components"][0]["allocation"][0]["memory_mb"], memory, "{partition:?}\n{conf}");
        }
        let limit = longest.unwrap_or(500_000);
        assert_eq!(plan(&format!("-t {limit}"))["state"], "start", "{partition:?}\n{conf}");
        assert_eq!(
            plan(&format!("-t {}", limit + 1))["state"] == "blocked",
            longest.is_some(),
            "{partition:?}"
        );
    }
}
