//! The switches or blocks of each partition, arranged for choosing nodes.

use std::rc::Rc;

use crate::model::{Cluster, IndexVec, NodeId, NodeSet, Partition, PartitionIdx, Topology};

/// Without `BlockSizes`, Slurm joins up to 16 base blocks.
const DEFAULT_BLOCK_LEVELS: u32 = 5;

/// A partition's topology as levels of groups, from the smallest: switches, or blocks of each size.
#[derive(Default)]
pub struct TopologyIndex {
    pub levels: Rc<[TopologyLevel]>,
    pub of_blocks: bool,
    /// Some switch reaches all of the partition, so the tree guides the choice but never forbids one.
    pub is_connected: bool,
}

pub struct TopologyLevel {
    pub groups_of: Vec<Vec<u32>>,
    pub members: Vec<NodeSet>,
    /// The most nodes that a job at this level may have.
    pub size: u32,
}

/// Where a component's nodes may lie. They come as equal segments, most often one.
pub struct Layout<'a> {
    pub segments: u32,
    /// A segment lies within one group of one of these levels.
    pub levels: &'a [TopologyLevel],
    /// It spans at most this many groups of this lower level.
    pub parts: Option<(&'a TopologyLevel, u32)>,
}

impl TopologyLevel {
    fn new(members: Vec<NodeSet>, nodes: usize, size: u32) -> Self {
        let mut groups_of = vec![Vec::new(); nodes];
        for (group, members) in (0..).zip(&members) {
            members.iter().for_each(|node| groups_of[node as usize].push(group));
        }
        Self { groups_of, members, size }
    }

    /// The items in each group that has any, in their order.
    pub fn split<T: Copy>(&self, items: &[T], node: impl Fn(&T) -> NodeId) -> Vec<Vec<T>> {
        let mut groups = vec![Vec::new(); self.members.len()];
        for item in items {
            self.groups_of[node(item) as usize].iter().for_each(|&group| groups[group as usize].push(*item));
        }
        groups.retain(|group| !group.is_empty());
        groups
    }
}

impl TopologyIndex {
    pub fn of_partitions(cluster: &Cluster) -> IndexVec<PartitionIdx, Rc<Self>> {
        let mut built: Vec<(&Topology, Rc<[TopologyLevel]>)> = Vec::new();
        let index = |partition: &Partition| {
            let topology = cluster.topology_of(partition);
            let at =
                built.iter().position(|(known, _)| std::ptr::eq(*known, topology)).unwrap_or_else(|| {
                    built.push((topology, levels(topology, cluster.nodes.len()).into()));
                    built.len() - 1
                });
            let (levels, nodes) = (Rc::clone(&built[at].1), &partition.nodes);
            Rc::new(match topology {
                Topology::Tree(switches) => {
                    let is_connected = switches.iter().rev().any(|switch| nodes.is_subset(&switch.nodes));
                    Self { levels, of_blocks: false, is_connected }
                }
                Topology::Blocks { blocks, .. } if blocks.iter().any(|block| !block.is_disjoint(nodes)) => {
                    Self { levels, of_blocks: true, is_connected: false }
                }
                _ => Self::default(),
            })
        };
        cluster.partitions.iter().map(index).collect()
    }

    pub fn is_tree(&self) -> bool {
        !self.levels.is_empty() && !self.of_blocks
    }

    /// Slurm minds blocks only if it is offered a node in one.
    pub fn applies_to(&self, mut nodes: impl Iterator<Item = NodeId>) -> bool {
        !self.of_blocks || nodes.any(|node| !self.levels[0].groups_of[node as usize].is_empty())
    }

    /// The node, and all others in its base block or on its leaf switch.
    pub fn unit_of(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        let units = self.levels[0].groups_of[node as usize].iter();
        let members = units.flat_map(|&unit| &self.levels[0].members[unit as usize]);
        members.filter(move |&other| other != node).chain([node])
    }

    /// A segment must fit the smallest block size that can hold it, on as few blocks of the size below as
    /// can hold it. `None` if the segments do not divide the nodes.
    pub fn block_layout(&self, nodes: u32, segment: Option<u32>) -> Option<Layout<'_>> {
        let size = segment.filter(|size| (1..=nodes).contains(size)).unwrap_or(nodes);
        let at = self.levels.iter().position(|level| level.size >= size)?;
        let parts = self.levels[..at].last().map(|lower| (lower, size.div_ceil(lower.size)));
        let binds = |&(lower, most): &(&TopologyLevel, u32)| {
            most < (self.levels[at].size / lower.size).min(lower.members.len() as u32)
        };
        let layout =
            Layout { segments: nodes / size, levels: &self.levels[at..=at], parts: parts.filter(binds) };
        nodes.is_multiple_of(size).then_some(layout)
    }
}

fn levels(topology: &Topology, nodes: usize) -> Vec<TopologyLevel> {
    match topology {
        Topology::Flat => Vec::new(),
        Topology::Tree(switches) => {
            let level = |level| {
                let members = switches.iter().filter(|it| it.level == level).map(|it| it.nodes.clone());
                TopologyLevel::new(members.collect(), nodes, u32::MAX)
            };
            (0..=switches.iter().map(|switch| switch.level).max().unwrap_or(0)).map(level).collect()
        }
        Topology::Blocks { blocks, sizes } => block_levels(blocks, sizes, nodes),
    }
}

/// Neighbouring base blocks join to make each larger size. For a job beyond the largest, Slurm counts
/// only the complete blocks of that size.
fn block_levels(blocks: &[NodeSet], sizes: &[u32], nodes: usize) -> Vec<TopologyLevel> {
    let first_block = || blocks.iter().map(|block| block.len() as u32).find(|&size| size > 0);
    let base = sizes.first().copied().or_else(first_block).unwrap_or(1).max(1);
    let doubling = (0..DEFAULT_BLOCK_LEVELS).map(|times| base << times);
    let sizes: Vec<u32> = if sizes.is_empty() { doubling.collect() } else { sizes.to_vec() };
    let union = |joined: &[NodeSet]| joined.iter().fold(NodeSet::new(), |all, block| all | block);
    let joined = |size: u32| (size / base).max(1) as usize;
    let level =
        |&size: &u32| TopologyLevel::new(blocks.chunks(joined(size)).map(union).collect(), nodes, size);
    let largest = sizes.last().map_or(1, |&size| joined(size));
    let all = union(&blocks[..blocks.len() / largest * largest]);
    sizes.iter().map(level).chain([TopologyLevel::new(vec![all], nodes, u32::MAX)]).collect()
}
