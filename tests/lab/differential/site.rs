//! A seeded random cluster. It is made of islands that share no node, limit or license, so that one
//! scheduling cycle can judge one job on each.

use std::fmt::Write;

use fastrand::Rng;

use super::hardware::Hardware;
use super::{one_in, pick};
use crate::harness::{Lab, Release, Setup, await_true};

/// Each with its weight. GPU clusters mostly allocate cores and memory.
const SELECTORS: [(&str, usize); 9] = [
    ("select/cons_tres CR_Core_Memory", 9),
    ("select/cons_tres CR_CPU_Memory", 3),
    ("select/cons_tres CR_Core", 2),
    ("select/cons_tres CR_Core_Memory,CR_LLN", 1),
    ("select/cons_tres CR_Core_Memory,CR_ONE_TASK_PER_CORE", 1),
    ("select/cons_tres CR_Socket_Memory", 1),
    ("select/cons_tres CR_CPU", 1),
    ("select/linear CR_Memory", 1),
    ("select/linear CR_ONE_TASK_PER_CORE", 1),
];
const PREEMPTERS: [&str; 3] = ["preempt/qos", "preempt/partition_prio", "preempt/none"];
/// Without power saving the nodes stay powered down. One that is powering up would be lost when the conf
/// is read again.
const FOR_THE_TEST: &str =
    "DebugFlags=Backfill\nReconfigFlags=KeepPartInfo\nSuspendTime=-1\nMessageTimeout=60";
/// Long, so that a busy machine cuts no cycle short.
pub const YIELD_MICROSECONDS: u64 = 4_000_000;
const SCHEDULER_PARAMETERS: &str = "bf_interval=1,bf_max_time=600,sched_interval=1,\
    max_sched_time=30,bf_window=10080,max_switch_wait=86400";
pub const MAX_CPUS_PER_NODE: u32 = 24;
const FEATURES: [&str; 3] = ["red", "green", "blue"];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Network {
    #[default]
    Flat,
    /// Two leaf switches under one.
    Tree,
    /// Two blocks of four nodes.
    Blocks,
}

pub struct Site {
    pub release: Release,
    pub selector: &'static str,
    pub preempter: &'static str,
    pub islands: Vec<Island>,
    /// Each island has a topology of its own, in topology.yaml.
    has_yaml: bool,
    conf: String,
}

/// Everything on the island `a` has a name that begins with `a`: the nodes `a1`..., the partitions
/// `amain` and `aspare`, the QOS `alow` and `ahigh`, the accounts `aone` and `atwo`, the license `alic`.
#[derive(Default)]
pub struct Island {
    pub name: char,
    pub nodes: u32,
    /// Its nodes in their order, each kind with its count.
    pub kinds: Vec<(Hardware, u32)>,
    pub network: Network,
    /// Its reservation that `user1` may name.
    pub reservation: Option<String>,
    gres_conf: String,
    /// Its part of slurm.conf, and the input of sacctmgr and of scontrol that sets up the rest.
    pub conf: String,
    pub accounting: String,
    pub commands: String,
}

impl Site {
    pub fn new(release: Release, seed: u64, islands: usize, rng: &mut Rng) -> Self {
        let selectors: Vec<&str> = SELECTORS.iter().flat_map(|&(name, weight)| vec![name; weight]).collect();
        let selector = pick(rng, &selectors);
        let preempter = PREEMPTERS[seed as usize % PREEMPTERS.len()];
        let (select_type, parameters) = selector.split_once(' ').unwrap();
        let mode = if preempter == "preempt/none" { "OFF" } else { "CANCEL" };
        let mut conf = format!(
            "SelectType={select_type}\nSelectTypeParameters={parameters}\nPreemptType={preempter}\nPreemptMode={mode}\n\
             DefMemPerCPU={}\n",
            pick(rng, &[500, 1000, 1500]),
        );
        let has_blocks = release >= Release::V24_11 && selector.contains("cons_tres");
        let networks = [Network::Flat, Network::Flat, Network::Tree, Network::Blocks];
        // Newer releases do not start with a tree under select/linear.
        let has_trees = release < Release::V24_11 || selector.contains("cons_tres");
        let networks = &networks[..2 + usize::from(has_trees) + usize::from(has_blocks)];
        let (shared, has_yaml) = (pick(rng, networks), !one_in(rng, 3) && release >= Release::V26_05);
        conf += match shared {
            Network::Tree if !has_yaml => "TopologyPlugin=topology/tree\n",
            Network::Blocks if !has_yaml => "TopologyPlugin=topology/block\n",
            _ => "",
        };
        let island = |name| {
            let network = if has_yaml { pick(rng, networks) } else { shared };
            Island::new(name, selector, network, has_yaml, rng)
        };
        let islands: Vec<Island> = ('a'..='z').take(islands).map(island).collect();
        let licenses: Vec<String> = islands.iter().map(|island| format!("{}lic:4", island.name)).collect();
        writeln!(conf, "Licenses={}", licenses.join(",")).unwrap();
        Self { release, selector, preempter, islands, has_yaml, conf }
    }

