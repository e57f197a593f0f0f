//! The limits on a host list.

/// The most names that one list may stand for. A fuzzer would spend all its time on long ones.
pub const MAX_HOSTS: u64 = if cfg!(fuzzing) { 200 } else { 1_000_000 };
/// The most bytes in one name.
pub const MAX_NAME: usize = 255;
/// The most digits in a number, so that it fits a `u64`.
pub const MAX_DIGITS: usize = 18;
