//! Seeded random clusters, held to the design's properties and to a slow, obvious planner.

mod over_time;
mod paused;
mod policy;
mod properties;
mod reference;
mod world;

use crate::model::{Cluster, Ledger, Plan, Policy};

const NOW: i64 = 1_767_225_617;

fn plan(cluster: &Cluster) -> (Plan, Ledger) {
    super::cycle(cluster, &Policy::default(), &Ledger::default(), NOW, &mut |_| None)
}
