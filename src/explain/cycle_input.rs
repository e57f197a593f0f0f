//! The inputs of a planning cycle, bundled so that an explanation can plan again with changes.

use crate::model::{Cluster, Ledger, Policy, Time};

/// What a cycle starts from.
#[derive(Clone, Copy)]
pub struct CycleInput<'a> {
    pub cluster: &'a Cluster,
    pub policy: &'a Policy,
    pub ledger: &'a Ledger,
    pub now: Time,
}
