//! An amount that changes in steps over time.

use std::cell::Cell;
use std::hint;
use std::ops::Range;

use crate::model::{Seconds, Time};
use crate::planner::room::Amount;

/// How many nodes `preload` takes at once.
pub const PRELOADED: usize = 16;
/// Lists of so few steps fit in the cache, even for all nodes together.
const SHORT: usize = 16;

/// Each value holds from its time until the next. The first holds from the dawn of time.
/// The times are kept apart so that finding a step touches little memory.
#[derive(Clone, Debug)]
pub struct Steps<T> {
    times: Vec<Time>,
    values: Vec<T>,
    /// The step that was last looked for, which mostly is the next one too.
    latest: Cell<usize>,
}

impl<T: Amount> Steps<T> {
    pub fn new(value: T) -> Self {
        let mut steps =
            Self { times: Vec::with_capacity(16), values: Vec::with_capacity(16), latest: Cell::new(0) };
        steps.times.push(Time::MIN);
        steps.values.push(value);
        steps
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

    /// Reads the steps from `time` on of several nodes at once. The time of a search goes into waiting for
    /// memory, and these reads wait side by side, where `fit` would wait for each in turn.
    pub fn preload<'a>(each: impl Iterator<Item = &'a Self>, time: Time)
    where
        T: 'a,
    {
        let mut long = each.filter(|steps| steps.times.len() > SHORT);
        let Some(first) = long.next() else { return };
        let mut all = [first; PRELOADED];
        let count = 1 + all[1..].iter_mut().zip(long).map(|(place, steps)| *place = steps).count();
        let all = &all[..count];
        let mut places = [0; PRELOADED];
        let mut width = all.iter().map(|steps| steps.times.len()).max().unwrap_or(0).next_power_of_two();
        while width > 1 {
            width /= 2;
            for (place, steps) in places.iter_mut().zip(all) {
                let further = (*place + width).min(steps.times.len() - 1);
                *place = hint::select_unpredictable(steps.times[further] <= time, further, *place);
            }
        }
        for (&place, steps) in places.iter().zip(all) {
            steps.latest.set(place);
            for ahead in [0, 2, 4] {
                hint::black_box(steps.values[(place + ahead).min(steps.values.len() - 1)]);
            }
        }
    }

    /// The least that is free during `span` if that covers `need`; else the first value that does not.
    pub fn fit(&self, span: Range<Time>, need: &T) -> Result<T, T> {
        let mut step = self.position(span.start);
        let mut lowest = self.values[step];
        loop {
            let value = self.values[step];
            if !value.covers(need) {
                return Err(value);
            }
            lowest = lowest.lesser(value);
            if self.end_of(step) >= span.end {
                return Ok(lowest);
            }
            step += 1;
        }
    }

    /// The first time from `from` at which `need` is free for `duration`; `Time::MAX` if there is none.
    pub fn earliest(&self, from: Time, duration: Seconds, need: &T) -> Time {
        let mut start = from;
        for step in self.position(from)..self.times.len() {
            let ends = self.end_of(step);
            if !self.values[step].covers(need) {
                start = ends;
            } else if ends >= start.saturating_add(duration) {
                break;
            }
        }
        start
    }

    /// Until when `need` stays free from `from` on.
    pub fn lasts_until(&self, from: Time, need: &T) -> Time {
        self.within(from..Time::MAX).find(|(_, value)| !value.covers(need)).map_or(Time::MAX, |(at, _)| at)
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
