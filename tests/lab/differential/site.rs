//! A seeded random cluster. It is made of islands that share no node, limit or license, so that one
//! scheduling cycle can judge one job on each.

use std::collections::BTreeMap;
use std::fmt::Write;

use fastrand::Rng;

use super::{one_in, pick};
use crate::harness::{Lab, Setup};

/// Seeds take these in turn, so that a few clusters cover them all.
const SELECTORS: [&str; 10] = [
    "select/cons_tres CR_Core_Memory",
    "select/cons_tres CR_CPU_Memory",
    "select/linear CR_Memory",
    "select/cons_tres CR_Core",
    "select/cons_tres CR_Core_Memory,CR_LLN",
    "select/cons_tres CR_Socket_Memory",
    "select/cons_tres CR_CPU",
    "select/cons_tres CR_Core_Memory,CR_ONE_TASK_PER_CORE",
    "select/cons_tres CR_Core_Memory",
    "select/linear CR_ONE_TASK_PER_CORE",
];
const PREEMPTERS: [&str; 3] = ["preempt/qos", "preempt/partition_prio", "preempt/none"];
/// Without power saving the nodes stay powered down. One that is powering up would be lost when the conf
/// is read again.
const FOR_THE_TEST: &str = "DebugFlags=Backfill\nReconfigFlags=KeepPartInfo\nSuspendTime=-1";
pub const MAX_CPUS_PER_NODE: u32 = 4;
pub const FEATURES: [&str; 3] = ["red", "green", "blue"];

pub struct Site {
    pub selector: &'static str,
    pub preempter: &'static str,
    pub has_switches: bool,
    pub islands: Vec<Island>,
    conf: String,
}

/// Everything on the island `a` has a name that begins with `a`: the nodes `a1`..., the partitions
/// `amain` and `aspare`, the QOS `alow` and `ahigh`, the accounts `aone` and `atwo`, the license `alic`.
#[derive(Default)]
pub struct Island {
    pub name: char,
    pub nodes: u32,
    /// The most that any of its nodes has.
    pub cpus: u32,
    pub gpus: u32,
    /// Its reservation that `user1` may name.
    pub reservation: Option<String>,
    /// By the node's name.
    pub cpus_per_socket: BTreeMap<String, u32>,
    gres_conf: String,
    /// The RealMemory of each kind of node.
    memories: Vec<u32>,
    /// Its part of slurm.conf, and the commands that set up the rest.
    pub conf: String,
    pub commands: String,
}

impl Site {
    pub fn new(seed: u64, islands: usize, rng: &mut Rng) -> Self {
        let selector = SELECTORS[seed as usize % SELECTORS.len()];
        let preempter = PREEMPTERS[seed as usize % PREEMPTERS.len()];
        let (select_type, parameters) = selector.split_once(' ').unwrap();
        let mode = if preempter == "preempt/none" { "OFF" } else { "CANCEL" };
        let mut conf = format!(
            "SelectType={select_type}\nSelectTypeParameters={parameters}\nPreemptType={preempter}\nPreemptMode={mode}\n\
             DefMemPerCPU={}\n",
            pick(rng, &[250, 500, 1000]),
        );
        let has_switches = one_in(rng, 3);
        if has_switches {
            conf += "TopologyPlugin=topology/tree\n";
        }
        let islands: Vec<Island> =
            ('a'..='z').take(islands).map(|name| Island::new(name, selector, rng)).collect();
        let licenses: Vec<String> = islands.iter().map(|island| format!("{}lic:4", island.name)).collect();
        writeln!(conf, "Licenses={}", licenses.join(",")).unwrap();
        Self { selector, preempter, has_switches, islands, conf }
    }

