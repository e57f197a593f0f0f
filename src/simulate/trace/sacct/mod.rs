//! Reads the output of `sacct -P`.

mod header;
mod jobs;
mod row;

pub use header::{COMMAND, Header};
pub use jobs::read;
