//! The pure core: a snapshot and a ledger go in, a plan and the next ledger come out. It reads no clock
//! and no file, and no result depends on the order of a hash map.
//!
//! A search takes `&ClusterState` and `&mut Caches`, and returns a `Statement`. Only the cycle, which
//! applies statements, and the revalidation of commitments before it, hold the state mutably.
//!
//! Each module imports only those listed after it:
//!
//! - `cycle`: one pass over the queue, which applies each decision.
//! - `diagnosis`: why one job waits, for `hetplan explain`.
//! - `notes`: what a plan assumed or left out.
//! - `order`: the order of the queue.
//! - `dependencies`: when a job becomes eligible.
//! - `backfill_limits`: the `bf_*` limits on tests, starts and backfill reservations.
//! - `decide`: whether one job starts now, preempts, gets a later start, or is skipped.
//! - `commitments`: the stored plans of preemptors, which are made, kept, repaired and released.
//! - `preempt`: the least harmful set of victims.
//! - `search`: the earliest start of a job.
//! - `alternatives`: the partitions, reservations and features with which a job could run.
//! - `select`: the choice of nodes at one start time.
//! - `state`: everything that is booked so far, and the caches that searches fill.
//! - `quotas`: licenses, array throttles and accounting limits.
//! - `request`: what a component needs, resolved against a partition and its hardware.
//! - `timeline`: free resources over time. It knows no job.
//! - `node_classes`: nodes grouped by hardware.
//! - `resources`: the resources of one node as a vector.
//! - `budget`: when a cycle must stop.

mod alternatives;
mod backfill_limits;
mod budget;
mod commitments;
mod cycle;
mod decide;
mod dependencies;
mod diagnosis;
mod node_classes;
mod notes;
mod order;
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
pub use commitments::release;

use crate::model::{Cluster, Diagnosis, JobId, Ledger, Plan, Policy, Time};
use cycle::Cycle;

/// Plans the whole queue, and returns the plan with the ledger for the next cycle.
pub fn cycle(
    cluster: &Cluster,
    policy: &Policy,
    ledger: &Ledger,
    now: Time,
    check: BudgetCheck,
) -> (Plan, Ledger) {
    let mut cycle = Cycle::begin(cluster, policy, ledger, now, budget::Budget::new(check));
    cycle.plan_queue();
    cycle.end(ledger)
}

/// Plans the queue down to `job`, ignoring the budget and the `bf_max_job_*` limits. If the job is
/// pending, its entry is the last of the plan.
pub fn diagnose(
    cluster: &Cluster,
    policy: &Policy,
    ledger: &Ledger,
    now: Time,
    job: JobId,
) -> (Plan, Diagnosis) {
    let mut cycle = Cycle::begin(cluster, policy, ledger, now, budget::Budget::unlimited());
    cycle.focus_on(job);
    cycle.plan_queue();
    let diagnosis = cycle.diagnosis.take().unwrap_or_default();
    (cycle.end(ledger).0, diagnosis)
}
