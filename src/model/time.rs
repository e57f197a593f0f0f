//! Points in time and lengths of time.

/// A point in time, in Unix seconds.
pub type Time = i64;
/// A length of time.
pub type Seconds = i64;

/// Later than any real time, yet safe to add a few times over. Readers keep times within ±`NEVER`.
pub const NEVER: Time = 1 << 50;
/// The length planned for a job without a time limit, as in Slurm.
pub const UNLIMITED_RUN: Seconds = 365 * 86_400;
