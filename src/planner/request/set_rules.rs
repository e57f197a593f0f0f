//! Rules about a component's nodes as a set: required nodes, feature counts, contiguity and the network.

use std::rc::Rc;

use super::topology::TopologyIndex;
use crate::model::{Cluster, Constraint, NodeId, Partition, Request};

#[derive(Clone, Default)]
pub struct NodeSetRules<'c> {
    pub required: Vec<NodeId>,
    /// `a*2`: at least this many nodes with each feature.
    pub counts: Vec<(u32, &'c Constraint)>,
    pub contiguous: bool,
    pub topology: Option<Rc<TopologyIndex>>,
    pub leaf_switches: Option<u32>,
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
        max_nodes: u32,
    ) -> Self {
        let mut counts = Vec::new();
        constraint.into_iter().for_each(|constraint| collect_counts(constraint, &mut counts));
        let is_pool = request.required_nodes.len() > u64::from(max_nodes);
        let opts_out = topology.is_tree() && cluster.settings.topology_optional && request.switches.is_none();
        let is_moot = topology.levels.is_empty() || (topology.is_connected && max_nodes == 1);
        Self {
            required: request.required_nodes.iter().filter(|_| !is_pool).collect(),
            counts,
            contiguous: request.contiguous && max_nodes > 1 && !partition.chooses_by_load(&cluster.settings),
            topology: (!opts_out && !is_moot).then(|| Rc::clone(topology)),
            leaf_switches: None,
        }
    }

    /// The rules by which enough nodes may still not do.
    pub fn rules(&self) -> impl Iterator<Item = &'static str> + use<> {
        let rules = [
            (!self.required.is_empty(), "--nodelist"),
            (!self.counts.is_empty(), "the counts in --constraint"),
            (self.contiguous, "--contiguous"),
            (self.leaf_switches.is_some(), "--switches"),
            (self.topology.as_ref().is_some_and(|topology| !topology.is_connected), "the topology"),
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
