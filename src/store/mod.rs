//! The state directory: the ledger, the enforcer's records and the event log on disk.
//!
//! The state is one file that is only ever replaced whole, so a reader needs no lock, and a kill or
//! a full disk leaves the old state or the new. The files in `format-1/` fix the format: a test fails
//! if a change to any stored type alters it.

mod decline;
mod directory;
mod dry_run_event;
mod enforcer;
mod event;
mod file;
mod heartbeat;
mod histogram;
mod lease;
mod lease_token;
mod lock;
mod log;
mod log_file;
#[cfg(test)]
mod log_tests;
mod pass_totals;
mod rotation;
mod snapshots;
mod state;
mod state_file;
mod tally;
#[cfg(test)]
mod tests;

pub use decline::DeclineClass;
pub use directory::{StateStore, Store};
pub use dry_run_event::{Decision, DryRunEvent, LostRun};
pub use enforcer::{Deferral, IdleMeter, Mark, Preemption, ReservationSet, Restore, RunSettings};
pub use event::{CommitmentCost, CommitmentRecord, Event, EventKind, JobTimes, VictimOutcome, VictimRecord};
pub use file::replace;
pub use heartbeat::Heartbeat;
pub use histogram::{Histogram, PASS_BOUNDS, WAIT_BOUNDS};
pub use lease::{Lease, Renewal};
pub use log::Log;
pub use log_file::Query;
pub use pass_totals::PassTotals;
pub use snapshots::snapshot_name;
pub use state::{Owner, StoredState};
pub use tally::Tally;
