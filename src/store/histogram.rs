//! Durations counted in buckets, for Prometheus's histograms.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The buckets' upper bounds, in seconds. Sites' queries name them, so they may only be added to.
pub const WAIT_BOUNDS: &[f64] =
    &[15., 30., 60., 120., 300., 600., 1200., 1800., 3600., 7200., 14_400., 28_800., 86_400., 604_800.];
pub const PASS_BOUNDS: &[f64] = &[0.05, 0.1, 0.25, 0.5, 1., 2.5, 5., 10., 30., 60., 120., 600.];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Histogram {
    /// By upper bound in milliseconds. A duration is in one bucket, or in none if it is beyond the last.
    buckets: BTreeMap<u64, u64>,
    pub count: u64,
    pub sum_ms: u64,
}

impl Histogram {
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn observe(&mut self, duration: Duration, bounds: &[f64]) {
        let length = u64::try_from(duration.as_millis()).unwrap_or(u64::MAX);
        if let Some(bound) = bounds.iter().map(|&bound| milliseconds(bound)).find(|&bound| length <= bound) {
            let bucket = self.buckets.entry(bound).or_default();
            *bucket = bucket.saturating_add(1);
        }
        (self.count, self.sum_ms) = (self.count.saturating_add(1), self.sum_ms.saturating_add(length));
    }

    /// How many durations were at most this bound.
    pub fn up_to(&self, bound: f64) -> u64 {
        self.buckets.range(..=milliseconds(bound)).fold(0, |all, (_, &count)| all.saturating_add(count))
    }
}

fn milliseconds(seconds: f64) -> u64 {
    (seconds * 1000.).round() as u64
}
