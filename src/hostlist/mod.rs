//! Slurm's host lists, such as `gpu[1-4,08]`.

mod expand;
mod fold;
#[cfg(test)]
mod tests;

pub use expand::{HostlistError, count, expand, for_each};
pub use fold::fold;

/// The most names that one list may stand for. A fuzzer would spend all its time on long ones.
pub const MAX_HOSTS: u64 = if cfg!(fuzzing) { 200 } else { 1_000_000 };
/// The most bytes in one name.
pub const MAX_NAME: usize = 255;
/// The most digits in a number, so that it fits a `u64`.
const MAX_DIGITS: usize = 18;
