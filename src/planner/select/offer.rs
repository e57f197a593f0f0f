//! What one node can give a component, and how it ranks among the others.

use std::ops::Range;

use crate::model::{NodeId, Time};
use crate::planner::node_classes::NodeClasses;
use crate::planner::request::{Alternative, NodeShare, Sockets};
use crate::planner::resources::{CPUS, GPUS, MEMORY, ResourceVec};
use crate::planner::state::{ClusterState, Leaving, NOBODY};

#[derive(Clone, Copy, Debug)]
pub struct Offer {
    pub rank: Rank,
    pub free: ResourceVec,
    /// The largest share that fits on the node.
    pub share: NodeShare,
}

/// Lower is better: weight, then the tightest fit, then the order of the conf.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub cost: u64,
    fit: u64,
    pub node: NodeId,
}

impl Offer {
    /// What an eligible node offers when it has `free`, of which at most `open_cpus` may be used.
    pub fn of(
        alt: &Alternative,
        classes: &NodeClasses,
        node: NodeId,
        free: ResourceVec,
        open_cpus: u32,
    ) -> Option<Self> {
        Self::on_sockets(alt, classes, node, free, open_cpus, None)
    }

    fn on_sockets(
        alt: &Alternative,
        classes: &NodeClasses,
        node: NodeId,
        mut free: ResourceVec,
        open_cpus: u32,
        sockets: Option<&Sockets>,
    ) -> Option<Self> {
        let (demand, class) = (alt.min_demand(classes, node), classes.of(node));
        if !demand.fits(&free) || demand.alloc.cpus > open_cpus {
            return None;
        }
        let mut share = alt.geometry.min_share();
        let node_request = &alt.geometry.node_request;
        if sockets.is_some_and(|free| !node_request.meets_sockets(class, free, share.tasks, share.job_gres)) {
            return None;
        }
        if !alt.geometry.is_fixed() {
            share = alt.geometry.max_share(class, &free, sockets);
            while alt.geometry.demand(class, share).is_some_and(|demand| demand.alloc.cpus > open_cpus) {
                if share.tasks > alt.geometry.tasks.least { share.tasks -= 1 } else { share.job_gres -= 1 }
            }
        }
        free.0 = free.0.map(|amount| amount.max(0));
        let fit = if alt.partition().chooses_by_load(&alt.cluster.settings) {
            let has = class.capacity.0[CPUS].max(1) as u64;
            (has.saturating_sub(free.0[CPUS] as u64) << 20) / has
        } else {
            let left = |dim: usize, bits: u32| {
                ((free.0[dim] - demand.alloc.resources.0[dim]) as u64).min((1 << bits) - 1)
            };
            left(GPUS, 10) << 54 | left(CPUS, 27) << 27 | left(MEMORY, 27)
        };
        let details = &alt.cluster.nodes[node as usize];
        let cost = u64::from(details.state.powered_down) << 33 | u64::from(details.weight) << 1;
        Some(Self { rank: Rank { cost, fit, node }, free, share })
    }

    /// As `of`, under the rules for sharing the node with the jobs that are on it during `span`.
    pub fn during(
        state: &ClusterState,
        alt: &Alternative,
        node: NodeId,
        free: ResourceVec,
        span: Range<Time>,
        leaving: Option<Leaving>,
    ) -> Option<Self> {
        let is_gone = leaving.map_or(NOBODY, |leaving| leaving.is_gone);
        if state.unit_busy_until(alt, node, &span, is_gone).is_some() {
            return None;
        }
        let open_cpus = state.occupancy.cpus_open_to(&alt.sharing, node, &span, is_gone);
        let mut offer = match alt.geometry.node_request.class.sockets.bear_on(state.classes.of(node)) {
            false => Self::of(alt, &state.classes, node, free, open_cpus)?,
            true => {
                let mut sockets = state.free_sockets(alt, node, &span, leaving);
                // However the unknown cores lie, no socket has more free than the node.
                let all =
                    (free.0[CPUS].max(0) as u32).checked_div(alt.geometry.node_request.class.cpu_weight);
                sockets.iter_mut().for_each(|socket| socket.cpus = socket.cpus.min(all.unwrap_or(u32::MAX)));
                Self::on_sockets(alt, &state.classes, node, free, open_cpus, Some(&sockets))?
            }
        };
        if state.cluster.settings.backfill.busy_nodes {
            offer.rank.cost |= u64::from(state.occupancy.is_idle_until_later(node, span.start));
        }
        Some(offer)
    }

    pub fn node(&self) -> NodeId {
        self.rank.node
    }
}

pub fn offers_when_empty(alt: &Alternative, classes: &NodeClasses) -> Vec<Offer> {
    let partition_cap = alt.partition().cpu_cap(&alt.cluster.settings);
    let offer = |node| {
        let partition_cap = partition_cap.map(|cap| alt.sharing.cpus_under_cap(alt.cluster, node, cap));
        let caps = partition_cap.into_iter().chain(alt.sharing.reserved_cpus(alt.cluster, node));
        Offer::of(alt, classes, node, classes.of(node).capacity, caps.min().unwrap_or(u32::MAX))
    };
    alt.eligible.iter().filter_map(offer).collect()
}
