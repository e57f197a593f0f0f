//! One profile for each node.

use super::profile::Profile;
use crate::model::NodeId;
use crate::planner::node_classes::NodeClasses;
use crate::planner::resources::ResourceVec;

/// The free resources of every node over time. It changes through a `TimelineIndex`, which must follow it.
#[derive(Clone)]
pub struct Timeline(pub(super) Vec<Profile<ResourceVec>>);

impl Timeline {
    pub fn idle(classes: &NodeClasses) -> Self {
        let nodes = 0..classes.node_count() as NodeId;
        Self(nodes.map(|node| Profile::new(classes.of(node).capacity)).collect())
    }

    pub fn node(&self, node: NodeId) -> &Profile<ResourceVec> {
        &self.0[node as usize]
    }
}
