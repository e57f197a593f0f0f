//! Blocks, segments, topology.yaml and `--exclusive=topo`, in plans, victims and repairs.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Run, hetplan};

const HEAD: &str = "Now=2026-01-05T09:00:00Z TimeZone=UTC\n\
    QOS=low Priority=1 GraceTime=60\nQOS=normal Priority=10 Preempt=low\n";

const YAML: &str = "\
- topology: fabric
  tree:
    switches:
    - {switch: left, nodes: 'n[1-2]'}
    - {switch: right, nodes: 'n[3-8]'}
- topology: racks
  cluster_default: true
  block:
    block_sizes: [4]
    blocks:
    - {block: a, nodes: 'n[1-4]'}
    - {block: b, nodes: 'n[5-8]'}
- topology: any
  flat: true
- topology: loop
  ring:
    rings: [{ring: r, nodes: 'n[1-8]'}]
";

/// One partition of `count` blocks with `size` nodes each.
fn blocks(count: u32, size: u32) -> String {
    let block =
        |at| format!("BlockName=b{at} Nodes=n[{}-{}] BlockSize={size}\n", at * size + 1, (at + 1) * size);
    format!("NodeName=n[1-{}] CPUs=8\nPartitionName=p Nodes=ALL\n", count * size)
        + &(0..count).map(block).collect::<String>()
}

fn running(id: u32, qos: &str, nodes: &str) -> String {
    format!(
        "JobId={id} UserId=other QOS={qos} NodeList={nodes} TimeLimit=600 StartTime=2026-01-05T08:00:00\n"
    )
}

/// The entry of job 9000, planned from the files in `directory` and this scenario.
fn plan_in(directory: &Path, arguments: &[&str], scenario: &str) -> Value {
    let mut command = hetplan(["plan", "--snapshot", "-", "--json"]);
    let plan =
        command.args(arguments).current_dir(directory).run_with_input(format!("{HEAD}{scenario}\n")).json();
    plan["jobs"].as_array().unwrap().iter().find(|entry| entry["id"] == "9000").unwrap().clone()
}

fn plan(scenario: &str) -> Value {
    plan_in(Path::new("."), &[], scenario)
}

fn outcome(entry: &Value) -> Value {
    let victims = entry["victims"].as_array().into_iter().flatten().map(|victim| &victim["id"]);
    json!([entry["state"], entry["components"][0]["nodes"], victims.collect::<Vec<_>>()])
}

#[test]
fn a_job_spans_no_more_blocks_than_it_must() {
    let cluster = blocks(4, 4) + &running(1, "normal", "n[1-2,5-6,9-10,13]");
    let state = |request| plan(&format!("{cluster}JobId=9000 TimeLimit=5 {request}"))["state"].clone();
    assert_eq!(state("NumNodes=3"), "start");
    assert_eq!(state("NumNodes=4"), "planned");
    assert_eq!(state("NumNodes=5"), "start");
    assert_eq!(state("NumNodes=9"), "planned");
    assert_eq!(state("NumTasks=32"), "planned");
    assert_eq!(state("NumTasks=40"), "blocked");
    assert_eq!(state("NumNodes=8 SegmentSize=2"), "start");
    assert_eq!(state("NumNodes=6 SegmentSize=3"), "planned");
    assert_eq!(state("NumNodes=5 SegmentSize=2"), "blocked");
    assert_eq!(state("NumNodes=3 SegmentSize=4"), "start");
}

#[test]
fn a_job_beyond_the_largest_size_gets_only_complete_blocks_of_it() {
    let job = "AggregatedBlock=b[0-1] BlockSize=8\nJobId=9000 NumNodes=9";
    assert_eq!(plan(&(blocks(3, 4) + job))["state"], "blocked");
    assert_eq!(plan(&(blocks(4, 4) + job))["state"], "start");
}

