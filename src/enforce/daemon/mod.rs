//! What makes a service of single passes: the loop, its timing, and its health.

pub mod dry_run;
pub mod health;
pub mod poll;
mod service;

pub use poll::{PollSchedule, sleep_until};
pub use service::{Frontend, serve};
