//! Slurm's rules for who may preempt whom.

use crate::model::{Cluster, Eviction, Job, Time};

/// The record for ending the present run of `victim`, with its grace and mode. The caller says who
/// asks and why. `None` when the job holds no resources.
pub fn eviction_of(_cluster: &Cluster, _victim: &Job, _now: Time) -> Option<Eviction> {
    None
}

/// Whether Slurm's rules let `preemptor` end `victim` at this moment.
pub fn may_preempt(_cluster: &Cluster, _preemptor: &Job, _victim: &Job, _now: Time) -> bool {
    false
}
