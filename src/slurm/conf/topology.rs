//! Reads topology.conf, for the tree and block plugins, or the topology.yaml that takes its place.

use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};

use super::diagnostics::Diagnostics;
use super::files::FileReader;
use super::hosts::{HostCounter, each_host};
use super::keys;
use super::limits::{MAX_NODES, MAX_SWITCHES};
use super::line::Pair;
use super::pair_set::{PairSet, number};
use super::topology_units::{DEFAULT_TOPOLOGY, TopologyKind, Unit, Units};
use crate::hostlist;
use crate::model::{Node, NodeId, NodeSet, Topology};
use crate::problem::Result;
use crate::slurm::units::{Parsed, quoted};

/// The topologies of a cluster, the default first.
#[derive(Clone, Debug, Default)]
pub struct Topologies(pub(super) Vec<NamedTopology>);

/// A topology that refers to nodes by name, because a snapshot may have other nodes than the conf.
#[derive(Clone, Debug, Default)]
pub struct NamedTopology {
    pub name: String,
    pub kind: TopologyKind,
    /// Each switch comes after those below it. There is none if topology.conf is missing or empty.
    pub units: Vec<TopologyUnit>,
}

/// What a missing topology.conf would have listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MissingTopology {
    Switches,
    Blocks,
}

/// A switch or a block.
#[derive(Clone, Debug)]
pub struct TopologyUnit {
    name: String,
    nodes: Option<Pair>,
    /// The indexes of its child switches.
    below: Vec<usize>,
}

impl Topologies {
    /// Reads the topology.conf beside `conf`. Of its switches and blocks, the plugin takes one sort.
    pub(super) fn read(
        conf: Option<&Path>,
        plugin: Option<&str>,
        diagnostics: &mut Diagnostics,
    ) -> Result<Self> {
        let path = conf.map(|conf| conf.with_file_name("topology.conf")).filter(|path| path.exists());
        let mut records = || path.as_ref().map_or(Ok(Vec::new()), |path| read_records(path, diagnostics));
        let only = match plugin {
            Some("tree") => NamedTopology::tree(&records()?, &mut HostCounter::default())?,
            Some("block") => NamedTopology::blocks(&records()?, &mut HostCounter::default())?,
            _ => NamedTopology::default(),
        };
        Ok(Self(vec![NamedTopology { name: DEFAULT_TOPOLOGY.into(), ..only }]))
    }

    /// Whether it says nothing, as `scontrol show topoconf` does where there is no topology.yaml.
    pub fn is_blank(&self) -> bool {
        self.0.iter().all(|each| each.name == DEFAULT_TOPOLOGY && each.kind == TopologyKind::UNKNOWN)
    }

    pub(super) fn missing(&self) -> Option<MissingTopology> {
        match self.0.first().filter(|default| default.units.is_empty())?.kind {
            TopologyKind::Tree => Some(MissingTopology::Switches),
            TopologyKind::Blocks(_) => Some(MissingTopology::Blocks),
            _ => None,
        }
    }

    /// Resolves the names against `nodes`, and skips unknown ones as Slurm does.
    pub fn resolve(&self, nodes: &[Node]) -> Vec<Units> {
        let named = nodes.iter().take_while(|_| self.0.iter().any(|each| !each.units.is_empty()));
        let ids: FxHashMap<&str, NodeId> = named.map(|node| node.name.as_str()).zip(0..).collect();
        let unit = |unit: &TopologyUnit| {
            let mut nodes = NodeSet::new();
            // The list was checked when it was read.
            let _ = unit.nodes.as_ref().map(|list| each_host(list, |name| nodes.extend(ids.get(name))));
            Unit { name: unit.name.clone(), nodes, level: 0, below: unit.below.clone() }
        };
        let units = |NamedTopology { name, kind, units }: &NamedTopology| Units {
            name: name.clone(),
            kind: kind.clone(),
            units: units.iter().map(unit).collect(),
            is_current: false,
        };
        self.0.iter().map(units).collect()
    }

    /// Returns a note on the nodes that a cluster's only topology has under no switch, or in no block.
    pub(super) fn unlisted_nodes(&self, nodes: &[Node]) -> Option<String> {
        let [only] = <[Units; 1]>::try_from(self.resolve(nodes)).ok()?;
        let file = if only.name == DEFAULT_TOPOLOGY { "topology.conf" } else { "topology.yaml" };
        let listed = match only.into_topology(nodes) {
            Topology::Flat => return None,
            Topology::Tree(switches) => switches.into_iter().fold(NodeSet::new(), |all, one| all | one.nodes),
            Topology::Blocks { blocks, .. } => blocks.into_iter().fold(NodeSet::new(), |all, one| all | one),
        };
        let others = nodes.iter().zip(0..).filter(|(_, id)| !listed.contains(*id));
        let names = hostlist::fold(others.map(|(node, _)| node.name.as_str()));
        let cause = format!("{file} does not list {}, so no job spans them and others", quoted(&names));
        (!names.is_empty()).then_some(cause)
    }
}

