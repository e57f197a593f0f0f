//! The alternatives of a pending job: the partitions, reservations and features with which it could run.

mod builder;
mod job;
mod pending_reason;
mod within_limits;

pub use builder::AlternativeBuilder;
pub use job::JobAlternative;
pub use pending_reason::blocked_reason;
