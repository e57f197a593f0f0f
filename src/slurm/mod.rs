//! Reads Slurm's configuration, output and options, and runs its commands.

pub mod client;
pub mod conf;
pub mod history;
pub mod key_value;
mod load;
pub mod release;
mod request_options;
pub mod sbatch;
pub mod snapshot;
pub mod spelling;
pub mod units;
mod zone;

pub use load::{Loaded, Source, capture, conf_of, load, load_both_ways, load_replies, wall_clock};
pub use request_options::request_options;
pub use zone::Zone;
