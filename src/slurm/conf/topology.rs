//! Reads topology.conf, for the tree and block plugins.

use std::path::Path;

use rustc_hash::FxHashMap;

use super::diagnostics::Diagnostics;
use super::files::FileReader;
use super::hosts::{HostCounter, each_host};
use super::keys;
use super::limits::{MAX_NODES, MAX_SWITCHES};
use super::line::Pair;
use super::pair_set::{PairSet, number};
use crate::hostlist;
use crate::model::{Node, NodeId, NodeSet, Switch, Topology};
use crate::problem::Result;
use crate::slurm::units::{Parsed, quoted};

/// A topology that refers to nodes by name, because a snapshot may have other nodes than the conf.
#[derive(Clone, Debug, Default)]
pub enum NamedTopology {
    #[default]
    Flat,
    /// Each switch comes after those below it. There is none if topology.conf is missing or empty.
    Tree(Vec<TopologyUnit>),
    Blocks(Vec<TopologyUnit>, Vec<u32>),

    /// topology.yaml, which takes the place of topology.conf.
    Yaml,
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
    nodes: Option<Pair>,
    /// The indexes of its child switches.
    below: Vec<usize>,
}

impl NamedTopology {
    pub fn read(conf: Option<&Path>, plugin: Option<&str>, diagnostics: &mut Diagnostics) -> Result<Self> {
        let beside = |name| conf.map(|conf| conf.with_file_name(name)).filter(|path| path.exists());
        let mut records =
            || beside("topology.conf").map_or(Ok(Vec::new()), |path| read_records(&path, diagnostics));
        match plugin {
            _ if beside("topology.yaml").is_some() => Ok(Self::Yaml),
            Some("tree") => read_tree(&records()?),
            Some("block") => read_blocks(&records()?),
            _ => Ok(Self::Flat),
        }
    }

    pub fn missing(&self) -> Option<MissingTopology> {
        match self {
            Self::Tree(units) if units.is_empty() => Some(MissingTopology::Switches),
            Self::Blocks(units, _) if units.is_empty() => Some(MissingTopology::Blocks),
            _ => None,
        }
    }

    /// Resolves the names against `nodes`, and skips unknown ones as Slurm does.
    pub fn resolve(&self, nodes: &[Node]) -> Topology {
        let units = match self {
            Self::Tree(units) | Self::Blocks(units, _) if !units.is_empty() => units,
            _ => return Topology::Flat,
        };
        let ids: FxHashMap<&str, NodeId> = nodes.iter().map(|node| node.name.as_str()).zip(0..).collect();
        let mut switches: Vec<Switch> = Vec::new();
        for unit in units {
            let mut switch = Switch::default();
            // The list was checked when it was read.
            let _ =
                unit.nodes.as_ref().map(|list| each_host(list, |name| switch.nodes.extend(ids.get(name))));
            for lower in unit.below.iter().map(|&place| &switches[place]) {
                switch.level = switch.level.max(lower.level + 1);
                switch.nodes |= &lower.nodes;
            }
            switches.push(switch);
        }
        match self {
            Self::Blocks(_, sizes) => {
                let blocks = switches.into_iter().map(|block| block.nodes).collect();
                Topology::Blocks { blocks, sizes: sizes.clone() }
            }
            _ => Topology::Tree(switches),
        }
    }

    /// Returns a note on the nodes that are under no switch, or in no block.
    pub fn unlisted_nodes(&self, nodes: &[Node]) -> Option<String> {
        let listed = match self.resolve(nodes) {
            Topology::Flat => return None,
            Topology::Tree(switches) => switches.into_iter().fold(NodeSet::new(), |all, one| all | one.nodes),
            Topology::Blocks { blocks, .. } => blocks.into_iter().fold(NodeSet::new(), |all, one| all | one),
        };
        let others = nodes.iter().zip(0..).filter(|(_, id)| !listed.contains(*id));
        let names = hostlist::fold(others.map(|(node, _)| node.name.as_str()));
        let cause =
            format!("topology.conf does not list {}, so no job spans them and others", quoted(&names));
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

fn read_blocks(records: &[PairSet]) -> Result<NamedTopology> {
    let mut names = HostCounter::default();
    let mut blocks = Vec::new();
    for (_, record) in named(records, "BlockName") {
        record.get("Nodes").map(|list| names.add_list(list)).transpose()?;
        blocks.push(TopologyUnit { nodes: record.get("Nodes").cloned(), below: Vec::new() });
    }
    let sizes = named(records, "BlockSizes").last().map(|(pair, _)| pair.read(block_sizes)).transpose()?;
    Ok(NamedTopology::Blocks(blocks, sizes.unwrap_or_default()))
}

fn block_sizes(text: &str) -> Parsed<Vec<u32>> {
    let size = |item| number(item)?.filter(|&size| size > 0).ok_or(format!("{} is no size", quoted(item)));
    let mut sizes = text.split(',').map(size).collect::<Parsed<Vec<_>>>()?;
    sizes.sort_unstable();
    sizes.dedup();
    Ok(sizes)
}

fn read_tree(records: &[PairSet]) -> Result<NamedTopology> {
    let switches: Vec<_> = named(records, "SwitchName").collect();
    let mut names = HostCounter::default();
    let below = children(&switches, &mut names)?;
    let order =
        bottom_up(&below).map_err(|looped| switches[looped].0.error("it lies above a loop of switches"))?;
    let (mut places, mut sizes) = (vec![0; switches.len()], vec![0; switches.len()]);
    let mut units = Vec::new();
    for index in order {
        let (name, record) = switches[index];
        let own = record.get("Nodes").map_or(Ok(0), |list| names.add_list(list))?;
        let inherited: u64 = below[index].iter().map(|&child| sizes[child]).sum();
        names.add_set(inherited, name)?;
        (places[index], sizes[index]) = (units.len(), (own + inherited).min(MAX_NODES as u64));
        let below = below[index].iter().map(|&child| places[child]).collect();
        units.push(TopologyUnit { nodes: record.get("Nodes").cloned(), below });
    }
    Ok(NamedTopology::Tree(units))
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