    pub fn up(&self) -> Lab {
        let mut setup = Setup::default().with("SLURMD", 0).with("CPU_NODES", 0).with("GPU_NODES", 0);
        setup = setup.with(
            "SCHED",
            "bf_interval=1,bf_max_time=600,sched_interval=1,bf_window=10080,max_switch_wait=86400",
        );
        setup = setup.conf(FOR_THE_TEST).conf(&self.conf);
        let mut switches = String::new();
        for Island { name, nodes, conf, .. } in &self.islands {
            setup = setup.conf(conf);
            writeln!(switches, "SwitchName={name}left Nodes={name}[1-2]").unwrap();
            writeln!(switches, "SwitchName={name}right Nodes={name}[3-{nodes}]").unwrap();
            writeln!(switches, "SwitchName={name}top Switches={name}left,{name}right").unwrap();
        }
        // select/linear crashes on the devices of a node that has never registered.
        if self.selector.contains("cons_tres") {
            let gres: String = self.islands.iter().map(|island| island.gres_conf.as_str()).collect();
            setup = setup.file("gres.conf", &gres);
        }
        if self.has_switches {
            setup = setup.file("topology.conf", &switches);
        }
        let lab = setup.up();
        lab.shell(&self.islands.iter().map(|island| island.commands.as_str()).collect::<String>());
        lab
    }

    /// The settings that all islands share.
    pub fn summary(&self) -> String {
        let lines = self.conf.lines().filter(|line| !line.starts_with("Licenses"));
        lines.collect::<Vec<_>>().join(" ")
    }
}

impl Island {
    fn new(name: char, selector: &str, rng: &mut Rng) -> Self {
        let mut island = Self { name, ..Self::default() };
        for count in [2, rng.u32(1..=3)] {
            island.add_nodes(count, selector, rng);
        }
        island.add_partition("main", 1, 2, rng);
        island.add_partition("spare", rng.u32(1..=2), 1, rng);
        island.add_accounting(rng);
        island.add_reservations(selector, rng);
        if one_in(rng, 6) {
            let node = rng.u32(1..=island.nodes);
            writeln!(island.commands, "scontrol update NodeName={name}{node} State=DRAIN Reason=test")
                .unwrap();
        }
        island
    }

    /// Deletes its reservation `own` or `ahead`, if it has one that time would take out of the way.
    pub fn lift_reservation(&self, role: &str) -> String {
        let name = format!("ReservationName={}{role}", self.name);
        let passes = self.commands.lines().any(|line| line.contains(&name) && !line.contains("TIME_FLOAT"));
        if passes { format!("scontrol delete {name}\n") } else { String::new() }
    }

    /// The names of those that have one of these settings.
    pub fn partitions_with(&self, settings: &[&str]) -> impl Iterator<Item = &str> {
        let has_one = |line: &&str| settings.iter().any(|setting| line.contains(setting));
        self.conf.lines().filter(has_one).filter_map(|line| line.split(['=', ' ']).nth(1))
    }

    /// Whether the memory that jobs may use is not one and the same RealMemory on every node.
    pub fn has_unequal_memory(&self) -> bool {
        self.conf.contains("MemSpecLimit") || self.memories.iter().any(|&memory| memory != self.memories[0])
    }

    fn add_nodes(&mut self, count: u32, selector: &str, rng: &mut Rng) {
        let (sockets, cores, threads) = (rng.u32(1..=2), pick(rng, &[2, 4, 6]), pick(rng, &[1, 1, 2]));
        let memory = pick(rng, &[8000, 16000, 32000]);
        self.memories.push(memory);
        let mut keys = format!(
            "Sockets={sockets} CoresPerSocket={cores} ThreadsPerCore={threads} RealMemory={memory} Weight={}",
            rng.u32(1..=2),
        );
        let (gres, gpus) =
            pick(rng, &[("", 0), ("gpu:2", 2), ("gpu:big:4", 4), ("gpu:big:2,gpu:small:2", 4)]);
        if gpus > 0 {
            write!(keys, " Gres={gres}").unwrap();
        }
        match rng.u32(..10) {
            // Only a slurmd turns CoreSpecCount into such a list.
            0 if selector.contains("cons_tres") && !selector.contains("CR_Socket") => {
                keys += ["", " CpuSpecList=0", " CpuSpecList=0,1"][threads as usize]
            }
            1 => keys += " MemSpecLimit=2000",
            2 if threads == 2 => write!(keys, " CPUs={}", sockets * cores).unwrap(),
            _ => {}
        }
        for _ in 0..count {
            self.nodes += 1;
            let features: Vec<&str> = FEATURES.into_iter().filter(|_| rng.bool()).chain(["any"]).collect();
            let (name, number, features) = (self.name, self.nodes, features.join(","));
            self.cpus_per_socket.insert(format!("{name}{number}"), cores * threads);
            // A name that does not resolve stalls the controller for seconds.
            let node = format!("NodeName={name}{number} NodeAddr=127.0.0.1 State=CLOUD");
            writeln!(self.conf, "{node} {keys} Features={features}").unwrap();
            for (index, (kind, count)) in gres.split_terminator(',').map(gpus_of).enumerate() {
                let files = format!("/dev/gpu[{}-{}]", index * count, (index + 1) * count - 1);
                writeln!(self.gres_conf, "NodeName={name}{number} Name=gpu {kind} File={files}").unwrap();
            }
        }
        self.cpus = self.cpus.max(sockets * cores * threads);
        self.gpus = self.gpus.max(gpus);
    }

