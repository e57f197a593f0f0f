//! The pure core: a snapshot and a ledger go in, a plan and the next ledger come out. It reads no clock
//! and no file, and no result depends on the order of a hash map.
//!
//! A search takes `&ClusterState` and `&mut Caches`, and returns a `JobBooking`. Only the cycle, which
//! applies bookings, and the revalidation of commitments before it, hold the state mutably.

mod alternatives;
mod backfill_limits;
mod budget;
mod commitments;
mod cycle;
mod decide;
mod demands;
mod dependencies;
mod diagnosis;
mod node_classes;
mod notes;
mod order;
mod paused;
mod preempt;
mod quotas;
mod request;
mod resources;
mod search;
mod select;
mod state;
#[cfg(test)]
mod tests;
mod timeline;

pub use budget::{BudgetCheck, budget};
pub use commitments::{release, stored_placements};
pub use decide::COMMIT_AHEAD;
pub use demands::{ComponentDemand, Demands, JobDemand, NodeAmounts, QuotaClaim, demands};
pub use order::queue;
pub use paused::PausedCycle;
pub use request::time_limit;
pub use state::is_freshly_completing;

use crate::model::{Cluster, JobIdx, Ledger, Plan, Policy, Time};
use cycle::Cycle;

/// Plans the whole queue, and returns the plan with the ledger for the next cycle.
pub fn cycle(
    cluster: &Cluster,
    policy: &Policy,
    ledger: &Ledger,
    now: Time,
    check: BudgetCheck,
) -> (Plan, Ledger) {
    partial_cycle(cluster, policy, ledger, now, check, &|_| true)
}

/// As `cycle`, but it ends with the last job that `is_needed`. The jobs behind that one get no entry.
pub fn partial_cycle(
    cluster: &Cluster,
    policy: &Policy,
    ledger: &Ledger,
    now: Time,
    check: BudgetCheck,
    is_needed: &dyn Fn(JobIdx) -> bool,
) -> (Plan, Ledger) {
    let mut cycle = Cycle::begin(cluster, policy, ledger, now, budget::Budget::new(check));
    cycle.plan_queue(is_needed);
    cycle.end(ledger)
}
