//! Reads node records into a table that finds nodes by name.

use rustc_hash::FxHashMap;

use super::notes::SnapshotNotes;
use super::record::Record;
use crate::hostlist;
use crate::model::{Gres, Node, NodeId, NodeSet, NodeState, Outage, Resources};
use crate::problem::Result;
use crate::slurm::units::{self, Parsed, is_among, is_listed, quoted};

/// The nodes of the conf and the snapshot, by id and by name.
#[derive(Default)]
pub struct NodeTable {
    pub nodes: Vec<Node>,
    /// One entry for each of `nodes`.
    pub reports: Vec<NodeReport>,
    /// How many of `nodes`, from the first, the conf defines.
    pub defined: usize,
    /// Some node has `RestrictedCoresPerGPU`.
    pub restricts_cores: bool,
    ids: FxHashMap<String, NodeId>,
    /// The values set by `NodeName=DEFAULT`.
    template: Node,
    /// The nodes of each partition, from the `Partitions` field of the nodes.
    pub members: Vec<(String, NodeSet)>,
}

/// What a snapshot says of a node, beyond what the model keeps.
#[derive(Clone, Default)]
pub struct NodeReport {
    pub listed: bool,
    /// What the controller counts as allocated.
    pub allocated: Option<Resources>,
    /// Hardware threads, which `CPU_IDs` lists even where Slurm counts cores as CPUs.
    pub threads_per_core: Option<u32>,
    pub cores_per_socket: Option<u32>,
    /// The node's state says that it is in an active reservation.
    pub reserved: bool,
    /// It says that a job with `--exclusive=topo` keeps others off it.
    pub blocked: bool,
    /// A job with `--exclusive=user` keeps other users off it.
    pub has_owner: bool,
}

impl NodeTable {
    pub fn new(nodes: Vec<Node>) -> Self {
        let ids = nodes.iter().map(|node| node.name.clone()).zip(0..).collect();
        Self {
            reports: vec![NodeReport::default(); nodes.len()],
            defined: nodes.len(),
            nodes,
            ids,
            ..Self::default()
        }
    }

    pub fn id(&self, name: &str) -> Option<NodeId> {
        self.ids.get(name).copied()
    }

    /// Returns the nodes of a host list, and calls `unknown` with each name that is not in the table.
    pub fn resolve(&self, list: &str, mut unknown: impl FnMut(&str)) -> Parsed<NodeSet> {
        let mut nodes = NodeSet::new();
        if let Some(id) = self.id(list) {
            nodes.insert(id);
        } else if list.eq_ignore_ascii_case("ALL") {
            nodes.insert_range(0..self.nodes.len() as NodeId);
        } else {
            let visit = |name: &str| match self.id(name) {
                Some(id) => _ = nodes.try_push(id).is_ok() || nodes.insert(id),
                None => unknown(name),
            };
            hostlist::for_each(list, visit).map_err(|error| error.to_string())?;
        }
        Ok(nodes)
    }

    /// Returns the nodes of the host list in a field, and notes the unknown ones.
    pub fn resolve_field(&self, record: &Record, key: &str, notes: &mut SnapshotNotes) -> Result<NodeSet> {
        let unknown = |name: &str| notes.note_for(UNKNOWN_NODES, name);
        Ok(record.parse(key, |list| self.resolve(list, unknown))?.unwrap_or_default())
    }

    /// Returns the nodes of the host list in a field, and skips the unknown ones.
    pub fn known_in(&self, record: &Record, key: &str) -> Result<NodeSet> {
        Ok(record.parse(key, |list| self.resolve(list, |_| ()))?.unwrap_or_default())
    }

    pub fn read(&mut self, record: &Record, notes: &mut SnapshotNotes) -> Result<()> {
        let list = record.text("NodeName").ok_or_else(|| record.error("NodeName", "the node has no name"))?;
        // scontrol adds the cores in brackets.
        self.restricts_cores |=
            record.text("RestrictedCoresPerGPU").is_some_and(|cores| !cores.starts_with('0'));
        if !record.is_scenario() {
            return self.read_one(list, record, notes);
        }
        if list.eq_ignore_ascii_case("DEFAULT") {
            return describe(&mut self.template, &mut NodeReport::default(), record);
        }
        let names = hostlist::expand(list).map_err(|error| record.error("NodeName", &error.to_string()))?;
        if (self.nodes.len() + names.len()) as u64 > hostlist::MAX_HOSTS {
            let cause = format!("this makes more than {} nodes", hostlist::MAX_HOSTS);
            return Err(record.error("NodeName", &cause));
        }
        names.iter().try_for_each(|name| self.read_one(name, record, notes))
    }

