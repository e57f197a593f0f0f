//! The pure core: no clock, file, process or hash order.

mod preemption;

pub use preemption::{eviction_of, may_preempt};

use crate::model::{
    Backfill, Change, Cluster, Diagnosis, JobId, Ledger, Plan, Policy, ReleaseCause, Stop, Time,
};

/// Says whether the cycle must end, given the number of jobs tested so far. Polled inside searches too.
pub type Budget<'a> = &'a mut dyn FnMut(u32) -> Option<Stop>;

/// The budget of `bf_max_job_test`, and of `bf_max_time` as `out_of_time` measures it.
pub fn budget(backfill: &Backfill, mut out_of_time: impl FnMut() -> bool) -> impl FnMut(u32) -> Option<Stop> {
    let max_tests = backfill.max_job_test;
    move |tested| match tested >= max_tests {
        true => Some(Stop::MaxJobTest),
        false => out_of_time().then_some(Stop::MaxTime),
    }
}

/// Plans the whole queue, and returns the ledger for the next cycle.
pub fn cycle(
    _cluster: &Cluster,
    _policy: &Policy,
    ledger: &Ledger,
    now: Time,
    _budget: Budget,
) -> (Plan, Ledger) {
    (Plan { now, ..Plan::default() }, ledger.clone())
}

/// Plans as deep as `job`, whatever the budget and the `bf_max_job_*` caps say. Its entry is the last.
pub fn diagnose(
    _cluster: &Cluster,
    _policy: &Policy,
    _ledger: &Ledger,
    now: Time,
    _job: JobId,
) -> (Plan, Diagnosis) {
    (Plan { now, ..Plan::default() }, Diagnosis::default())
}

/// Drops a job's commitment and spares its unsignalled victims. The job rests for the retry delay
/// if any was signalled, and until `resume` if an operator asked.
pub fn release(
    _ledger: &mut Ledger,
    _job: JobId,
    _cause: ReleaseCause,
    _backfill: &Backfill,
    _now: Time,
) -> Option<Change> {
    None
}
