//! Reads a `NodeName` line.

use std::collections::BTreeSet;

use super::diagnostics::Diagnostics;
use super::line::Pair;
use super::pair_set::{PairSet, number};
use crate::model::{Node, NodeState, Outage, Resources};
use crate::problem::Result;
use crate::slurm::units::{self, Parsed, quoted};

/// Returns the node that each name on the line stands for, with an empty name.
pub fn read_node(record: &PairSet, diagnostics: &mut Diagnostics) -> Result<Node> {
    let cpu_layout = CpuLayout::read(record, diagnostics)?;
    let (gres, unconsumed_gres) = record.read("Gres", units::node_gres)?.unwrap_or_default();
    let features = record.either("Features", "Feature").into_iter().flat_map(Pair::items);
    let specialised_cpus = cpu_layout.specialised_cores(record, diagnostics)? * cpu_layout.cpus_per_core;
    let cpus = cpu_layout.cpus.saturating_sub(specialised_cpus);
    let real_memory = record.read("RealMemory", number)?.map_or(1, |size| size.unwrap_or(u32::MAX));
    let specialised_memory_mb = u64::from(specialised_memory(record, real_memory, diagnostics)?);
    let memory_mb = u64::from(real_memory) - specialised_memory_mb;
    Ok(Node {
        capacity: Resources { cpus, memory_mb, gres },
        specialised_memory_mb,
        cpus_per_core: cpu_layout.cpus_per_core,
        sockets: cpu_layout.sockets,
        gpu_sockets: record
            .get("Gres")
            .and_then(|pair| pair.read(|text| Ok(units::gpu_sockets(text))).ok()?)
            .unwrap_or_default(),
        unconsumed_gres,
        tmp_disk_mb: record.number("TmpDisk")?.unwrap_or(0).into(),
        features: features.map(str::to_owned).collect(),
        weight: record.read("Weight", number)?.map_or(1, |weight| weight.unwrap_or(u32::MAX - 1)),
        topology: record.value("Topology").filter(|places| !places.is_empty()).map(Into::into),
        state: record.read("State", state)?.unwrap_or_default(),
        ..Node::default()
    })
}

/// Reads the state in which a node starts.
pub fn state(text: &str) -> Parsed<NodeState> {
    let out = |outage| Ok(NodeState { outage: Some(outage), ..NodeState::default() });
    match text.to_ascii_uppercase().as_str() {
        "UNKNOWN" | "IDLE" | "UP" | "ALLOCATED" | "MIXED" | "EXTERNAL" => Ok(NodeState::default()),
        "CLOUD" => Ok(NodeState { powered_down: true, ..NodeState::default() }),
        "DOWN" | "ERROR" => out(Outage::Down),
        "DRAIN" | "DRAINED" | "DRAINING" | "FAIL" | "FAILING" => out(Outage::Drained),
        "FUTURE" => out(Outage::Absent),
        _ => Err(format!("{} is not one of UNKNOWN, CLOUD, DOWN, DRAIN, FAIL and FUTURE", quoted(text))),
    }
}

/// Warns that Slurm replaces this value with `by`, and returns `by`.
fn replaced(pair: &Pair, why: &str, by: u32, diagnostics: &mut Diagnostics) -> u32 {
    let cause = format!("{}={} {why}, so Slurm takes {by}", pair.key(), pair.value());
    diagnostics.report(pair.warning(pair.value(), cause));
    by
}

/// Reads the memory that `MemSpecLimit` keeps from jobs.
fn specialised_memory(record: &PairSet, real_memory: u32, diagnostics: &mut Diagnostics) -> Result<u32> {
    Ok(match (record.get("MemSpecLimit"), record.number("MemSpecLimit")?.unwrap_or(0)) {
        (Some(pair), size) if size >= real_memory.max(1) => {
            replaced(pair, "is not below RealMemory", 0, diagnostics)
        }
        (_, size) => size,
    })
}

