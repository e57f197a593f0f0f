//! Slurm's side: the conf grammar, the snapshot readers and the command client.

pub mod client;
mod load;
pub mod snapshot;
pub mod units;
mod zone;

pub use load::{Loaded, Source, load, load_replies};
pub use zone::Zone;
