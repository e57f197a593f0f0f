//! Tests nodes, partitions and topology.conf.

use super::*;
use crate::model::{
    Access, CpuUnit, Memory, NodeSet, Outage, OverSubscribe, Partition, PreemptAction, Topology,
};

fn ids(nodes: &NodeSet) -> Vec<u32> {
    nodes.iter().collect()
}

#[test]
fn cpus_follow_from_the_hardware_as_in_slurm() {
    for (keys, cpus_threads_sockets, warnings) in [
        ("", (1, 1, 1), 0),
        ("CPUs=64", (64, 1, 64), 0),
        ("Procs=32 CoresPerSocket=8 ThreadsPerCore=2", (32, 2, 2), 0),
        ("Boards=2 SocketsPerBoard=2 Sockets=9 CoresPerSocket=4", (16, 1, 4), 0),
        ("CPUs=16 Sockets=2 CoresPerSocket=8 ThreadsPerCore=2", (16, 1, 2), 0),
        ("CPUs=30 Sockets=2 CoresPerSocket=8 ThreadsPerCore=2", (32, 2, 2), 1),
        ("Sockets=0", (1, 1, 1), 1),
        ("CoresPerSocket=8 ThreadsPerCore=2 CoreSpecCount=2", (12, 2, 1), 0),
        ("CoresPerSocket=8 CoreSpecCount=8", (7, 1, 1), 1),
        ("CoresPerSocket=8 ThreadsPerCore=2 CoreSpecCount=5 CpuSpecList=0-2,1,15", (10, 2, 1), 0),
        ("CoresPerSocket=8 CpuSpecList=8", (8, 1, 1), 1),
    ] {
        let conf = inspect(&[("slurm.conf", &format!("NodeName=a {keys}"))]);
        let node = &conf.cluster().nodes[0];
        assert_eq!((node.capacity.cpus, node.cpus_per_core, node.sockets), cpus_threads_sockets, "{keys}");
        assert_eq!(conf.diagnostics().len(), warnings, "{keys}");
    }
}

#[test]
fn billing_weights_are_pairs_within_one_value() {
    let conf = clean("NodeName=a\nPartitionName=p Nodes=a TRESBillingWeights=\"CPU=1.0,GRES/gpu=2.0\"");
    assert_eq!(conf.cluster().partition("p").unwrap().billing_weights.len(), 2);
}

#[test]
fn node_defaults_accumulate_and_touch_only_later_lines() {
    let text = "DownNodes=c State=DRAIN Reason=\"a fan\"\nNodeName=a\nNodeName=DEFAULT CPUs=4 Features=x\n\
                NodeName=default RealMemory=2k MemSpecLimit=48\nNodeName=b Feature=y,z State=CLOUD\n\
                NodeName=c CPUs=8 Gres=gpu:a100:2,net:no_consume:1 Weight=5";
    let [a, b, c] = &clean(text).cluster().nodes[..] else { panic!() };
    assert_eq!(
        [a, b, c].map(|node| (node.capacity.cpus, node.capacity.memory_mb)),
        [(1, 1), (4, 2000), (8, 2000)]
    );
    assert_eq!([b.features.join("+"), c.features.join("+")], ["y+z", "x"]);
    assert_eq!((c.capacity.gpus(), c.unconsumed_gres.len(), c.weight), (2, 1, 5));
    assert!(b.state.powered_down && c.state.outage == Some(Outage::Drained));
}

#[test]
fn partitions_mix_hosts_and_sets_in_any_order_of_lines() {
    let text = "PartitionName=mixed Nodes=fast,n1\nPartitionName=all Nodes=ALL\nPartitionName=none Nodes=\"\"\n\
                NodeSet=fast Feature=ib Nodes=n3\nNodeName=n[1-3]\nNodeName=m[1-2] Feature=ib";
    let nodes: Vec<_> = clean(text).cluster().partitions.iter().map(|one| ids(&one.nodes)).collect();
    assert_eq!(nodes, [vec![0, 2, 3, 4], vec![0, 1, 2, 3, 4], vec![]]);
}