    /// A record from Slurm replaces the node. One from a scenario changes only the fields that it has.
    fn read_one(&mut self, name: &str, record: &Record, notes: &mut SnapshotNotes) -> Result<()> {
        let id = self.id(name).unwrap_or_else(|| {
            self.ids.insert(name.to_owned(), self.nodes.len() as NodeId);
            self.nodes.push(Node { name: name.to_owned(), ..self.template.clone() });
            self.reports.push(NodeReport::default());
            self.nodes.len() as NodeId - 1
        });
        let (node, report) = (&mut self.nodes[id as usize], &mut self.reports[id as usize]);
        if !record.is_scenario() {
            if report.listed {
                notes.note_for("Some nodes are listed twice, and the last record counts", name);
            }
            if let Some(key) = ["CPUTot", "RealMemory", "State"].into_iter().find(|key| !record.has(key)) {
                return Err(record.error(key, "it is missing, so the record is cut off"));
            }
            *node = Node { name: std::mem::take(&mut node.name), ..Node::default() };
        }
        report.listed = true;
        describe(node, report, record)?;
        for partition in record.list("Partitions") {
            match self.members.iter_mut().find(|(name, _)| name == partition) {
                Some((_, members)) => _ = members.insert(id),
                None => self.members.push((partition.to_owned(), NodeSet::from([id]))),
            }
        }
        Ok(())
    }
}

const UNKNOWN_NODES: &str = "Some nodes are named but not described, so they are left out";

fn describe(node: &mut Node, report: &mut NodeReport, record: &Record) -> Result<()> {
    describe_cpus(node, report, record)?;
    if let Some(memory) = record.parse("RealMemory", units::megabytes)? {
        let kept_back = record.parse("MemSpecLimit", units::megabytes)?.unwrap_or(0);
        node.capacity.memory_mb = memory.saturating_sub(kept_back);
        node.specialised_memory_mb = memory.min(kept_back);
    }
    if let Some(gres) = record.parse("Gres", units::node_gres)? {
        (node.capacity.gres, node.unconsumed_gres) = gres;
        node.gpu_sockets = record.text("Gres").and_then(units::gpu_sockets).unwrap_or_default();
    }
    node.tmp_disk_mb = record.parse("TmpDisk", units::megabytes)?.unwrap_or(node.tmp_disk_mb);
    node.weight = record.number("Weight")?.unwrap_or(node.weight);
    let spellings = ["ActiveFeatures", "AvailableFeatures", "Features", "Feature"];
    if let Some(key) = spellings.into_iter().find(|key| record.has(key)) {
        node.features = record.list(key).map(str::to_owned).collect();
    }
    report.has_owner = record.text("Owner").is_some_and(|owner| !units::is_absent(owner));
    if record.has("State") {
        node.state = read_state(record, report)?;
    }
    if let Some(places) = record.text("Topology").filter(|places| !places.is_empty()) {
        node.topology = Some(places.into());
    }
    if let Some(cpus) = record.number("CPUAlloc")? {
        let memory_mb = record.parse("AllocMem", units::megabytes)?.unwrap_or(0);
        report.allocated = Some(Resources { cpus, memory_mb, gres: allocated_gres(node, record)? });
    }
    Ok(())
}

fn describe_cpus(node: &mut Node, report: &mut NodeReport, record: &Record) -> Result<()> {
    let (sockets, cores) = (record.positive("Sockets")?, record.positive("CoresPerSocket")?);
    let threads = record.positive("ThreadsPerCore")?;
    let all_cores = sockets.or(cores).map(|_| sockets.unwrap_or(1).saturating_mul(cores.unwrap_or(1)));
    let by_hardware = all_cores.map(|cores| cores.saturating_mul(threads.unwrap_or(1)));
    let Some(cpus) = record.positive("CPUTot")?.or(record.positive("CPUs")?).or(by_hardware) else {
        return Ok(());
    };
    (report.threads_per_core, report.cores_per_socket) = (threads, cores);
    node.cpus_per_core = if all_cores == Some(cpus) { 1 } else { threads.unwrap_or(1).min(cpus) };
    node.sockets = sockets.unwrap_or((cpus / node.cpus_per_core / cores.unwrap_or(1)).max(1));
    let kept_back = record.number::<u32>("CoreSpecCount")?.unwrap_or(0).saturating_mul(node.cpus_per_core);
    node.capacity.cpus = record.positive("CPUEfctv")?.unwrap_or(cpus.saturating_sub(kept_back));
    Ok(())
}

