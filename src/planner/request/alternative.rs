//! One alternative for a component: a partition, the eligible nodes there, and what it needs on them.

use std::ops::RangeInclusive;
use std::rc::Rc;

use super::eligible::{EligibleNodes, NodeFilter};
use super::geometry::{Geometry, NodeShare};
use super::node_request::NodeDemand;
use super::set_rules::NodeSetRules;
use super::sharing::SharingKey;
use crate::model::{
    Cluster, Component, FilterReason, Job, NodeId, NodeSet, Partition, Reservation, Seconds, Time,
};
use crate::planner::node_classes::NodeClasses;
use crate::planner::resources::CPUS;
use crate::planner::timeline::{ALL, Thresholds};

#[derive(Clone)]
pub struct Alternative<'c> {
    pub cluster: &'c Cluster,
    pub job: &'c Job,
    pub component: &'c Component,
    pub sharing: SharingKey<'c>,
    pub filter: NodeFilter<'c>,
    pub geometry: Geometry<'c>,
    /// Only nodes that hold the minimum share when empty.
    pub eligible: Rc<EligibleNodes>,
    /// What the minimum share takes on each class of `eligible`, in that order.
    pub demands: Vec<NodeDemand>,
    pub thresholds: Thresholds,
    pub set_rules: NodeSetRules<'c>,
    pub duration: Seconds,
    /// The start times at which this alternative may be used.
    pub starts: RangeInclusive<Time>,
}

pub fn thresholds(eligible: &EligibleNodes, demands: &[NodeDemand], classes: &NodeClasses) -> Thresholds {
    let mut least = [ALL; 3];
    for (&(class, _), demand) in eligible.classes.iter().zip(demands) {
        for (dim, least) in least.iter_mut().enumerate() {
            let (wanted, has) = (demand.alloc.resources.0[dim], classes.all[class].capacity.0[dim]);
            *least = (*least).min(if wanted >= has && has > 0 { ALL } else { wanted });
        }
    }
    // With every CPU free, the other dimensions have nothing to add.
    if least[CPUS] == ALL { [ALL, 0, 0] } else { least }
}

impl<'c> Alternative<'c> {
    pub fn partition(&self) -> &'c Partition {
        &self.cluster.partitions[self.sharing.partition]
    }

    /// What the minimum share takes on an eligible node.
    pub fn min_demand(&self, classes: &NodeClasses, node: NodeId) -> &NodeDemand {
        match self.demands.as_slice() {
            [only] => only,
            demands => {
                let class = classes.index_of(node);
                &demands[self.eligible.classes.partition_point(|&(other, _)| other < class)]
            }
        }
    }

    /// What `share` takes on an eligible node, if the node can hold it.
    pub fn demand(&self, classes: &NodeClasses, node: NodeId, share: NodeShare) -> Option<NodeDemand> {
        match share == self.geometry.min_share() {
            true => Some(*self.min_demand(classes, node)),
            false => self.geometry.demand(classes.of(node), share),
        }
    }

    pub fn reservation(&self) -> Option<&'c Reservation> {
        self.sharing.reservation.map(|own| &self.cluster.reservations[own])
    }

    /// Why a node could not serve it even when empty. A lack of hardware is named before the node's state.
    pub fn rules_out(&self, classes: &NodeClasses, stuck: &NodeSet, node: NodeId) -> Option<FilterReason> {
        let NodeShare { tasks, job_gres } = self.geometry.min_share();
        let hardware = || self.geometry.node_request.demand(classes.of(node), tasks, job_gres).err();
        match self.filter.rules_out(self.cluster, stuck, node) {
            state @ (None | Some(FilterReason::OutOfService | FilterReason::Stuck)) => hardware().or(state),
            other => other,
        }
    }

    pub fn fills_its_nodes(&self) -> bool {
        self.thresholds[CPUS] == ALL
    }
}
