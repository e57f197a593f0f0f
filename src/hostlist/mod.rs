//! Slurm's host lists, such as `gpu[1-4,08]`.

mod expand;
mod fold;
mod limits;
#[cfg(test)]
mod tests;

pub use expand::{HostlistError, count, expand, for_each};
pub use fold::fold;
pub use limits::{MAX_HOSTS, MAX_NAME};
