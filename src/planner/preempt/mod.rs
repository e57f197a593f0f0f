//! Chooses the least harmful running jobs whose preemption lets every component of a job start.

mod branch;
mod choose;
mod cover;
mod harm;
mod node_set;
mod preemptees;
mod problem;
mod simulator;
mod subsets;

pub use choose::{VictimSet, choose_victims};
pub use preemptees::{PreempteeCache, When, shield};
