//! Groups nodes by hardware and weight, and translates between `Resources` and `ResourceVec`.

use bitvec::vec::BitVec;
use rustc_hash::FxHashMap;

use super::resources::{
    CPUS, DIM_MAX, DIMS, FIRST_GRES, GPUS, MEMORY, NodeAlloc, NodeAssignment, ResourceVec, to_dim,
};
use crate::model::{
    Cluster, Gres, Node, NodeId, NodeSet, OverSubscribe, Partition, Resources, Settings, Share, Sharing,
};

/// A dense set of nodes.
pub type Mask = BitVec<u64>;

/// The most kinds of GRES that are counted on one node.
pub const MAX_GRES_KINDS: usize = DIMS - FIRST_GRES;
/// Divisible by every usual `OverSubscribe` count.
const SHARED_CPU: u32 = 1680;

#[derive(Clone)]
pub struct NodeClasses<'c> {
    pub all: Vec<NodeClass<'c>>,
    class_of: Vec<u32>,
    /// For each word of 64 nodes, their class if all have the same.
    class_of_word: Vec<Option<usize>>,
    /// The units of the CPU dimension in one CPU. More than 1 only where jobs may share cores.
    pub cpu_scale: u32,
}

#[derive(Clone)]
pub struct NodeClass<'c> {
    /// Any one of its nodes.
    pub node: &'c Node,
    pub capacity: ResourceVec,
    /// One for each dimension from `FIRST_GRES`.
    pub gres: Vec<&'c Gres>,
}

impl<'c> NodeClasses<'c> {
    pub fn new(cluster: &'c Cluster) -> Self {
        let shares_cores =
            cluster.partitions.iter().any(|each| jobs_per_core(each, Sharing::Oversubscribe) > 1);
        let cpu_scale = if shares_cores { SHARED_CPU } else { 1 };
        let hardware = |node: &'c Node| {
            let layout = (node.cpus_per_core, node.sockets, node.specialised_memory_mb, node.tmp_disk_mb);
            (
                &node.capacity,
                layout,
                &node.gpu_sockets,
                &node.unconsumed_gres,
                node.weight,
                node.state.powered_down,
            )
        };
        let mut classes: Vec<NodeClass> = Vec::new();
        let mut known = FxHashMap::default();
        let mut previous: Option<(&Node, u32)> = None;
        let mut class_of = Vec::with_capacity(cluster.nodes.len());
        for node in &cluster.nodes {
            let class = match previous {
                Some((before, class)) if hardware(before) == hardware(node) => class,
                _ => *known.entry(hardware(node)).or_insert_with(|| {
                    classes.push(NodeClass::new(node, cpu_scale));
                    classes.len() as u32 - 1
                }),
            };
            previous = Some((node, class));
            class_of.push(class);
        }
        let only_class =
            |word: &[u32]| word.iter().all(|&class| class == word[0]).then_some(word[0] as usize);
        let class_of_word = class_of.chunks(64).map(only_class).collect();
        Self { all: classes, class_of_word, class_of, cpu_scale }
    }

    pub fn index_of_word(&self, word: u32) -> Option<usize> {
        self.class_of_word[word as usize]
    }

    pub fn node_count(&self) -> usize {
        self.class_of.len()
    }

    pub fn index_of(&self, node: NodeId) -> usize {
        self.class_of[node as usize] as usize
    }

    pub fn of(&self, node: NodeId) -> &NodeClass<'c> {
        &self.all[self.index_of(node)]
    }

    pub fn no_nodes(&self) -> Mask {
        Mask::repeat(false, self.node_count())
    }

    /// What an allocation of `held` takes on the node.
    pub fn assign(&self, node: NodeId, held: &Resources, cpu_weight: u32) -> NodeAssignment {
        NodeAssignment { node, alloc: self.of(node).alloc_of(held, cpu_weight) }
    }

    pub fn whole_node(&self, node: NodeId) -> NodeAssignment {
        let alloc = NodeAlloc { resources: self.of(node).capacity, ..NodeAlloc::default() };
        NodeAssignment { node, alloc }
    }

    /// Groups the nodes that get the same resources.
    pub fn allocation(&self, assignments: &[NodeAssignment]) -> Vec<Share> {
        let mut alike: Vec<(usize, NodeAlloc, NodeSet)> = Vec::with_capacity(1);
        for &NodeAssignment { node, alloc } in assignments {
            let class = self.index_of(node);
            match alike.iter_mut().rev().find(|(other, same, _)| (*other, *same) == (class, alloc)) {
                Some((.., nodes)) => drop(nodes.insert(node)),
                None => alike.push((class, alloc, NodeSet::from([node]))),
            }
        }
        let mut shares: Vec<Share> = Vec::with_capacity(alike.len());
        for (class, alloc, nodes) in alike {
            let each = self.all[class].resources(&alloc);
            match shares.iter_mut().find(|share| share.each == each) {
                Some(share) => share.nodes |= nodes,
                None => shares.push(Share { nodes, each }),
            }
        }
        shares
    }
}

