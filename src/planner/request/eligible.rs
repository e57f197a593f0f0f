//! The nodes that a component may use. Many components have the same, so each set is kept once.

use std::collections::BTreeSet;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::model::{Cluster, Constraint, FilterReason, NodeId, NodeSet, PartitionIdx, ReservationIdx};
use crate::planner::node_classes::{Mask, NodeClasses};
use crate::planner::timeline::{SparseMask, nodes_in};

pub struct EligibleNodes {
    pub id: u32,
    pub mask: Mask,
    pub sparse: SparseMask,
    pub count: u32,
    /// Its classes, ascending, each with its number of nodes.
    pub classes: Vec<(usize, u32)>,
}

/// Everything except hardware that decides which nodes of a partition a component may use.
///
/// Its sets are mostly empty. As vectors they would go to `memcmp`, which is slow on a dangling pointer.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct NodeFilter<'c> {
    pub partition: PartitionIdx,
    pub features: Vec<&'c Constraint>,
    pub excluded: BTreeSet<NodeId>,
    /// It is confined to the nodes of this reservation.
    pub reservation: Option<ReservationIdx>,
    /// Floating reservations that its time limit reaches into.
    pub floating: BTreeSet<ReservationIdx>,
    pub states: NodeStates,
}

/// Whether nodes that are out of service or stuck pass a filter.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum NodeStates {
    InService,
    Any,
}

#[derive(Clone, Default)]
pub struct EligibleNodesCache<'c> {
    admitted: FxHashMap<NodeFilter<'c>, Rc<EligibleNodes>>,
    narrowed: FxHashMap<(u32, Vec<usize>), Rc<EligibleNodes>>,
    made: u32,
}

/// Whether one node's features meet the constraint. Counts are a matter for the job as a whole.
pub fn has_features(features: &[String], constraint: &Constraint) -> bool {
    let holds = |inner: &Constraint| has_features(features, inner);
    match constraint {
        Constraint::Feature(name) => features.contains(name),
        Constraint::All(all) => all.iter().all(holds),
        Constraint::Any(any) | Constraint::Same(any) => any.iter().any(holds),
        Constraint::AtLeast(..) => true,
    }
}

impl NodeFilter<'_> {
    pub fn rules_out(&self, cluster: &Cluster, stuck: &NodeSet, node: NodeId) -> Option<FilterReason> {
        let reserves = |reservation: &ReservationIdx| cluster.reservations[*reservation].nodes.contains(node);
        let details = &cluster.nodes[node as usize];
        if self.excluded.contains(&node) {
            Some(FilterReason::Excluded)
        } else if self.reservation.is_some_and(|own| !reserves(&own)) {
            Some(FilterReason::OutsideReservation)
        } else if !self.features.iter().all(|constraint| has_features(&details.features, constraint)) {
            Some(FilterReason::Features)
        } else if self.floating.iter().any(reserves) {
            Some(FilterReason::Reserved)
        } else if self.states == NodeStates::Any {
            None
        } else if details.state.outage.is_some() {
            Some(FilterReason::OutOfService)
        } else {
            stuck.contains(node).then_some(FilterReason::Stuck)
        }
    }
}

impl<'c> EligibleNodesCache<'c> {
    pub fn admitted(
        &mut self,
        filter: &NodeFilter<'c>,
        cluster: &Cluster,
        classes: &NodeClasses,
        stuck: &NodeSet,
    ) -> Rc<EligibleNodes> {
        if let Some(eligible) = self.admitted.get(filter) {
            return Rc::clone(eligible);
        }
        let nodes = cluster.partitions[filter.partition].nodes.iter();
        let eligible =
            self.of(nodes.filter(|&node| filter.rules_out(cluster, stuck, node).is_none()), classes);
        self.admitted.insert(filter.clone(), Rc::clone(&eligible));
        eligible
    }

    /// The nodes of `eligible` that are of these classes, which must be ascending.
    pub fn narrowed(
        &mut self,
        eligible: &EligibleNodes,
        kept: Vec<usize>,
        classes: &NodeClasses,
    ) -> Rc<EligibleNodes> {
        let key = (eligible.id, kept);
        if let Some(eligible) = self.narrowed.get(&key) {
            return Rc::clone(eligible);
        }
        let nodes = eligible.iter().filter(|&node| key.1.binary_search(&classes.index_of(node)).is_ok());
        let narrowed = self.of(nodes, classes);
        self.narrowed.insert(key, Rc::clone(&narrowed));
        narrowed
    }

    pub fn of(&mut self, nodes: impl Iterator<Item = NodeId>, classes: &NodeClasses) -> Rc<EligibleNodes> {
        let mut mask = classes.no_nodes();
        let mut counts = vec![0; classes.all.len()];
        for node in nodes {
            mask.set(node as usize, true);
            counts[classes.index_of(node)] += 1;
        }
        let sparse =
            (0..).zip(mask.as_raw_slice().iter().copied()).filter(|&(_, nodes)| nodes != 0).collect();
        let count = counts.iter().sum();
        let classes = counts.into_iter().enumerate().filter(|&(_, count)| count > 0).collect();
        self.made += 1;
        Rc::new(EligibleNodes { id: self.made, mask, sparse, count, classes })
    }
}

impl EligibleNodes {
    pub fn iter(&self) -> impl Iterator<Item = NodeId> {
        nodes_in(&self.sparse)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.sparse.iter().any(|&(word, nodes)| other.mask.as_raw_slice()[word as usize] & nodes != 0)
    }
}

/// How many of `nodes` each reason rules out, in the order of first appearance, and how many are left.
pub fn tally(
    nodes: &NodeSet,
    reason: impl Fn(NodeId) -> Option<FilterReason>,
) -> (Vec<(FilterReason, u32)>, u32) {
    let mut counts: Vec<(FilterReason, u32)> = Vec::new();
    for reason in nodes.iter().filter_map(reason) {
        match counts.iter_mut().find(|(known, _)| *known == reason) {
            Some((_, count)) => *count += 1,
            None => counts.push((reason, 1)),
        }
    }
    let left = nodes.len() as u32 - counts.iter().map(|(_, count)| count).sum::<u32>();
    (counts, left)
}
