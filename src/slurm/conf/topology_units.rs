//! Turns switches and blocks into the cluster's topologies, with the nodes that name their own place.

use rustc_hash::FxHashMap;

use super::limits::MAX_SWITCHES;
use crate::model::{Cluster, Node, NodeSet, Switch, Topology};

/// What Slurm calls the topology of topology.conf.
pub const DEFAULT_TOPOLOGY: &str = "default";

#[derive(Clone, Debug, Default, PartialEq)]
pub enum TopologyKind {
    #[default]
    Flat,
    Tree,
    /// With its `BlockSizes`.
    Blocks(Vec<u32>),
    /// A plugin that is not modelled.
    Unsupported(&'static str),
}

impl TopologyKind {
    pub const UNKNOWN: Self = Self::Unsupported("a topology that is not flat, tree or block");
}

/// A switch or a block.
#[derive(Clone, Debug, Default)]
pub struct Unit {
    pub name: String,
    /// Those that it lists itself.
    pub nodes: NodeSet,
    pub level: u32,
    /// The indexes of its child switches.
    pub below: Vec<usize>,
}

/// One topology with its nodes resolved. Each switch comes after those below it.
#[derive(Clone, Debug, Default)]
pub struct Units {
    pub name: String,
    pub kind: TopologyKind,
    pub units: Vec<Unit>,
    /// The controller printed it, so every node is in its place already.
    pub is_current: bool,
}

impl Units {
    /// Moves each node that has a `Topology=` of its own to the unit that it names, or out of all.
    fn place(&mut self, nodes: &[Node]) {
        let placed = || (0..).zip(nodes).filter_map(|(id, node)| Some((id, node.topology.as_deref()?)));
        let moved: NodeSet = placed().map(|(id, _)| id).collect();
        self.units.iter_mut().for_each(|unit| unit.nodes -= &moved);
        let mut places: FxHashMap<_, _> = self.units.iter().map(|unit| unit.name.clone()).zip(0..).collect();
        for (id, list) in placed() {
            let mut paths = list.split(',').filter_map(|item| item.split_once(':'));
            let Some((_, path)) = paths.find(|(topology, _)| *topology == self.name) else { continue };
            let mut at = None;
            for name in path.split(':') {
                // A switch that is not known yet is made below the one before it.
                let may_add = self.kind == TopologyKind::Tree && self.units.len() < MAX_SWITCHES;
                if let Some(parent) = at.filter(|_| may_add && !places.contains_key(name)) {
                    let child = self.units.len();
                    self.units.push(Unit { name: name.into(), ..Unit::default() });
                    Vec::push(&mut self.units[parent as usize].below, child);
                    places.insert(name.into(), child as u32);
                }
                at = places.get(name).copied();
            }
            at.into_iter().for_each(|at: u32| _ = self.units[at as usize].nodes.insert(id));
        }
    }

    pub fn into_topology(mut self, nodes: &[Node]) -> Topology {
        let listed = self.units.len();
        if !self.is_current {
            self.place(nodes);
        }
        let mut units = self.units;
        // The switches that nodes have added come after their parents.
        for at in (listed..units.len()).rev().chain(0..listed) {
            for lower in std::mem::take(&mut units[at].below) {
                let (level, nodes) = (units[lower].level.saturating_add(1), units[lower].nodes.clone());
                units[at].level = units[at].level.max(level);
                units[at].nodes |= nodes;
            }
        }
        match self.kind {
            TopologyKind::Tree if listed > 0 => {
                units.sort_by_key(|unit| unit.level);
                let switch = |unit: Unit| Switch { level: unit.level, nodes: unit.nodes };
                Topology::Tree(units.into_iter().map(switch).collect())
            }
            TopologyKind::Blocks(sizes) if listed > 0 => {
                Topology::Blocks { blocks: units.into_iter().map(|unit| unit.nodes).collect(), sizes }
            }
            _ => Topology::Flat,
        }
    }
}

/// Gives the cluster its topologies, the default first, and marks the partitions whose own is not modelled.
pub fn set_topologies(cluster: &mut Cluster, topologies: Vec<Units>, nodes: &[Node]) {
    for partition in &mut cluster.partitions {
        let named = |name: &str| topologies.iter().find(|topology| topology.name == name);
        let own = match partition.topology.as_deref() {
            Some(name) if name != DEFAULT_TOPOLOGY && named(name).is_none() => {
                partition.unmodelled.push(format!("Topology={name} without its topology.yaml"));
                continue;
            }
            name => name.and_then(named).or(topologies.first()),
        };
        if let Some(TopologyKind::Unsupported(plugin)) = own.map(|own| &own.kind) {
            partition.unmodelled.push((*plugin).into());
        }
    }
    let mut all = topologies.into_iter().map(|units| (units.name.clone(), units.into_topology(nodes)));
    cluster.topology = all.next().unwrap_or_default().1;
    cluster.other_topologies = all.collect();
}
