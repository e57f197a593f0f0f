//! Says whether a live cluster is ready for `hetplan run`, and what would make it so.
//!
//! `site` asks the cluster, and is the only part that runs commands. The others judge what it found.

mod declines;
mod finding;
mod head_start;
mod preemption;
mod preemptor;
mod review;
mod site;
#[cfg(test)]
mod tests;

pub use finding::{Finding, Status};
pub use head_start::HeadStart;
pub use preemptor::{Change, changes};
pub use review::review;
pub use site::{Site, apply};
