//! Reads the jobs of a live cluster so that no user can forge them, and so that it costs what has changed.
//!
//! squeue spends a millisecond on each job that it prints as JSON. So `listing` takes the whole queue in
//! columns, `records` fetches chosen jobs as JSON, and `cache` keeps those until their columns change.
//! `segments` finds the one option that some releases show in neither. `supplement` serves the commands that
//! read the jobs as text.

mod cache;
mod listing;
mod records;
mod segments;
mod squeue;
pub mod supplement;
#[cfg(test)]
mod tests;

pub use cache::{JobCache, JobRecords, Wanted};
#[cfg(test)]
pub use listing::tests::listed;
pub use listing::{ListedJob, list};
pub use records::fetch;
pub use segments::{SegmentCache, lacks_segment};
pub use squeue::Squeue;
