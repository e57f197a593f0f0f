//! The free resources of every node over time, and the indexes that make searching them fast.

mod bitmap;
mod counts;
mod dominance;
mod grid;
mod index;
mod nodes;
mod profile;
mod samples;
mod scratch;
mod sparse_mask;

pub use dominance::DominanceCache;
pub use grid::TimeGrid;
pub use index::{ALL, Direction, IndexFilter, Threshold, Thresholds, TimelineIndex};
pub use nodes::Timeline;
pub use profile::{PREFETCH_BATCH, Profile};
pub use scratch::{NodeCheck, Scratch};
pub use sparse_mask::{SparseMask, count_nodes, nodes_in};
