//! The times at which a job may be planned to start.

use crate::model::{BackfillParams, Seconds, Time};

/// Now, and every multiple of `bf_resolution` after it.
#[derive(Clone, Copy, Debug)]
pub struct TimeGrid {
    pub now: Time,
    pub resolution: Seconds,
    /// The last time of the window.
    pub horizon: Time,
}

impl TimeGrid {
    pub fn new(backfill: &BackfillParams, now: Time) -> Self {
        Self { now, resolution: backfill.resolution.max(1), horizon: now + backfill.window }
    }

    /// The first point of the grid at or after `time`.
    pub fn round_up(&self, time: Time) -> Time {
        if time <= self.now {
            return self.now;
        }
        time.saturating_add((-time).rem_euclid(self.resolution))
    }
}
