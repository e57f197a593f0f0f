//! Reads what Slurm's commands print about a cluster, as text or JSON, and hand-written scenarios.
//!
//! `files`, `live` and `queue` fetch the bytes. `parse` finds the records in them, and fills a `Record` for
//! each under scontrol's keys. One module for each kind of record turns that into the model, and
//! `assemble` puts the kinds together.

mod accounting;
mod assemble;
mod clock;
mod collection;
mod document;
mod fields;
mod files;
mod job;
mod keys;
mod live;
mod node;
mod notes;
mod parse;
mod parsed;
mod partition;
mod policy;
pub mod queue;
mod raw;
mod record;
mod reservation;
mod save;
#[cfg(test)]
mod tests;
mod topology;
mod values;

pub use assemble::{FORGED_LIST, TimeSources};
pub use collection::{HOW_TO_SAVE, RawSnapshot};
pub use document::{InputDocument, Reply};
pub use files::{read_file, read_paths};
pub use live::{Query, ask, capture, check_whole, release_in};
pub use parsed::ParsedJob;
pub use save::save;