#[test]
fn each_partition_has_its_own_topology_from_a_conf_or_a_snapshot() {
    let directory = tempfile::tempdir().unwrap();
    let cluster = "NodeName=n[1-8] CPUs=8\nPartitionName=racks Nodes=ALL\n".to_owned()
        + &["fabric", "any", "loop"]
            .map(|name| format!("PartitionName={name} Nodes=ALL Topology={name}\n"))
            .concat();
    let conf = format!("PreemptType=preempt/qos\nPreemptMode=REQUEUE\n{cluster}");
    fs::write(directory.path().join("slurm.conf"), conf).unwrap();
    fs::write(directory.path().join("topology.yaml"), YAML).unwrap();
    let pasted =
        format!("\u{feff}$ scontrol show topoconf\n%YAML 1.1\n---\n{YAML}...\n$ ").replace('\n', "\r\n");
    fs::write(directory.path().join("pasted"), pasted).unwrap();
    let jobs = running(1, "normal", "n[1,8]") + &running(2, "low", "n[2,7]");
    for (arguments, cluster) in [(["-f", "slurm.conf"], ""), (["--snapshot", "pasted"], &cluster)] {
        let entry = |partition, nodes| {
            let job = format!("JobId=9000 Partition={partition} NumNodes={nodes} TimeLimit=5");
            plan_in(directory.path(), &arguments, &format!("{cluster}{jobs}{job}"))
        };
        assert_eq!(entry("racks", 4)["state"], "planned");
        assert_eq!(entry("fabric", 4)["state"], "start");
        assert_eq!(entry("fabric", 7)["state"], "blocked");
        assert_eq!(entry("any", 6)["state"], "preempting");
        assert_eq!(entry("loop", 6)["victims"], json!([]));
    }
}

#[test]
fn topoconf_is_read_with_the_empty_kinds_that_it_prints() {
    let directory = tempfile::tempdir().unwrap();
    let others = "  flat: {}\n  ring: {}\n  torus3d: {}\n";
    let tree = "  tree:\n    switches:\n    - switch: s\n      children:\n      nodes: n[1-2]\n";
    for (tree, state) in [(tree, "blocked"), ("  tree: {}\n", "start")] {
        let text = format!(
            "%YAML 1.1\n---\n- topology: default\n  cluster_default: false\n  block: {{}}\n{others}{tree}...\n"
        );
        fs::write(directory.path().join("topoconf"), text).unwrap();
        let entry =
            plan_in(directory.path(), &["--snapshot", "topoconf"], "NodeName=n[1-3]\nJobId=9000 NumNodes=3");
        assert_eq!(entry["state"], state);
    }
}

#[test]
fn a_bad_topology_yaml_is_refused_with_its_line() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("slurm.conf"), "NodeName=n[1-8]\n").unwrap();
    let nested = format!("- topology: a\n  x: {}{}", "[".repeat(99), "]".repeat(99));
    let aliases = format!("- topology: a\n  x: &x [1]\n  y: [{}]", "*x,".repeat(5000));
    for (text, line) in [
        (YAML.replace("n[3-8]", "n[3-8"), 5),
        (YAML.replace("[4]", "[4, 6]"), 9),
        (YAML.replace("block: b,", "block: a,"), 12),
        (YAML.replace("topology: any", "topology: racks"), 13),
        (YAML.replace("left, nodes", "left, node"), 4),
        (nested, 2),
        (aliases, 3),
    ] {
        fs::write(directory.path().join("topology.yaml"), text).unwrap();
        let mut command = hetplan(["plan", "-f", "slurm.conf", "--snapshot", "-"]);
        let error = command.current_dir(directory.path()).run_with_input(HEAD).failure(1);
        assert!(error.contains(&format!("topology.yaml:{line}")), "{error}");
    }
}

