//! A shortcut for a machine of equal nodes on which every job takes whole ones, as in public logs.
//!
//! There a node is either free or not, so the planner's starts and nodes can be worked out on bit sets, at a small
//! share of its cost. The choice of victims, and every change to the ledger, is left to the planner itself.
//! `tests/shortcuts.rs` holds the two to the same results.

mod active;
mod bits;
mod busy;
mod commitments;
mod cycle;
mod machine;

pub use cycle::WholeNodes;
