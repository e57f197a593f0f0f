//! The whole loop against a model of the controller.

mod schedules;
mod slurmctld;
mod stories;
mod world;