#[test]
fn dynamic_nodes_join_their_partitions_and_blocks() {
    let directory = tempfile::tempdir().unwrap();
    let conf = "NodeSet=fast Feature=fast\nPartitionName=all Nodes=ALL\nPartitionName=fast Nodes=fast\n";
    fs::write(directory.path().join("slurm.conf"), conf).unwrap();
    let yaml = "- topology: t\n  block: {block_sizes: [2], blocks: [{block: a}, {block: b}]}";
    fs::write(directory.path().join("topology.yaml"), yaml).unwrap();
    let nodes =
        "NodeName=w1 Topology=t:a\nNodeName=w2 Topology=t:b Features=fast\nNodeName=w3 Topology=t:b\n";
    let placed =
        |job| outcome(&plan_in(directory.path(), &["-f", "slurm.conf"], &format!("{nodes}JobId=9000 {job}")));
    assert_eq!(placed("Partition=all NumNodes=2"), json!(["start", "w[2-3]", []]));
    assert_eq!(placed("Partition=fast"), json!(["start", "w2", []]));
}

#[test]
fn the_plugin_chooses_between_switches_and_blocks() {
    let both = blocks(2, 4)
        + "SwitchName=s Nodes=n[1-8]\n"
        + &running(1, "normal", "n[1,8]")
        + "JobId=9000 NumNodes=4";
    assert_eq!(plan(&format!("TopologyPlugin=topology/tree\n{both}"))["state"], "start");
    assert_eq!(plan(&format!("TopologyPlugin=topology/block\n{both}"))["state"], "planned");
}

#[test]
fn blocked_nodes_come_free_with_the_job_that_blocks_them() {
    let cluster = blocks(2, 4) + "NodeName=n[2-4] State=IDLE+BLOCKED\n" + &running(1, "normal", "n[5-8]");
    let with = |blocker: &str| {
        outcome(&plan(&format!("{cluster}{blocker}JobId=9000 NumNodes=2 ExcNodeList=n1 TimeLimit=5")))
    };
    let blocker = |qos| running(2, qos, "n1 Exclusive=TOPO");
    assert_eq!(with(&blocker("low")), json!(["preempting", "n[2-3]", ["2"]]));
    assert_eq!(with(&blocker("normal"))[0], "planned");
    assert_eq!(with(""), json!(["planned", "n[5-6]", []]));
}

#[test]
fn a_job_with_exclusive_topo_needs_whole_blocks() {
    let cluster =
        blocks(3, 2) + &running(1, "normal", "n1") + &running(2, "low", "n3") + &running(3, "low", "n[5-6]");
    let job = "JobId=9000 TimeLimit=5 ReqNodeList=n4";
    assert_eq!(outcome(&plan(&format!("{cluster}{job} Exclusive=TOPO"))), json!(["preempting", "n4", ["2"]]));
    let by_partition = cluster.replace("Nodes=ALL", "Nodes=ALL\nPartitionName=x Nodes=ALL ExclusiveTopo=YES");
    let by_partition = by_partition.replace("UserId=other", "UserId=other Partition=p");
    assert_eq!(outcome(&plan(&format!("{by_partition}{job} Partition=x")))[2], json!(["2"]));
    let hetjob = "JobId=9000+0 TimeLimit=5 Exclusive=TOPO\nJobId=9000+1 NumNodes=2 SegmentSize=1";
    assert_eq!(outcome(&plan(&format!("{cluster}{hetjob}")))[2], json!(["3"]));
}

/// The plans before and after a node is drained.
fn repaired(scenario: &str, node: &str) -> [Value; 2] {
    let directory = tempfile::tempdir().unwrap();
    let drained = format!("{scenario}\nNodeName={node} State=DRAIN");
    [scenario, &drained].map(|text| {
        outcome(&plan_in(directory.path(), &["--state", "state"], &format!("ClusterName=c\n{text}")))
    })
}

