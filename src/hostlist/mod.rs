//! Slurm's host lists, such as `gpu[1-4,08]`.

mod expand;
mod fold;
#[cfg(test)]
mod tests;

pub use expand::{HostlistError, MAX_HOSTS, MAX_NAME, count, expand, for_each};
pub use fold::fold;
