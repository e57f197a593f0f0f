//! Plays the scheduler forward from a moment, once.
//!
//! This is a far cheaper backfill than the planner's. A job starts only where single nodes have room for
//! it, but the future is counted by pool, only the first jobs of a partition get a backfill reservation,
//! and events that lie close together share a pass.

mod arrivals;
mod events;
mod nodes;
mod pass;
mod profile;
mod state;

pub use events::{play, start_at_once, start_by_limits};
