//! A job with `--exclusive=topo` shares no base block or leaf switch with another job.

use std::ops::Range;

use super::cluster_state::ClusterState;
use super::occupancy::Holder;
use crate::model::{JobIdx, NodeId, NodeSet, Time};
use crate::planner::request::{Alternative, SharingKey};
use crate::planner::resources::NodeAssignment;

impl ClusterState<'_> {
    /// What a job on `own` keeps from the others, if that is more than it uses: all of every node of its units.
    pub(super) fn blocked_by(
        &self,
        sharing: &SharingKey,
        own: &[NodeAssignment],
    ) -> Option<Vec<NodeAssignment>> {
        let nodes = || own.iter().map(|on| on.node).collect::<NodeSet>();
        let partition = self.cluster.partitions.get(sharing.partition)?;
        let neighbours = self.cluster.blocked_nodes(partition, sharing.mode, nodes)?;
        let mut all = own.to_vec();
        all.iter_mut().for_each(|on| on.alloc.resources = self.classes.of(on.node).capacity);
        all.extend(neighbours.iter().map(|node| self.classes.whole_node(node)));
        all.sort_unstable_by_key(|on| on.node);
        Some(all)
    }

    /// If `alt` needs the node's unit to itself, when the last job that is there during `span` leaves.
    pub fn unit_busy_until(
        &self,
        alt: &Alternative,
        node: NodeId,
        span: &Range<Time>,
        is_gone: impl Fn(JobIdx) -> bool,
    ) -> Option<Time> {
        let busy_until = |node| {
            let running = self.running.on(node).filter(|(record, _)| !is_gone(record.job));
            let others = self.occupancy.on(node).filter(|(booking, _)| {
                matches!(booking.holder, Holder::Planned(_) | Holder::Committed(_) | Holder::UnexplainedUse)
                    && booking.span.start < span.end
            });
            running.map(|(record, _)| record.end).chain(others.map(|(booking, _)| booking.span.end)).max()
        };
        let units = alt.set_rules.whole_units.as_ref()?;
        units.unit_of(node).filter_map(busy_until).max().filter(|&end| end > span.start)
    }
}
