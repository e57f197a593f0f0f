//! What makes a service of single passes: the loop, its timing, and its health.

mod archive;
pub mod dry_run;
pub mod health;
pub mod poll;
mod service;
mod sleep;

pub use poll::PollSchedule;
pub use service::{Daemon, Frontend};
pub use sleep::sleep_until;
