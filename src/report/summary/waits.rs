//! The spread of a number of waits.

use serde::Serialize;

use crate::model::Seconds;

/// Each quantile is one of the waits: the least that so many do not exceed.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Waits {
    pub jobs: usize,
    pub median_s: Seconds,
    pub p90_s: Seconds,
    pub max_s: Seconds,
}

impl Waits {
    pub fn of(waits: impl Iterator<Item = Seconds>) -> Option<Self> {
        let mut waits = Vec::from_iter(waits);
        waits.sort_unstable();
        let (jobs, max_s) = (waits.len(), *waits.last()?);
        let quantile = |percent: usize| waits[(jobs * percent).div_ceil(100) - 1];
        Some(Self { jobs, median_s: quantile(50), p90_s: quantile(90), max_s })
    }
}