    pub fn up(&self) -> Lab {
        let mut setup = Setup::default().release(self.release).with("SLURMD", 0);
        setup = setup
            .with("CPU_NODES", 0)
            .with("GPU_NODES", 0)
            .with("SCHED", format!("{SCHEDULER_PARAMETERS},bf_yield_interval={YIELD_MICROSECONDS}"));
        setup = setup.conf(FOR_THE_TEST).conf(&self.conf).conf(&self.joined(|island| island.conf.clone()));
        // select/linear crashes on the devices of a node that has never registered.
        if self.selector.contains("cons_tres") {
            setup = setup.file("gres.conf", &self.joined(|island| island.gres_conf.clone()));
        }
        let topology = self.joined(Island::topology_conf);
        setup = match self.islands[0].network {
            _ if self.has_yaml => {
                let default = "- topology: plain\n  cluster_default: true\n  flat: true\n";
                setup.file("topology.yaml", &format!("---\n{default}{}", self.joined(Island::topology_yaml)))
            }
            Network::Flat => setup,
            Network::Tree => setup.file("topology.conf", &topology),
            Network::Blocks => setup.file("topology.conf", &format!("{topology}BlockSizes=4,8\n")),
        };
        let lab = setup.up();
        feed(&lab, "sacctmgr -i", &self.joined(|island| island.accounting.clone()));
        // The controller hears of the accounting a little later, and in order.
        let last = self.islands.last().unwrap().name;
        let known = format!("scontrol show assoc_mgr flags=assoc accounts={last}two");
        await_true("the controller knows the accounts", || lab.slurm(&known).contains("UserName=user2"));
        feed(&lab, "scontrol", &self.joined(|island| island.commands.clone()));
        lab
    }

    pub fn joined(&self, part: impl Fn(&Island) -> String) -> String {
        self.islands.iter().map(part).collect()
    }

    /// The settings that all islands share.
    pub fn summary(&self) -> String {
        let lines = self.conf.lines().filter(|line| !line.starts_with("Licenses"));
        lines.collect::<Vec<_>>().join(" ")
    }
}

/// Gives many commands to one sacctmgr or scontrol, which is much cheaper than one for each.
pub fn feed(lab: &Lab, program: &str, commands: &str) {
    let said = lab.shell(&format!("{program} 2>&1 <<'END' || :\n{commands}exit\nEND\n"));
    let is_refusal =
        |line: &&str| ["error", "invalid", "unknown"].iter().any(|word| line.to_lowercase().contains(word));
    assert_eq!(said.lines().find(is_refusal), None, "{program} said: {said}");
}

impl Island {
    fn new(name: char, selector: &str, network: Network, has_yaml: bool, rng: &mut Rng) -> Self {
        let mut island = Self { name, network, ..Self::default() };
        let first = Hardware::new(true, selector, rng);
        let second = if rng.bool() { first.clone() } else { Hardware::new(rng.bool(), selector, rng) };
        let counts = if network == Network::Blocks { [4, 4] } else { [rng.u32(3..=4), rng.u32(2..=3)] };
        for (hardware, count) in [first, second].into_iter().zip(counts) {
            island.add_nodes(hardware, count, rng);
        }
        let topology = if has_yaml { format!("Topology={name}net") } else { String::new() };
        island.add_partition("main", 1, 2, &topology, rng);
        island.add_partition("spare", pick(rng, &[1, 1, 2]), 1, &topology, rng);
        island.add_accounting(rng);
        island.add_reservations(selector, rng);
        if one_in(rng, 6) {
            let node = rng.u32(1..=island.nodes);
            writeln!(island.commands, "update NodeName={name}{node} State=DRAIN Reason=test").unwrap();
        }
        island
    }

    /// Deletes its reservation `own` or `ahead`, if it has one that time would take out of the way.
    pub fn lift_reservation(&self, role: &str) -> String {
        let name = format!("ReservationName={}{role}", self.name);
        let passes = self.commands.lines().any(|line| line.contains(&name) && !line.contains("TIME_FLOAT"));
        if passes { format!("delete {name}\n") } else { String::new() }
    }

