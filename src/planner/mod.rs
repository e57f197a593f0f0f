//! The pure core: no clock, file, process or hash order. hetplan(7) explains the algorithm.
//!
//! A `cycle` serves the `commitments`, then takes the queue in `order`. Each job's `demand` gives its
//! `options`; its `decision` searches the `board`, by `backfill` or for `victims`, and returns a
//! statement, which alone changes the board.

mod backfill;
mod board;
mod commitments;
mod cycle;
mod decision;
mod demand;
mod dependencies;
mod diagnosis;
mod inventory;
mod meter;
mod notes;
mod options;
mod order;
mod placement;
mod pools;
mod prey;
mod rations;
mod room;
#[cfg(test)]
mod tests;
mod thrift;
mod timeline;
mod victims;

pub use commitments::release;
pub use meter::{Budget, budget};

use crate::model::{Cluster, Diagnosis, JobId, Ledger, Plan, Policy, Time};
use cycle::Cycle;
use meter::Meter;

/// Plans the whole queue, and returns the ledger for the next cycle.
pub fn cycle(
    cluster: &Cluster,
    policy: &Policy,
    ledger: &Ledger,
    now: Time,
    budget: Budget,
) -> (Plan, Ledger) {
    let mut cycle = Cycle::begin(cluster, policy, ledger, now, Meter::new(budget));
    cycle.plan_queue();
    cycle.end(ledger)
}

/// Plans as deep as `job`, whatever the budget and the `bf_max_job_*` caps say. If it is pending, its
/// entry is the last.
pub fn diagnose(
    cluster: &Cluster,
    policy: &Policy,
    ledger: &Ledger,
    now: Time,
    job: JobId,
) -> (Plan, Diagnosis) {
    let mut cycle = Cycle::begin(cluster, policy, ledger, now, Meter::unlimited());
    cycle.focus_on(job);
    cycle.plan_queue();
    let diagnosis = cycle.diagnosis.take().unwrap_or_default();
    (cycle.end(ledger).0, diagnosis)
}