#[test]
fn a_repair_keeps_the_rules_on_the_set_of_nodes() {
    let low = running(1, "low", "n1") + &running(2, "low", "n2");
    let cluster = format!("{low}{}{}", running(3, "low", "n[3-5]"), running(4, "normal", "n[6-7]"));
    let flat = "NodeName=n[1-8] CPUs=8\nNodeName=n[1,3] Features=a\nPartitionName=p Nodes=ALL\n";
    let tree =
        format!("{flat}SwitchName=a Nodes=n[1-4]\nSwitchName=b Nodes=n[5-8]\nSwitchName=c Switches=a,b\n");
    for (nodes, rule) in [
        (&*blocks(2, 4), ""),
        (flat, "Contiguous=1"),
        (flat, "Features=[a*1] ExcNodeList=n8"),
        (&tree, "Switches=1@00:05:00"),
    ] {
        let [before, after] =
            repaired(&format!("{nodes}{cluster}JobId=9000 NumNodes=2 TimeLimit=5 {rule}"), "n1");
        assert_eq!(before[1], "n[1-2]", "{rule}");
        assert_eq!(after, json!(["preempting", "n[2-3]", ["2", "3"]]), "{rule}");
    }
}

#[test]
fn a_repair_moves_a_segment_whose_block_has_no_spare_node() {
    let jobs = running(1, "low", "n1") + &running(2, "low", "n3") + &running(3, "low", "n[5-6]");
    let [before, after] =
        repaired(&(blocks(3, 2) + &jobs + "JobId=9000 NumNodes=4 SegmentSize=2 TimeLimit=5"), "n2");
    assert_eq!(before, json!(["preempting", "n[1-4]", ["1", "2"]]));
    assert_eq!(after, json!(["preempting", "n[3-6]", ["2", "3"]]));
}

/// Fills the blocks with jobs of up to `widest` nodes, none across two blocks. Returns their sizes by block.
fn fill(
    rng: &mut fastrand::Rng,
    text: &mut String,
    (count, size): (u32, u32),
    widest: u32,
) -> Vec<Vec<(u32, u32)>> {
    let mut id = 0;
    let mut block = |at: u32| {
        let (mut first, end, mut jobs) = (at * size + 1, (at + 1) * size + 1, Vec::new());
        while first < end {
            let nodes = rng.u32(1..=widest).min(end - first);
            id += 1;
            write!(text, "{}", running(id, "low", &format!("n[{first}-{}]", first + nodes - 1))).unwrap();
            jobs.push((id, nodes));
            first += nodes;
        }
        jobs
    };
    (0..count).map(&mut block).collect()
}

#[test]
fn the_victims_for_segments_on_a_thousand_nodes_are_the_least() {
    for seed in 0..4 {
        let mut text = blocks(60, 18);
        let jobs = fill(&mut fastrand::Rng::with_seed(seed), &mut text, (60, 18), 7);
        let entry = plan(&(text + "JobId=9000 NumNodes=64 SegmentSize=16 TimeLimit=5"));
        // Harm is the victims' CPUs, and then their number.
        let harm = |jobs: Vec<&(u32, u32)>| (jobs.iter().map(|job| job.1).sum::<u32>(), jobs.len());
        let least_in = |block: &Vec<(u32, u32)>| {
            let subset = |bits: u32| {
                (0..).zip(block).filter(|(at, _)| bits >> at & 1 == 1).map(|(_, job)| job).collect()
            };
            (0..1 << block.len()).map(subset).map(harm).filter(|harm| harm.0 >= 16).min().unwrap()
        };
        let mut least: Vec<_> = jobs.iter().map(least_in).collect();
        least.sort_unstable();
        let least = least[..4].iter().fold((0, 0), |sum, each| (sum.0 + each.0, sum.1 + each.1));
        let victims = outcome(&entry)[2].clone();
        let is_victim = |job: &&(u32, u32)| victims.as_array().unwrap().contains(&json!(job.0.to_string()));
        assert_eq!(harm(jobs.iter().flatten().filter(is_victim).collect()), least, "seed {seed}");
    }
}