#[test]
fn partition_defaults_are_inherited_as_in_slurm() {
    let text = "PartitionName=DEFAULT MaxTime=10:30 DefMemPerNode=9 ExclusiveUser=YES Shared=FORCE\n\
                PartitionName=a Default=YES DefMemPerCPU=5 DefaultTime=60 AllowQos=Low DenyQos=x DenyAccounts=b\n\
                PartitionName=b Default=YES OverSubscribe=YES:2 PriorityTier=3 Priority=7 State=down \
                SelectTypeParameters=CR_Socket MaxCPUsPerSocket=4";
    let [a, b] = &clean(text).cluster().partitions.raw[..] else { panic!() };
    assert_eq!((a.max_time, a.default_time, a.defaults.memory), (Some(660), None, Some(Memory::PerNode(9))));
    assert_eq!([a.oversubscribe, b.oversubscribe], [OverSubscribe::Force(4), OverSubscribe::Yes(2)]);
    assert_eq!(a.allowed_qos, Access::Only(vec!["low".into()]));
    assert_eq!(a.accounts, Access::AllBut(vec!["b".into()]));
    assert!(!a.exclusive_user && !a.is_default && b.is_default && !b.starts_jobs);
    assert_eq!((b.priority_tier, b.consumable.unwrap().unit), (7, CpuUnit::Socket));
    assert_eq!(b.unmodelled, ["MaxCPUsPerSocket"]);
}

#[test]
fn scontrols_words_for_nothing_leave_a_partition_plain() {
    let from_scontrol = "AllowAccounts=ALL QoS=N/A DefaultTime=NONE MaxNodes=UNLIMITED MaxTime=UNLIMITED TotalCPUs=4 \
                 MaxCPUsPerSocket=UNLIMITED OverTimeLimit=NONE SelectTypeParameters=NONE JobDefaults=(null) \
                 DefMemPerNode=UNLIMITED ExclusiveTopo=NO Exclusive=NO Topology=(null)";
    let build = |text| partition("", NodeSet::new(), crate::slurm::key_value::PrintedPairs(text));
    assert_eq!(build(from_scontrol).unwrap(), Partition::default());
    let set = build("JobDefaults=DefCpuPerGPU=2,DefMemPerGPU=9 PreemptMode=CANCEL Exclusive=NODE").unwrap();
    assert_eq!((set.defaults.cpus_per_gpu, set.defaults.memory_per_gpu), (Some(2), Some(9)));
    assert_eq!(set.preempt_mode.unwrap().action, PreemptAction::Cancel);
    assert_eq!(set.oversubscribe, OverSubscribe::Exclusive);
    assert!(build("MaxTime=soon").unwrap_err().to_string().starts_with("MaxTime: \"soon\""));
}

#[test]
fn names_must_be_defined_and_only_once() {
    assert_refused("NodeName=n[1-2]\nNodeName=n[2-3]", "2: [n[2-3]]", "\"n2\" is defined twice");
    assert_refused("PartitionName=p\nPartitionName=p", "2: [p]", "defined twice");
    assert_refused("NodeName=n1\nPartitionName=p Nodes=n[1-3]", "2: [n[1-3]]", "defines \"n[2-3]\"");
    assert_refused("NodeSet=fast Feature=x\nPartitionName=p Nodes=fats", "2", "did you mean fast?");
    assert_refused("NodeName=ALL", "1", "every node");
    assert_refused("NodeName=a Sockets=999 CoresPerSocket=999", "1", "65535 CPUs");
}

fn with_topology(plugin: &str, topology: &str) -> Conf {
    let conf = format!("TopologyPlugin=topology/{plugin}\nNodeName=n[0-4]");
    inspect(&[("slurm.conf", &conf), ("topology.conf", topology)])
}

#[test]
fn a_tree_gathers_the_nodes_below_each_switch() {
    let text = "SwitchName=top Switches=s[0-1]\nSwitchName=s0 Nodes=n[0-1],gone\nSwitchName=s1 Nodes=n[2-3]";
    let conf = with_topology("tree", text);
    let Topology::Tree(switches) = conf.cluster().topology else { panic!() };
    let switches: Vec<_> = switches.iter().map(|switch| (switch.level, ids(&switch.nodes))).collect();
    assert_eq!(switches, [(0, vec![0, 1]), (0, vec![2, 3]), (1, vec![0, 1, 2, 3])]);
    assert_one(&conf.advice(&[]), Level::Note, "slurm.conf:1", "does not list \"n4\"");
    let looped = with_topology("tree", "SwitchName=a Switches=b\nSwitchName=b Switches=a");
    assert_one(looped.diagnostics(), Level::Error, "topology.conf:1: [a]", "loop");
    let undefined = with_topology("tree", "SwitchName=a Switches=b");
    assert_one(undefined.diagnostics(), Level::Error, "topology.conf:1", "\"b\"");
}

#[test]
fn blocks_keep_their_order() {
    let conf = with_topology("block", "BlockName=b Nodes=n[2-3]\nBlockName=a Nodes=n[0-1]\nBlockSizes=4,2");
    let Topology::Blocks { blocks, sizes } = conf.cluster().topology else { panic!() };
    assert_eq!(blocks.iter().map(ids).collect::<Vec<_>>(), vec![vec![2, 3], vec![0, 1]]);
    assert_eq!(sizes, vec![2, 4]);
    assert_eq!(with_topology("flat", "not read").diagnostics(), []);
}
