//! The switches or blocks of the cluster, arranged for choosing nodes.

use crate::model::{Cluster, NodeSet, Topology};

/// The topology as levels of groups, from the smallest: switches, or blocks of each size.
#[derive(Default)]
pub struct TopologyIndex {
    pub levels: Vec<TopologyLevel>,
    pub of_blocks: bool,
    /// Some switch reaches every node, so the tree guides the choice but never forbids one.
    pub is_connected: bool,
}

pub struct TopologyLevel {
    pub groups_of: Vec<Vec<u32>>,
    pub group_count: usize,
    /// The most nodes that a job at this level may have.
    pub size: u32,
}

impl TopologyLevel {
    fn new<'a>(groups: impl Iterator<Item = &'a NodeSet>, nodes: usize, size: u32) -> Self {
        let mut level = Self { groups_of: vec![Vec::new(); nodes], group_count: 0, size };
        for members in groups {
            members.iter().for_each(|node| level.groups_of[node as usize].push(level.group_count as u32));
            level.group_count += 1;
        }
        level
    }
}

impl TopologyIndex {
    pub fn new(cluster: &Cluster) -> Self {
        let nodes = cluster.nodes.len();
        match &cluster.topology {
            Topology::Flat => Self::default(),
            Topology::Tree(switches) => {
                let at = |level| {
                    switches.iter().filter(move |switch| switch.level == level).map(|switch| &switch.nodes)
                };
                let heights = 0..=switches.iter().map(|switch| switch.level).max().unwrap_or(0);
                Self {
                    levels: heights.map(|level| TopologyLevel::new(at(level), nodes, u32::MAX)).collect(),
                    of_blocks: false,
                    is_connected: switches.iter().any(|switch| switch.nodes.len() == nodes as u64),
                }
            }
            Topology::Blocks { blocks, sizes } => {
                Self { levels: block_levels(blocks, sizes, nodes), of_blocks: true, is_connected: false }
            }
        }
    }

    pub fn is_tree(&self) -> bool {
        !self.levels.is_empty() && !self.of_blocks
    }
}

/// Neighbouring base blocks join to make each larger size; the last level is all of them.
fn block_levels(blocks: &[NodeSet], sizes: &[u32], nodes: usize) -> Vec<TopologyLevel> {
    let smallest = || blocks.iter().map(|block| block.len() as u32).min();
    let base = sizes.first().copied().or_else(smallest).unwrap_or(1).max(1);
    let doubling = (0..blocks.len().max(1).ilog2() + 1).map(|times| base << times);
    let sizes: Vec<u32> = if sizes.is_empty() { doubling.collect() } else { sizes.to_vec() };
    let level = |size: u32| {
        let union = |joined: &[NodeSet]| joined.iter().fold(NodeSet::new(), |all, block| all | block);
        let groups: Vec<NodeSet> = blocks.chunks((size / base).max(1) as usize).map(union).collect();
        TopologyLevel::new(groups.iter(), nodes, size)
    };
    sizes.into_iter().chain([u32::MAX]).map(level).collect()
}