pub fn jobs_per_core(partition: &Partition, sharing: Sharing) -> u32 {
    match (partition.oversubscribe, sharing) {
        (OverSubscribe::Force(jobs), _) | (OverSubscribe::Yes(jobs), Sharing::Oversubscribe) => jobs.max(1),
        _ => 1,
    }
}

/// The job takes whole nodes and shares no cores, so no other job can be beside it.
pub fn has_nodes_to_itself(partition: &Partition, settings: &Settings, sharing: Sharing) -> bool {
    let is_whole = settings.whole_nodes
        || sharing == Sharing::WholeNodes
        || partition.oversubscribe == OverSubscribe::Exclusive;
    is_whole && jobs_per_core(partition, sharing) == 1
}

impl<'c> NodeClass<'c> {
    fn new(node: &'c Node, cpu_scale: u32) -> Self {
        let mut gres: Vec<&Gres> = node.capacity.gres.iter().filter(|gres| gres.count > 0).collect();
        gres.sort_by_key(|gres| gres.name != "gpu");
        gres.truncate(MAX_GRES_KINDS);
        let mut class = Self { node, capacity: ResourceVec::default(), gres };
        class.capacity.0[CPUS] = to_dim(u64::from(node.capacity.cpus) * u64::from(cpu_scale));
        class.capacity.0[MEMORY] = to_dim(node.capacity.memory_mb);
        for slot in 0..class.gres.len() {
            let amount = to_dim(class.gres[slot].count / class.unit(slot));
            let mut capacity = class.capacity;
            class.add_gres(&mut capacity, slot, amount);
            class.capacity = capacity;
        }
        class
    }

    /// GRES such as bandwidth come in billions, so a dimension may count them in bundles.
    fn unit(&self, slot: usize) -> u64 {
        self.gres[slot].count.div_ceil(DIM_MAX).next_power_of_two()
    }

    /// Converts a count of the GRES in `slot` to the units of its dimension.
    pub fn in_dim(&self, slot: usize, count: u64) -> i32 {
        to_dim(count.div_ceil(self.unit(slot)))
    }

    pub fn add_gres(&self, resources: &mut ResourceVec, slot: usize, amount: i32) {
        resources.0[FIRST_GRES + slot] += amount;
        if self.gres[slot].name == "gpu" {
            resources.0[GPUS] += amount;
        }
    }

    /// The slots that hold this GRES; an absent `kind` matches any.
    pub fn slots(&self, name: &str, kind: Option<&str>) -> impl Iterator<Item = usize> + Clone {
        let matches =
            move |gres: &Gres| gres.name == name && (kind.is_none() || gres.kind.as_deref() == kind);
        (0..self.gres.len()).filter(move |&slot| matches(self.gres[slot]))
    }

    /// An allocation that exists already. Untyped GRES fill the node's types in order.
    pub fn alloc_of(&self, held: &Resources, cpu_weight: u32) -> NodeAlloc {
        let mut resources = ResourceVec::default();
        resources.0[CPUS] = to_dim(u64::from(held.cpus) * u64::from(cpu_weight));
        resources.0[MEMORY] = to_dim(held.memory_mb);
        for gres in &held.gres {
            let kind =
                gres.kind.as_deref().filter(|&kind| self.slots(&gres.name, Some(kind)).next().is_some());
            let mut left = gres.count;
            for slot in self.slots(&gres.name, kind) {
                let count = left.min(self.gres[slot].count);
                self.add_gres(&mut resources, slot, self.in_dim(slot, count));
                left -= count;
            }
        }
        NodeAlloc { resources, cpus: held.cpus, memory_mb: held.memory_mb }
    }

    pub fn resources(&self, alloc: &NodeAlloc) -> Resources {
        let taken = self.gres.iter().enumerate().filter(|(slot, _)| alloc.resources.0[FIRST_GRES + slot] > 0);
        let gres = taken.map(|(slot, &gres)| Gres {
            count: alloc.resources.0[FIRST_GRES + slot] as u64 * self.unit(slot),
            ..gres.clone()
        });
        Resources { cpus: alloc.cpus, memory_mb: alloc.memory_mb, gres: gres.collect() }
    }
}
