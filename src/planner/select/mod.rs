//! Chooses nodes for the components of a job, from what the nodes offer at one start time.

mod component;
mod cover;
mod flow;
mod joint;
mod node_set;
mod offer;

pub use component::suffices;
pub use flow::assign;
pub use joint::{SelectFailure, Selection, select_nodes};
pub use offer::{Offer, Rank, offers_when_empty};
