//! The kinds of cause for which a job is left to Slurm.

use strum::{Display, VariantNames};

/// The `class` of a `declined` event. The names are public, in the log and in the metrics. They are stored as
/// text, so that a class from a newer hetplan can be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum DeclineClass {
    Cap,
    Unsupported,
    WillRun,
    OutOfScope,
    Paused,
    BackOff,
    LongGrace,
    EndsSoon,
    ExemptVictim,
    NearLimit,
    StaleSnapshot,
    /// The planning cycle ended before this job.
    NotReached,
    /// No victims would let it start now.
    NoFit,
}
