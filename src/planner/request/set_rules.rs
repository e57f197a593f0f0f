//! Rules about a component's nodes as a set: required nodes, feature counts, contiguity and the network.

use std::rc::Rc;

use super::topology::{Layout, TopologyIndex};
use crate::model::{Cluster, Constraint, NodeId, NodeSet, Partition, Request};

#[derive(Clone, Default)]
pub struct NodeSetRules<'c> {
    pub required: Vec<NodeId>,
    /// `a*2`: at least this many nodes with each feature.
    pub counts: Vec<(u32, &'c Constraint)>,
    pub contiguous: bool,
    pub topology: Option<Rc<TopologyIndex>>,
    pub leaf_switches: Option<u32>,
    /// `--segment`, where there are blocks.
    pub segment: Option<u32>,
    /// Slurm sizes a job's blocks by the fewest nodes that it asks for, however many its tasks need.
    fewest_asked: u32,
    /// `--exclusive=topo`: it needs these base blocks or leaf switches to itself.
    pub whole_units: Option<Rc<TopologyIndex>>,
    /// In a repair, the nodes that it has already. The rules hold for them and the new ones together.
    pub kept: NodeSet,
}

fn collect_counts<'c>(constraint: &'c Constraint, counts: &mut Vec<(u32, &'c Constraint)>) {
    match constraint {
        Constraint::AtLeast(count, inner) => counts.push((*count, inner)),
        Constraint::All(all) => all.iter().for_each(|inner| collect_counts(inner, counts)),
        _ => {}
    }
}

impl<'c> NodeSetRules<'c> {
    pub fn new(
        cluster: &Cluster,
        topology: &Rc<TopologyIndex>,
        request: &Request,
        partition: &Partition,
        constraint: Option<&'c Constraint>,
        (min_nodes, max_nodes): (u32, u32),
    ) -> Self {
        let mut counts = Vec::new();
        constraint.into_iter().for_each(|constraint| collect_counts(constraint, &mut counts));
        let is_pool = request.required_nodes.len() > u64::from(max_nodes);
        // Blocks override --contiguous, which overrides a tree.
        let may_be_contiguous = !topology.of_blocks && !partition.chooses_by_load(&cluster.settings);
        let contiguous = request.contiguous && may_be_contiguous && !request.spread_job;
        let is_optional = cluster.settings.topology_optional && request.switches.is_none();
        let opts_out = topology.is_tree() && (is_optional || contiguous || request.spread_job);
        let takes_units = partition.takes_whole_topology(request.sharing) && !topology.levels.is_empty();
        let is_moot = topology.levels.is_empty() || (topology.is_connected && max_nodes == 1);
        Self {
            required: request.required_nodes.iter().filter(|_| !is_pool).collect(),
            counts,
            contiguous: contiguous && max_nodes > 1,
            topology: (!opts_out && !is_moot).then(|| Rc::clone(topology)),
            leaf_switches: None,
            segment: request.segment.filter(|_| topology.of_blocks),
            fewest_asked: min_nodes,
            whole_units: takes_units.then(|| Rc::clone(topology)),
            kept: NodeSet::new(),
        }
    }

    /// Where the topology lets its nodes lie. `None` if nowhere, or if there is no topology.
    pub fn layout(&self) -> Option<Layout<'_>> {
        let (topology, nodes) = (self.topology.as_ref()?, self.fewest_asked);
        if !topology.of_blocks {
            let parts = self.leaf_switches.map(|most| (&topology.levels[0], most));
            return Some(Layout { segments: 1, levels: &topology.levels, parts });
        }
        // With several segments, Slurm takes a --nodelist only if it names all nodes.
        let names_some = self.kept.is_empty() && (1..nodes as usize).contains(&self.required.len());
        topology.block_layout(nodes, self.segment).filter(|layout| layout.segments == 1 || !names_some)
    }

    pub fn topology_binds(&self) -> bool {
        self.topology.as_ref().is_some_and(|topology| !topology.is_connected || self.leaf_switches.is_some())
    }

    /// The nodes that no other job or component may use if this one has `node`.
    pub fn claimed_with(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        self.whole_units.iter().flat_map(move |units| units.unit_of(node)).chain([node])
    }

    /// The rules for the nodes that are to join `kept`.
    pub fn keeping(&self, kept: &NodeSet) -> Self {
        let mut rules = self.clone();
        if !self.only_requires() {
            rules.kept.clone_from(kept);
        }
        rules.required.retain(|&node| !kept.contains(node));
        rules
    }

    /// The rules by which enough nodes may still not do.
    pub fn rules(&self) -> impl Iterator<Item = &'static str> + use<> {
        let rules = [
            (!self.required.is_empty(), "--nodelist"),
            (!self.counts.is_empty(), "the counts in --constraint"),
            (self.contiguous, "--contiguous"),
            (self.leaf_switches.is_some(), "--switches"),
            (self.topology.as_ref().is_some_and(|topology| !topology.is_connected), "the topology"),
            (self.segment.is_some(), "--segment"),
            (self.whole_units.is_some(), "--exclusive=topo"),
        ];
        rules.into_iter().filter_map(|(applies, rule)| applies.then_some(rule))
    }

    pub fn is_binding(&self) -> bool {
        self.rules().next().is_some()
    }

    /// Nothing but its required nodes restricts the choice.
    pub fn only_requires(&self) -> bool {
        !Self { required: Vec::new(), ..self.clone() }.is_binding()
    }

    pub fn is_empty(&self) -> bool {
        self.topology.is_none() && !self.is_binding()
    }

    pub fn is_required(&self, node: NodeId) -> bool {
        self.required.binary_search(&node).is_ok()
    }
}
