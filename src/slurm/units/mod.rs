//! The values that Slurm spells alike in its conf, its output and its options.
//!
//! An error is a cause that quotes the text; the caller adds the place.

mod amount;
mod constraint;
mod dependency;
mod gres;
mod preempt;
mod tasks;
#[cfg(test)]
mod tests;
mod text;
mod time;

pub use amount::{count, license_list, megabytes, tres};
pub use constraint::constraint;
pub use dependency::dependency;
pub use gres::{gpu_indices, gpu_sockets, gres_list, ids, node_gres, requested_gres};
pub use preempt::preempt_mode;
pub use tasks::task_set;
pub use text::{Parsed, is_absent, is_among, is_listed, quoted};
pub use time::{duration, format_duration, time_limit};
