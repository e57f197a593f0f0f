//! Everything that is booked so far in a cycle, and the caches that searches derive from it.

mod caches;
mod cluster_state;
mod job_booking;
mod load;
mod occupancy;
mod open;
mod oversubscribe;
mod reservations;
mod running;
mod update;
mod views;
mod whole_topology;

pub use caches::Caches;
pub use cluster_state::ClusterState;
pub use job_booking::{ComponentAlloc, JobBooking};
pub use occupancy::{Booking, Holder, NOBODY};
pub use open::Leaving;
pub use reservations::{occurrences, opens_nodes_of};
pub use running::{Preemptees, RunningRecord, is_freshly_completing};
pub use views::{ViewCache, ViewKey};
