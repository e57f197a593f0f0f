//! An amount that changes in steps over time.

use std::ops::Range;

use crate::model::{Seconds, Time};
use crate::planner::room::Amount;

/// Each value holds from its time until the next. The first holds from the dawn of time.
#[derive(Clone, Debug, PartialEq)]
pub struct Steps<T>(Vec<(Time, T)>);

impl<T: Amount> Steps<T> {
    pub fn new(value: T) -> Self {
        let mut steps = Vec::with_capacity(8);
        steps.push((Time::MIN, value));
        Self(steps)
    }

    fn position(&self, time: Time) -> usize {
        self.0.partition_point(|&(begins, _)| begins <= time) - 1
    }

    fn end_of(&self, step: usize) -> Time {
        self.0.get(step + 1).map_or(Time::MAX, |&(begins, _)| begins)
    }

    /// The steps that touch `span`, each with the time at which it begins to do so.
    pub fn within(&self, span: Range<Time>) -> impl Iterator<Item = (Time, T)> + '_ {
        let steps = self.0[self.position(span.start)..].iter();
        steps
            .take_while(move |&&(begins, _)| begins < span.end)
            .map(move |&(at, value)| (at.max(span.start), value))
    }

    /// The least that is free during `span` if that covers `need`; else the first value that does not.
    pub fn fit(&self, span: Range<Time>, need: &T) -> Result<T, T> {
        let first = self.position(span.start);
        let mut lowest = self.0[first].1;
        for (_, value) in self.0[first..].iter().take_while(|&&(begins, _)| begins < span.end) {
            if !value.covers(need) {
                return Err(*value);
            }
            lowest = lowest.lesser(*value);
        }
        Ok(lowest)
    }

    /// The first time from `from` at which `need` is free for `duration`; `Time::MAX` if there is none.
    pub fn earliest(&self, from: Time, duration: Seconds, need: &T) -> Time {
        let mut start = from;
        for step in self.position(from)..self.0.len() {
            let ends = self.end_of(step);
            if !self.0[step].1.covers(need) {
                start = ends;
            } else if ends >= start + duration {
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
        let first = self.split(span.start);
        let last = self.split(span.end);
        for step in first..last {
            let (begins, old) = self.0[step];
            self.0[step].1 = old + delta;
            changed(begins..self.0[step + 1].0, &old, &self.0[step].1);
        }
        for edge in [last, first] {
            if self.0[edge].1 == self.0[edge - 1].1 {
                self.0.remove(edge);
            }
        }
    }

    fn split(&mut self, time: Time) -> usize {
        let step = self.position(time);
        if self.0[step].0 == time {
            return step;
        }
        self.0.insert(step + 1, (time, self.0[step].1));
        step + 1
    }
}
