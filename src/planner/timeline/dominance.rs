//! Bounds from earlier searches. Free resources only shrink, so no request starts before a smaller one.

use crate::model::Time;

const MAX_FACTS: usize = 512;

/// Facts of the form "nothing of this size or more starts before then", the latest first.
#[derive(Clone, Default)]
pub struct DominanceCache<const N: usize>(Vec<([i64; N], Time)>);

fn at_least<const N: usize>(size: &[i64; N], other: &[i64; N]) -> bool {
    size.iter().zip(other).all(|(mine, theirs)| mine >= theirs)
}

impl<const N: usize> DominanceCache<N> {
    pub fn not_before(&self, size: &[i64; N]) -> Time {
        self.0.iter().find(|(known, _)| at_least(size, known)).map_or(Time::MIN, |&(_, time)| time)
    }

    pub fn record(&mut self, size: [i64; N], not_before: Time) {
        self.0.retain(|(known, time)| *time > not_before || !at_least(known, &size));
        let place = self.0.partition_point(|&(_, time)| time > not_before);
        self.0.insert(place, (size, not_before));
        self.0.truncate(MAX_FACTS);
    }
}
