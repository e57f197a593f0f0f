//! Reads the output of `sacct -P`.

mod header;
mod jobs;
mod row;

pub use header::{COMMAND, SacctHeader};
pub use jobs::read;
