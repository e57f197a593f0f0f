//! Turns job records into jobs.
//!
//! `entry` reads one record, with the help of `request`, `state` and `allocation`. `list` joins the
//! entries into jobs, and `usage` checks their allocations against what the nodes report.
//! A new field goes into the snapshot's `keys` and `parse::json_keys`, and is read in `request`.

mod allocation;
mod entry;
mod flags;
mod hidden;
mod list;
mod request;
mod state;
mod unsupported;
mod usage;

pub use entry::JobReader;
pub use hidden::{HIDDEN_SEGMENT, HiddenOptions};
pub use list::JobList;
pub use state::state_named;
pub use usage::resolve_allocations;
