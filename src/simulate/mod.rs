//! Replays a workload through the planner, against a virtual cluster.
//!
//! A [`trace`] is read into a [`Workload`], which [`Mix`] may vary and [`screen`] fits to a cluster.
//! [`compare`] then plays each [`Scenario`] under a [`Policy`], and sums it up in [`Measures`].

mod chance;
mod faults;
pub mod machine;
mod measures;
mod mix;
mod policy;
mod scenario;
mod screen;
mod study;
#[cfg(test)]
mod tests;
pub mod trace;
mod workload;
mod world;

pub use faults::Faults;
pub use measures::{Costs, Measures, Waits, wait};
pub use mix::Mix;
pub use policy::Policy;
pub use scenario::{Conditions, Scenario};
pub use screen::screen;
pub use study::{Column, Comparison, Run, compare};
pub use workload::Workload;
pub use world::{Happening, Standing, Step};