    fn add_partition(&mut self, role: &str, first_node: u32, tier: u32, rng: &mut Rng) {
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
            pick(rng, &["MaxMemPerCPU=2000", "MaxMemPerNode=12000"]),
            pick(rng, &["DefCpuPerGPU=2", "DefMemPerGPU=3000"]),
            &format!("AllowAccounts={name}one"),
            &format!("DenyQos={name}low"),
        ];
        let mut keys: Vec<&str> = choices.into_iter().filter(|_| one_in(rng, 14)).collect();
        keys.dedup_by_key(|key| key.split('=').next());
        // A reservation of licenses alone needs a default partition.
        keys.extend((name == 'a' && role == "main").then_some("Default=YES"));
        let keys = keys.join(" ");
        let line =
            format!("PartitionName={name}{role} Nodes={name}[{first_node}-{nodes}] PriorityTier={tier}");
        writeln!(self.conf, "{line} DefaultTime=60 {keys}").unwrap();
    }

    fn add_accounting(&mut self, rng: &mut Rng) {
        let name = self.name;
        let qos_limits = [
            "GrpTRES=cpu=12",
            "GrpTRES=gres/gpu=3",
            "GrpTRES=node=2",
            "GrpTRES=mem=20000",
            "GrpJobs=2",
            "MaxJobsPerUser=1",
            "MaxJobsPerAccount=2",
            "MaxTRESPerUser=cpu=8",
            "MaxTRESPerUser=gres/gpu=2",
            "MaxTRESPerAccount=cpu=10",
            "MaxTRESPerJob=cpu=6",
            "MaxTRESPerJob=node=1",
            "MaxTRESPerNode=cpu=4",
            "MinTRESPerJob=cpu=2",
            "MaxWall=180",
            "Flags=PartitionTimeLimit,PartitionMaxNodes,PartitionMinNodes",
        ];
        let account_limits = [
            "GrpTRES=cpu=16",
            "GrpTRES=gres/gpu=4",
            "GrpJobs=3",
            "MaxJobs=2",
            "MaxTRESPerJob=cpu=8",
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
        lines.iter().for_each(|line| writeln!(self.commands, "sacctmgr -i {line}").unwrap());
        if one_in(rng, 5) {
            writeln!(self.commands, "sacctmgr -i add qos {name}part {}", pick(rng, &qos_limits)).unwrap();
            // The controller hears of a new QOS a little later.
            let update = format!("scontrol update PartitionName={name}main QOS={name}part");
            writeln!(self.commands, "for _ in $(seq 300); do {update} && break; sleep 0.2; done").unwrap();
        }
    }

    /// Every edge lies far from where a time limit of 30, 60, 120 or 240 minutes could end.
    fn add_reservations(&mut self, selector: &str, rng: &mut Rng) {
        let Self { name, nodes, .. } = *self;
        let mut create = |role: &str, keys: &str| {
            writeln!(self.commands, "scontrol create ReservationName={name}{role} {keys}").unwrap();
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

/// `gpu:big:2` as gres.conf's `Type=big`, and its count.
fn gpus_of(gres: &str) -> (String, usize) {
    let (kind, count) = gres.rsplit_once(':').unwrap();
    (kind.strip_prefix("gpu:").map(|kind| format!("Type={kind}")).unwrap_or_default(), count.parse().unwrap())
}