    /// The names of those that have one of these settings.
    pub fn partitions_with(&self, settings: &[&str]) -> impl Iterator<Item = &str> {
        let has_one = |line: &&str| settings.iter().any(|setting| line.contains(setting));
        self.conf.lines().filter(has_one).filter_map(|line| line.split(['=', ' ']).nth(1))
    }

    /// Whether the memory that jobs may use is not one and the same RealMemory on every node.
    pub fn has_unequal_memory(&self) -> bool {
        self.conf.contains("MemSpecLimit") || self.kinds[0].0.memory_mb != self.kinds[1].0.memory_mb
    }

    pub fn cpus_per_socket(&self, node: &str) -> u32 {
        let is_second = node[1..].parse::<u32>().unwrap() > self.kinds[0].1;
        let (hardware, _) = &self.kinds[usize::from(is_second)];
        hardware.cores * hardware.threads
    }

    /// The host lists of its two leaf switches or blocks.
    fn halves(&self) -> [String; 2] {
        let Self { name, nodes, .. } = self;
        [format!("{name}[1-{}]", nodes.div_ceil(2)), format!("{name}[{}-{nodes}]", nodes.div_ceil(2) + 1)]
    }

    fn topology_conf(&self) -> String {
        let (name, [left, right]) = (self.name, self.halves());
        match self.network {
            Network::Flat => String::new(),
            Network::Tree => format!(
                "SwitchName={name}left Nodes={left}\nSwitchName={name}right Nodes={right}\n\
                 SwitchName={name}top Switches={name}left,{name}right\n"
            ),
            Network::Blocks => {
                format!("BlockName={name}left Nodes={left}\nBlockName={name}right Nodes={right}\n")
            }
        }
    }

    fn topology_yaml(&self) -> String {
        let (name, [left, right]) = (self.name, self.halves());
        let leaves = |key| {
            format!(
                "      - {key}: {name}left\n        nodes: {left}\n      - {key}: {name}right\n        nodes: {right}\n"
            )
        };
        let body = match self.network {
            Network::Flat => "flat: true\n".to_owned(),
            Network::Tree => format!(
                "tree:\n    switches:\n      - switch: {name}top\n        children: {name}left,{name}right\n{}",
                leaves("switch")
            ),
            Network::Blocks => {
                format!("block:\n    block_sizes:\n      - 4\n      - 8\n    blocks:\n{}", leaves("block"))
            }
        };
        format!("- topology: {name}net\n  cluster_default: false\n  {body}")
    }

    fn add_nodes(&mut self, hardware: Hardware, count: u32, rng: &mut Rng) {
        let (name, keys, weight) = (self.name, hardware.keys(), rng.u32(1..=2));
        self.gres_conf += &hardware.gres_conf(&format!("{name}[{}-{}]", self.nodes + 1, self.nodes + count));
        for _ in 0..count {
            self.nodes += 1;
            let features: Vec<&str> =
                FEATURES.into_iter().filter(|_| !one_in(rng, 3)).chain(["any"]).collect();
            // A name that does not resolve stalls the controller for seconds.
            let node = format!("NodeName={name}{} NodeAddr=127.0.0.1 State=CLOUD", self.nodes);
            writeln!(self.conf, "{node} {keys} Weight={weight} Features={}", features.join(",")).unwrap();
        }
        self.kinds.push((hardware, count));
    }

    fn add_partition(&mut self, role: &str, first_node: u32, tier: u32, topology: &str, rng: &mut Rng) {
        let Self { name, nodes, .. } = *self;
        let choices = [
            "MaxTime=180",
            "MaxNodes=2",
            "MinNodes=2",
            &format!("MaxCPUsPerNode={MAX_CPUS_PER_NODE}"),
            "OverSubscribe=EXCLUSIVE",
            pick(rng, &["OverSubscribe=FORCE:2", "OverSubscribe=YES:2"]),
            "ExclusiveUser=YES",
            "LLN=YES",
            pick(rng, &["DefMemPerNode=4000", "DefMemPerCPU=2000"]),
            pick(rng, &["MaxMemPerCPU=4000", "MaxMemPerNode=120000"]),
            pick(rng, &["DefCpuPerGPU=2", "DefMemPerGPU=3000"]),
            &format!("AllowAccounts={name}one"),
        ];
        let mut keys: Vec<&str> = choices.into_iter().filter(|_| one_in(rng, 32)).collect();
        keys.dedup_by_key(|key| key.split('=').next());
        if one_in(rng, 32) {
            // The controller would not start with a QOS that does not exist yet.
            writeln!(self.commands, "update PartitionName={name}{role} DenyQos={name}low").unwrap();
        }
        // Several products write it on every partition.
        if one_in(rng, 6) && !keys.iter().any(|key| key.starts_with("OverSubscribe")) {
            keys.push("OverSubscribe=YES");
        }
        // A reservation of licenses alone needs a default partition.
        keys.extend((name == 'a' && role == "main").then_some("Default=YES"));
        let keys = keys.join(" ");
        let line =
            format!("PartitionName={name}{role} Nodes={name}[{first_node}-{nodes}] PriorityTier={tier}");
        writeln!(self.conf, "{line} DefaultTime=60 {keys} {topology}").unwrap();
    }

