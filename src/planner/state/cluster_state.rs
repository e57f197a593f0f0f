//! The state that every search reads.

use std::ops::Range;
use std::rc::Rc;

use super::occupancy::Occupancy;
use super::running::RunningJobs;
use crate::model::{Cluster, IndexVec, NodeSet, PartitionIdx, Time};
use crate::planner::node_classes::NodeClasses;
use crate::planner::quotas::QuotaUsage;
use crate::planner::request::TopologyIndex;
use crate::planner::resources::NodeAssignment;
use crate::planner::timeline::{TimeGrid, Timeline};

/// The snapshot, with everything that the cycle has booked on it so far.
#[derive(Clone)]
pub struct ClusterState<'c> {
    pub cluster: &'c Cluster,
    pub grid: TimeGrid,
    pub classes: NodeClasses<'c>,
    pub topologies: IndexVec<PartitionIdx, Rc<TopologyIndex>>,
    pub timeline: Timeline,
    pub occupancy: Occupancy<'c>,
    pub running: RunningJobs,
    pub quota_usage: QuotaUsage,
    /// The nodes of all commitments.
    pub fenced: NodeSet,
    /// Of those, the ones that the commitments of jobs of one node may share.
    pub shared_fences: NodeSet,
    /// Nodes that never cleared after a preemption.
    pub stuck: NodeSet,
    /// The points of the grid at which some booking ends, ascending.
    pub(super) end_times: Vec<Time>,
}

impl ClusterState<'_> {
    /// The first point of the grid after `time` at which resources come free. A request that does not
    /// fit at `time` cannot fit before then.
    pub fn next_end_after(&self, time: Time) -> Time {
        let next = self.end_times.partition_point(|&end| end <= time);
        self.end_times.get(next).copied().unwrap_or(Time::MAX)
    }

    /// The span from now until `end`. It is never empty, because an overdue job still has its nodes.
    pub(super) fn span_until(&self, end: Time) -> Range<Time> {
        self.grid.now..end.max(self.grid.now + 1)
    }

    /// All resources of the nodes in the state COMPLETING, on which Slurm starts no job.
    pub(super) fn completing_nodes(&self) -> Vec<NodeAssignment> {
        let completing = (0..).zip(&self.cluster.nodes).filter(|(_, node)| node.state.completing);
        completing.map(|(node, _)| self.classes.whole_node(node)).collect()
    }
}
