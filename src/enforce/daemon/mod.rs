//! What makes a service of single passes: the loop, its timing, and its health.

pub mod dry_run;
mod followed;
pub mod health;
mod http;
mod monitor;
pub mod poll;
mod service;
pub mod standby;

pub use monitor::{Role, Sample};
pub use poll::{PollSchedule, sleep_until};
pub use service::{Frontend, serve};
