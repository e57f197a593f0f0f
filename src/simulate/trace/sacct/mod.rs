//! Reads the output of `sacct -P`.

mod dialect;
mod header;
mod jobs;
mod row;
mod spreadsheet;

pub use dialect::DELIMITERS;
pub use header::{COMMAND, SacctHeader};
pub use jobs::{UNREADABLE, read};
