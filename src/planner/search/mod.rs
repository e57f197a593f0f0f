//! The earliest start of a job: `start` asks `job`, which asks `component`, which asks `offers`.

mod component;
mod job;
mod offers;
mod query;
mod start;

pub use query::StartQuery;
pub use start::{JobPreemptees, ProposedStart, StartSearch};
