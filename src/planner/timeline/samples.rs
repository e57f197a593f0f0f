//! The times for which the index has a row.

use std::ops::Range;

use super::grid::TimeGrid;
use crate::model::{Seconds, Time};

/// Sample 0 is now; the others are points of the grid.
#[derive(Clone)]
pub struct Samples {
    now: Time,
    origin: Time,
    pub stride: Seconds,
    pub count: usize,
}

impl Samples {
    /// Every point of the window if there are no more than about `most`; else evenly fewer.
    pub fn new(grid: &TimeGrid, most: usize) -> Self {
        let points = (grid.horizon - grid.now) / grid.resolution;
        let stride = grid.resolution * (points / most.max(1) as i64 + 1);
        let origin = grid.now - grid.now.rem_euclid(stride);
        Self { now: grid.now, origin, stride, count: ((grid.horizon - origin) / stride + 2) as usize }
    }

    pub fn first_from(&self, time: Time) -> usize {
        if time <= self.now {
            return 0;
        }
        ((time - 1).saturating_sub(self.origin) / self.stride + 1).min(self.count as i64) as usize
    }

    pub fn within(&self, span: &Range<Time>) -> Range<usize> {
        self.first_from(span.start)..self.first_from(span.end)
    }

    pub fn time(&self, sample: usize) -> Time {
        self.now.max(self.origin + sample as i64 * self.stride)
    }

    pub fn includes(&self, time: Time) -> bool {
        let sample = self.first_from(time);
        sample < self.count && self.time(sample) == time
    }

    pub fn span(&self) -> Range<Time> {
        self.now..self.time(self.count - 1) + 1
    }
}
