//! The nodes that a component may use. Many components have the same, so each such field is kept once.

use std::collections::BTreeSet;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::model::{Cluster, Constraint, FilterReason, NodeId, NodeSet};
use crate::planner::inventory::{Inventory, Mask};
use crate::planner::timeline::{Words, nodes_in};

pub struct Field {
    pub id: u32,
    pub mask: Mask,
    pub words: Words,
    pub count: u32,
    /// Its classes, ascending, each with its number of nodes.
    pub classes: Vec<(usize, u32)>,
}

/// All that decides which nodes of a partition are open to a component, but their hardware.
///
/// Its sets are mostly empty. As vectors they would go to `memcmp`, which is slow on a dangling pointer.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Admission<'c> {
    pub partition: usize,
    pub features: Vec<&'c Constraint>,
    pub excluded: BTreeSet<NodeId>,
    /// It is confined to the nodes of this reservation.
    pub reservation: Option<usize>,
    /// Floating reservations that its time limit reaches into.
    pub floating: BTreeSet<usize>,
    /// Nodes count even while they are out of service.
    pub in_any_state: bool,
}

#[derive(Default)]
pub struct Fields<'c> {
    admitted: FxHashMap<Admission<'c>, Rc<Field>>,
    narrowed: FxHashMap<(u32, Vec<usize>), Rc<Field>>,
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

impl Admission<'_> {
    pub fn rules_out(&self, cluster: &Cluster, stuck: &NodeSet, node: NodeId) -> Option<FilterReason> {
        let reserves = |reservation: &usize| cluster.reservations[*reservation].nodes.contains(node);
        let details = &cluster.nodes[node as usize];
        if self.excluded.contains(&node) {
            Some(FilterReason::Excluded)
        } else if self.reservation.is_some_and(|own| !reserves(&own)) {
            Some(FilterReason::OutsideReservation)
        } else if !self.features.iter().all(|constraint| has_features(&details.features, constraint)) {
            Some(FilterReason::Features)
        } else if self.floating.iter().any(reserves) {
            Some(FilterReason::Reserved)
        } else if self.in_any_state {
            None
        } else if details.state.outage.is_some() {
            Some(FilterReason::OutOfService)
        } else {
            stuck.contains(node).then_some(FilterReason::Stuck)
        }
    }
}

impl<'c> Fields<'c> {
    pub fn admitted(
        &mut self,
        admission: &Admission<'c>,
        cluster: &Cluster,
        inventory: &Inventory,
        stuck: &NodeSet,
    ) -> Rc<Field> {
        if let Some(field) = self.admitted.get(admission) {
            return Rc::clone(field);
        }
        let nodes = cluster.partitions[admission.partition].nodes.iter();
        let field =
            self.of(nodes.filter(|&node| admission.rules_out(cluster, stuck, node).is_none()), inventory);
        self.admitted.insert(admission.clone(), Rc::clone(&field));
        field
    }

    /// The nodes of `field` that are of these classes, which must be ascending.
    pub fn narrowed(&mut self, field: &Field, classes: Vec<usize>, inventory: &Inventory) -> Rc<Field> {
        let key = (field.id, classes);
        if let Some(field) = self.narrowed.get(&key) {
            return Rc::clone(field);
        }
        let nodes =
            nodes_in(&field.words).filter(|&node| key.1.binary_search(&inventory.class_index(node)).is_ok());
        let narrowed = self.of(nodes, inventory);
        self.narrowed.insert(key, Rc::clone(&narrowed));
        narrowed
    }

    pub fn of(&mut self, nodes: impl Iterator<Item = NodeId>, inventory: &Inventory) -> Rc<Field> {
        let mut mask = inventory.no_nodes();
        let mut counts = vec![0; inventory.classes.len()];
        for node in nodes {
            mask.set(node as usize, true);
            counts[inventory.class_index(node)] += 1;
        }
        let words = (0..).zip(mask.as_raw_slice().iter().copied()).filter(|&(_, nodes)| nodes != 0).collect();
        let count = counts.iter().sum();
        let classes = counts.into_iter().enumerate().filter(|&(_, count)| count > 0).collect();
        self.made += 1;
        Rc::new(Field { id: self.made, mask, words, count, classes })
    }
}

impl Field {
    pub fn overlaps(&self, other: &Self) -> bool {
        self.words.iter().any(|&(word, nodes)| other.mask.as_raw_slice()[word as usize] & nodes != 0)
    }
}