fn allocated_gres(node: &Node, record: &Record) -> Result<Vec<Gres>> {
    if node.capacity.gres.is_empty() {
        return Ok(Vec::new());
    }
    match record.parse("GresUsed", units::gres_list)? {
        Some(gres) => Ok(gres),
        None => Ok(record.parse("AllocTRES", gres_of_tres)?.unwrap_or_default()),
    }
}

/// Reads the GRES in a TRES list, where `gres/gpu=2,gres/gpu:a100=2` are the same two devices.
pub fn gres_of_tres(list: &str) -> Parsed<Vec<Gres>> {
    let items: Vec<_> = list.split(',').filter(|item| item.starts_with("gres/")).collect();
    let mut all = units::gres_list(&items.join(","))?;
    for index in 0..all.len() {
        if all[index].kind.is_none() {
            let typed = all.iter().filter(|other| other.name == all[index].name && other.kind.is_some());
            all[index].count = all[index].count.saturating_sub(typed.map(|other| other.count).sum());
        }
    }
    all.retain(|gres| gres.count > 0);
    all.sort_by_key(|gres| gres.kind.is_none());
    Ok(all)
}

/// Reads a base state and its flags, as scontrol, JSON or sinfo spells them.
fn read_state(record: &Record, report: &mut NodeReport) -> Result<NodeState> {
    const MARKS: [(char, &str); 6] = [
        ('*', "NOT_RESPONDING"),
        ('~', "POWERED_DOWN"),
        ('#', "POWERING_UP"),
        ('%', "POWERING_DOWN"),
        ('^', "REBOOT_ISSUED"),
        ('$', "MAINTENANCE"),
    ];
    const HARMLESS: &str = "IDLE MIXED MIX ALLOCATED ALLOC UNKNOWN PLANNED CLOUD EXTERNAL DYNAMIC \
        DYNAMIC_NORM DYNAMIC_FUTURE POWER_DOWN POWER_UP POWER_DOWN_ASAP POWER_DOWN_FORCE REBOOT_REQUESTED \
        REBOOT_CANCELED RESUME UNDRAIN";
    const DRAINED: &str = "DRAIN DRAINED DRAINING DRNG POWER_DRAIN FAIL FAILING INVALID_REG INVALID INVAL";
    let (mut state, mut silent) = (NodeState::default(), false);
    (report.reserved, report.blocked) = (false, false);
    let mut set_outage = |outage| state.outage = Some(state.outage.map_or(outage, |other| other.min(outage)));
    let spelled = record.list("State").chain(record.list("StateFlags")).flat_map(|words| words.split('+'));
    for spelled in spelled.filter(|word| !word.is_empty()) {
        let word = spelled.trim_end_matches(|mark: char| mark.is_ascii_punctuation());
        let marked = MARKS.iter().filter(|(mark, _)| spelled[word.len()..].contains(*mark));
        for word in marked.map(|(_, word)| *word).chain([word]) {
            let is = |words: &[&str]| is_among(word, words);
            match () {
                () if is_listed(word, HARMLESS) => {}
                () if is(&["DOWN", "ERROR"]) => set_outage(Outage::Down),
                () if is_listed(word, DRAINED) => set_outage(Outage::Drained),
                () if is(&["REBOOT", "REBOOT_ISSUED", "POWERING_DOWN"]) => set_outage(Outage::InTransition),
                () if is(&["FUTURE"]) => set_outage(Outage::Absent),
                () if is(&["NOT_RESPONDING", "NO_RESPOND"]) => silent = true,
                () if is(&["COMPLETING", "COMP"]) => state.completing = true,
                () if is(&["POWERED_DOWN", "POWERING_UP", "POWER"]) => state.powered_down = true,
                () if is(&["RESERVED", "RESV", "MAINTENANCE", "MAINT"]) => report.reserved = true,
                () if is(&["BLOCKED", "BLOCK"]) => report.blocked = true,
                () if record.is_scenario() => {
                    let cause =
                        format!("{} is not a state such as IDLE, DOWN or MIXED+DRAIN", quoted(spelled));
                    return Err(record.error("State", &cause));
                }
                // A newer Slurm has added this flag, so it is safest to give the node no jobs.
                () => set_outage(Outage::InTransition),
            }
        }
    }
    // A node that is off, or booting, is not expected to answer.
    if silent && !state.powered_down {
        state.outage = state.outage.or(Some(Outage::NotResponding));
    }
    Ok(state)
}