fn read_records(path: &Path, diagnostics: &mut Diagnostics) -> Result<Vec<PairSet>> {
    let mut records = Vec::new();
    FileReader::beside(path).read(path, diagnostics, &mut |pairs, diagnostics| {
        if records.len() == MAX_SWITCHES {
            return Err(pairs[0].error(format!("there are more than {MAX_SWITCHES} switches or blocks")));
        }
        records.push(PairSet::of_line(pairs, &keys::TOPOLOGY, diagnostics)?);
        Ok(())
    })?;
    Ok(records)
}

/// Iterates over the lines that have `key`, each with that pair.
fn named<'a>(records: &'a [PairSet], key: &'a str) -> impl Iterator<Item = (&'a Pair, &'a PairSet)> {
    records.iter().filter_map(move |record| Some((record.get(key)?, record)))
}

impl NamedTopology {
    pub(super) fn blocks(records: &[PairSet], names: &mut HostCounter) -> Result<Self> {
        let (mut units, mut seen) = (Vec::new(), FxHashSet::default());
        for (name, record) in named(records, "BlockName") {
            if !seen.insert(name.value()) {
                return Err(name.error(format!("the block {} is defined twice", quoted(name.value()))));
            }
            let nodes = record.get("Nodes").cloned();
            nodes.as_ref().map(|list| names.add_list(list)).transpose()?;
            units.push(TopologyUnit { name: name.value().into(), nodes, below: Vec::new() });
        }
        let sizes =
            named(records, "BlockSizes").last().map(|(pair, _)| pair.read(block_sizes)).transpose()?;
        Ok(Self { kind: TopologyKind::Blocks(sizes.unwrap_or_default()), units, ..Self::default() })
    }

    pub(super) fn tree(records: &[PairSet], names: &mut HostCounter) -> Result<Self> {
        let switches: Vec<_> = named(records, "SwitchName").collect();
        let below = children(&switches, names)?;
        let order = bottom_up(&below)
            .map_err(|looped| switches[looped].0.error("it lies above a loop of switches"))?;
        let (mut places, mut sizes) = (vec![0; switches.len()], vec![0; switches.len()]);
        let mut units = Vec::new();
        for index in order {
            let (name, record) = switches[index];
            let own = record.get("Nodes").map_or(Ok(0), |list| names.add_list(list))?;
            let inherited: u64 = below[index].iter().map(|&child| sizes[child]).sum();
            names.add_set(inherited, name)?;
            (places[index], sizes[index]) = (units.len(), (own + inherited).min(MAX_NODES as u64));
            let below = below[index].iter().map(|&child| places[child]).collect();
            units.push(TopologyUnit {
                name: name.value().into(),
                nodes: record.get("Nodes").cloned(),
                below,
            });
        }
        Ok(Self { kind: TopologyKind::Tree, units, ..Self::default() })
    }
}

fn block_sizes(text: &str) -> Parsed<Vec<u32>> {
    let size = |item| number(item)?.filter(|&size| size > 0).ok_or(format!("{} is no size", quoted(item)));
    let mut sizes = text.split(',').map(size).collect::<Parsed<Vec<_>>>()?;
    sizes.sort_unstable();
    sizes.dedup();
    match sizes.iter().find(|&size| size % sizes[0] != 0 || !(size / sizes[0]).is_power_of_two()) {
        Some(size) => Err(format!("{size} is not {} times a power of two", sizes[0])),
        None => Ok(sizes),
    }
}

/// Returns the indexes of each switch's children.
fn children(switches: &[(&Pair, &PairSet)], names: &mut HostCounter) -> Result<Vec<Vec<usize>>> {
    let mut indices = FxHashMap::default();
    for (index, (name, _)) in switches.iter().enumerate() {
        if indices.insert(name.value(), index).is_some() {
            return Err(name.error(format!("the switch {} is defined twice", quoted(name.value()))));
        }
    }
    let children_of = |(name, record): &(&Pair, &PairSet)| {
        let Some(list) = record.get("Switches") else { return Ok(Vec::new()) };
        if record.get("Nodes").is_some() {
            return Err(name
                .error("a switch has either Nodes or Switches")
                .hint("give the nodes a leaf switch"));
        }
        names.add_list(list)?;
        let (mut children, mut unknown) = (Vec::new(), None);
        each_host(list, |child| match indices.get(child) {
            Some(&index) => children.push(index),
            None => _ = unknown.get_or_insert_with(|| quoted(child)),
        })?;
        unknown.map_or(Ok(children), |child| Err(list.error(format!("no SwitchName line defines {child}"))))
    };
    switches.iter().map(children_of).collect()
}

/// Orders the switches so that each follows its children. The error is a switch above a loop.
fn bottom_up(children: &[Vec<usize>]) -> std::result::Result<Vec<usize>, usize> {
    let mut parents = vec![Vec::new(); children.len()];
    for (parent, below) in children.iter().enumerate() {
        below.iter().for_each(|&child| parents[child].push(parent));
    }
    let mut waiting: Vec<usize> = children.iter().map(Vec::len).collect();
    let mut order: Vec<usize> = (0..children.len()).filter(|&index| waiting[index] == 0).collect();
    let mut next = 0;
    while let Some(&child) = order.get(next) {
        for &parent in &parents[child] {
            waiting[parent] -= 1;
            order.extend((waiting[parent] == 0).then_some(parent));
        }
        next += 1;
    }
    waiting.iter().position(|&left| left > 0).map_or(Ok(order), Err)
}
