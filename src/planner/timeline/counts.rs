//! How many nodes passed the index at each sample. Free resources only shrink, so no more ever will.

use std::ops::Range;

const UNKNOWN: u16 = u16::MAX;

#[derive(Clone)]
pub struct CandidateCounts(Vec<u16>);

impl CandidateCounts {
    pub fn new(samples: usize) -> Self {
        Self(vec![UNKNOWN; samples])
    }

    pub fn record(&mut self, sample: usize, count: u32) {
        self.0[sample] = count.try_into().unwrap_or(UNKNOWN);
    }

    pub fn forget(&mut self, samples: Range<usize>) {
        self.0[samples].fill(UNKNOWN);
    }

    /// Steps from `first` by `leap` while fewer than `wanted` nodes passed. A job that lasts one
    /// leap and starts between two of those samples would run into the second.
    pub fn last_too_low(&self, first: usize, leap: usize, wanted: u32) -> Option<usize> {
        let wanted = wanted.try_into().unwrap_or(UNKNOWN);
        let samples = (first..if leap == 0 { first + 1 } else { self.0.len() }).step_by(leap.max(1));
        samples.take_while(|&sample| self.0[sample] < wanted).last()
    }
}
