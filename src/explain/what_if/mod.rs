//! Imagined changes to a cluster, and what they move in its plan.

mod compare;
mod edit;
#[cfg(test)]
mod tests;

pub use compare::{Comparison, Move, Shift};
pub use edit::{cancel, drain, follow_preempt_mode};
