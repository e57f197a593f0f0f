//! Hypothetical changes to a cluster, and how they change its plan.

mod compare;
mod edit;
#[cfg(test)]
mod tests;

pub use compare::{DiffKind, JobDiff, PlanDiff};
pub use edit::{cancel, drain, follow_preempt_mode};
