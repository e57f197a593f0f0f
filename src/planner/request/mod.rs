//! What a component needs, resolved against one partition and its hardware.

mod admit;
mod alternative;
mod eligible;
mod geometry;
mod node_request;
mod set_rules;
mod sharing;
mod sockets;
mod topology;

pub use admit::{
    check_partition, magnetic_reservations, own_reservation, time_limit, time_min_limit, within_bounds,
};
pub use alternative::{Alternative, thresholds};
pub use eligible::{EligibleNodesCache, NodeFilter, NodeStates, has_features, tally};
pub use geometry::{Geometry, NodeShare, SIZE_FIGURES};
pub use node_request::{NodeDemand, RequestClass};
pub use set_rules::NodeSetRules;
pub use sharing::SharingKey;
pub use sockets::{Sockets, minds_sockets};
pub use topology::{Layout, TopologyIndex, TopologyLevel};
