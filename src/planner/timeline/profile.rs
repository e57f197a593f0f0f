//! An amount that changes in steps over time.

use std::cell::Cell;
use std::hint;
use std::ops::Range;

use crate::model::{Seconds, Time};
use crate::planner::resources::Amount;

/// How many profiles `prefetch` takes at once.
pub const PREFETCH_BATCH: usize = 16;

/// Each value holds from its time until the next. The first holds from `Time::MIN`.
/// The times are kept apart so that finding a step touches little memory.
#[derive(Clone, Debug)]
pub struct Profile<T> {
    times: Vec<Time>,
    values: Vec<T>,
    /// The step that was last looked for, which mostly is the next one too.
    latest: Cell<usize>,
}

impl<T: Amount> Profile<T> {
    pub fn new(value: T) -> Self {
        let (mut times, mut values) = (Vec::with_capacity(16), Vec::with_capacity(16));
        times.push(Time::MIN);
        values.push(value);
        Self { times, values, latest: Cell::new(0) }
    }

    fn position(&self, time: Time) -> usize {
        if !self.is_at(time) {
            self.latest.set(self.times.partition_point(|&begins| begins <= time) - 1);
        }
        self.latest.get()
    }

    fn is_at(&self, time: Time) -> bool {
        let step = self.latest.get();
        self.times.get(step).is_some_and(|&begins| begins <= time) && time < self.end_of(step)
    }

    fn end_of(&self, step: usize) -> Time {
        self.times.get(step + 1).copied().unwrap_or(Time::MAX)
    }

    /// The steps that touch `span`, each with the time at which it begins to do so.
    pub fn within(&self, span: Range<Time>) -> impl Iterator<Item = (Time, T)> + '_ {
        let steps = (self.position(span.start)..self.times.len())
            .take_while(move |&step| self.times[step] < span.end);
        steps.map(move |step| (self.times[step].max(span.start), self.values[step]))
    }

    /// Finds the step at `time` in several profiles in lockstep, so that their cache misses overlap.
    /// Without this, 100,000 jobs on 10,000 nodes take 30% longer (tests/bench/scale.py).
    pub fn prefetch<'a>(profiles: impl Iterator<Item = &'a Self>, time: Time)
    where
        T: 'a,
    {
        // Short profiles stay in the cache.
        let mut long = profiles.filter(|profile| profile.times.len() > 16);
        let Some(first) = long.next() else { return };
        let mut batch = [(first, 0); PREFETCH_BATCH];
        let count = 1 + batch[1..].iter_mut().zip(long).map(|(entry, profile)| entry.0 = profile).count();
        let batch = &mut batch[..count];
        let longest = batch.iter().map(|(profile, _)| profile.times.len()).max().unwrap_or(1);
        for bit in (0..=longest.ilog2()).rev() {
            for (profile, step) in &mut *batch {
                let further = (*step + (1 << bit)).min(profile.times.len() - 1);
                *step = hint::select_unpredictable(profile.times[further] <= time, further, *step);
            }
        }
        for &mut (profile, step) in batch {
            profile.latest.set(step);
            hint::black_box(
                [0, 2, 4].map(|ahead| profile.values[(step + ahead).min(profile.times.len() - 1)]),
            );
        }
    }

    /// The least that is free during `span` if that covers `demand`; else the first value that does not.
    pub fn fit(&self, span: Range<Time>, demand: &T) -> Result<T, T> {
        let mut step = self.position(span.start);
        let mut lowest = self.values[step];
        loop {
            let value = self.values[step];
            if !value.covers(demand) {
                return Err(value);
            }
            lowest = lowest.lesser(value);
            if self.end_of(step) >= span.end {
                return Ok(lowest);
            }
            step += 1;
        }
    }

    /// The first time from `from` at which `demand` is free for `duration`; `Time::MAX` if there is none.
    pub fn earliest(&self, from: Time, duration: Seconds, demand: &T) -> Time {
        let mut start = from;
        for step in self.position(from)..self.times.len() {
            let ends = self.end_of(step);
            if !self.values[step].covers(demand) {
                start = ends;
            } else if ends >= start.saturating_add(duration) {
                break;
            }
        }
        start
    }

    /// Until when `demand` stays free from `from` on.
    pub fn lasts_until(&self, from: Time, demand: &T) -> Time {
        self.within(from..Time::MAX).find(|(_, value)| !value.covers(demand)).map_or(Time::MAX, |(at, _)| at)
    }

    /// Adds `delta` during `span`, and reports each stretch that changes with its old and new value.
    pub fn add(&mut self, span: Range<Time>, delta: T, mut changed: impl FnMut(Range<Time>, &T, &T)) {
        if span.is_empty() {
            return;
        }
        let first = self.split(self.position(span.start), span.start);
        let mut step = first;
        while self.times[step] < span.end {
            if self.end_of(step) > span.end {
                self.split(step, span.end);
            }
            let old = self.values[step];
            self.values[step] = old + delta;
            changed(self.times[step]..self.times[step + 1], &old, &self.values[step]);
            step += 1;
        }
        for edge in [step, first] {
            if self.values[edge] == self.values[edge - 1] {
                self.times.remove(edge);
                self.values.remove(edge);
            }
        }
    }

    /// Returns the step that begins at `time`, which lies within `step`.
    fn split(&mut self, step: usize, time: Time) -> usize {
        if self.times[step] == time {
            return step;
        }
        self.times.insert(step + 1, time);
        self.values.insert(step + 1, self.values[step]);
        step + 1
    }
}
