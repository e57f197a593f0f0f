//! What Slurm's commands print about a cluster, as text or JSON.

mod live;
mod save;

pub use live::{Query, ask, capture};
pub use save::save;

/// The content of one file, or the output of one command.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply {
    /// A path, or the name to save it under.
    pub name: String,
    pub bytes: Vec<u8>,
}