    fn add_accounting(&mut self, rng: &mut Rng) {
        let name = self.name;
        let qos_limits = [
            "GrpTRES=cpu=96",
            "GrpTRES=gres/gpu=12",
            "GrpTRES=node=3",
            "GrpTRES=mem=400000",
            "GrpJobs=2",
            "MaxJobsPerUser=1",
            "MaxJobsPerAccount=2",
            "MaxTRESPerUser=cpu=64",
            "MaxTRESPerUser=gres/gpu=8",
            "MaxTRESPerAccount=cpu=80",
            "MaxTRESPerJob=cpu=48",
            "MaxTRESPerJob=node=2",
            "MaxTRESPerNode=cpu=32",
            "MinTRESPerJob=cpu=2",
            "MaxWall=180",
            "Flags=PartitionTimeLimit,PartitionMaxNodes,PartitionMinNodes",
        ];
        let account_limits = [
            "GrpTRES=cpu=128",
            "GrpTRES=gres/gpu=16",
            "GrpJobs=3",
            "MaxJobs=2",
            "MaxTRESPerJob=cpu=64",
            "MaxWall=180",
        ];
        let mut some = |limits: &[&'static str], odds| if one_in(rng, odds) { pick(rng, limits) } else { "" };
        let lines = [
            format!("add qos {name}low Priority=1 {}", some(&qos_limits, 3)),
            format!("add qos {name}high Priority=9 {}", some(&qos_limits, 3)),
            format!("modify qos {name}high set Preempt={name}low"),
            format!("add account {name}top {}", some(&account_limits, 6)),
            format!("add account {name}one,{name}two Parent={name}top {}", some(&account_limits, 6)),
            format!(
                "add user user1,user2 Account={name}one,{name}two QOS={name}low,{name}high DefaultQOS={name}low"
            ),
        ];
        if one_in(rng, 5) {
            writeln!(self.accounting, "add qos {name}part {}", pick(rng, &qos_limits)).unwrap();
            writeln!(self.commands, "update PartitionName={name}main QOS={name}part").unwrap();
        }
        lines.iter().for_each(|line| writeln!(self.accounting, "{line}").unwrap());
    }

    /// Every edge lies far from where a time limit of 30, 60, 120 or 240 minutes could end.
    fn add_reservations(&mut self, selector: &str, rng: &mut Rng) {
        let Self { name, nodes, .. } = *self;
        let mut create = |role: &str, keys: &str| {
            writeln!(self.commands, "create ReservationName={name}{role} {keys}").unwrap();
        };
        if one_in(rng, 4) {
            let start = pick(rng, &["now", "now", "now", "now+105minutes"]);
            let flags = pick(rng, &["", "", "Flags=FLEX", "Flags=MAGNETIC", "Flags=DAILY"]);
            let cores = if selector.contains("cons_tres") && one_in(rng, 4) { "CoreCnt=1" } else { "" };
            create(
                "own",
                &format!("StartTime={start} Duration=200 Users=user1 Nodes={name}1 {cores} {flags}"),
            );
            self.reservation = Some(format!("{name}own"));
        }
        if one_in(rng, 4) {
            let what = [
                format!("Nodes={name}[2-{nodes}] Flags=MAINT"),
                format!("Nodes={name}{nodes} Flags=WEEKLY"),
                format!("Nodes={name}2 Flags=TIME_FLOAT"),
                format!("Licenses={name}lic:3 Flags=ANY_NODES"),
            ];
            create(
                "ahead",
                &format!("StartTime=now+105minutes Duration=60 Users=root {}", rng.choice(what).unwrap()),
            );
        }
    }
}