/// A node's CPUs, sockets and cores, with the counts that the line omits derived as Slurm does.
struct CpuLayout {
    cpus: u32,
    sockets: u32,
    cores: u32,
    cpus_per_core: u32,
}

impl CpuLayout {
    /// Slurm keeps each of these counts in 16 bits.
    const MOST: u64 = u16::MAX as u64;

    fn read(record: &PairSet, diagnostics: &mut Diagnostics) -> Result<Self> {
        let cpus_pair = record.either("CPUs", "Procs");
        let mut count = |pair: Option<&Pair>| pair.map(|pair| Self::count(pair, diagnostics)).transpose();
        let cpus = count(cpus_pair)?;
        let boards = count(record.get("Boards"))?.unwrap_or(1);
        let cores = count(record.get("CoresPerSocket"))?.unwrap_or(1);
        let threads = count(record.get("ThreadsPerCore"))?.unwrap_or(1);
        let by_board = count(record.get("SocketsPerBoard"))?.map(|sockets| sockets * boards);
        let by_cpus = cpus.filter(|cpus| cpus % (cores * threads) == 0).map(|cpus| cpus / (cores * threads));
        let sockets = by_board.or(count(record.get("Sockets"))?).or(by_cpus).unwrap_or(boards);
        let all = sockets * cores * threads;
        if let Some(first) = record.pairs().first().filter(|_| all > Self::MOST) {
            return Err(first.error(format!("a node cannot have more than {} CPUs", Self::MOST)));
        }
        let cpus = match cpus_pair.zip(cpus) {
            Some((_, cpus)) if [sockets, sockets * cores, all].contains(&cpus) => cpus as u32,
            Some((pair, _)) => {
                replaced(pair, "counts neither the sockets, cores nor threads", all as u32, diagnostics)
            }
            None => all as u32,
        };
        let cpus_per_core = if u64::from(cpus) == all { threads as u32 } else { 1 };
        Ok(Self { cpus, sockets: sockets as u32, cores: (sockets * cores) as u32, cpus_per_core })
    }

    fn count(pair: &Pair, diagnostics: &mut Diagnostics) -> Result<u64> {
        match pair.read(number)?.map(u64::from) {
            Some(0) => Ok(replaced(pair, "is too few", 1, diagnostics).into()),
            Some(count @ ..=Self::MOST) => Ok(count),
            _ => Err(pair.error(format!("{} is more than {}", quoted(pair.value()), Self::MOST))),
        }
    }

    fn specialised_cores(&self, record: &PairSet, diagnostics: &mut Diagnostics) -> Result<u32> {
        if let Some(pair) = record.get("CpuSpecList") {
            if let Some(cores) = self.cores_in(pair) {
                return Ok(cores);
            }
            let cause = format!("CpuSpecList is not a list of CPUs below {}, and is ignored", self.cpus);
            diagnostics.report(pair.warning(pair.value(), cause));
        }
        Ok(match (record.get("CoreSpecCount"), record.number("CoreSpecCount")?.unwrap_or(0)) {
            (Some(pair), cores) if cores >= self.cores => replaced(pair, "leaves no core", 1, diagnostics),
            (_, cores) => cores,
        })
    }

    /// Counts the cores that a list of CPU ids touches. Naming one thread withholds the whole core.
    fn cores_in(&self, list: &Pair) -> Option<u32> {
        let mut ranges = BTreeSet::new();
        for item in list.items() {
            let (low, high) = item.split_once('-').unwrap_or((item, item));
            let (low, high) = (low.parse::<u32>().ok()?, high.parse::<u32>().ok()?);
            if low > high || high >= self.cpus {
                return None;
            }
            ranges.insert((low / self.cpus_per_core, high / self.cpus_per_core + 1));
        }
        let add = |(cores, counted): (u32, u32), (start, end): (u32, u32)| {
            (cores + end.saturating_sub(start.max(counted)), counted.max(end))
        };
        Some(ranges.into_iter().fold((0, 0), add).0)
    }
}
