//! What the scheduler expects to be free in each pool, if all jobs run to their time limits.

use std::ops::Range;

use crate::estimate::need::{Alternative, Amounts, IDLE, add, covers, times_within};
use crate::estimate::site::Site;
use crate::model::{NEVER, Seconds, Time};

/// A step function of time for each pool.
#[derive(Clone, Default)]
pub struct Profile {
    /// When each step begins. The first begins now.
    times: Vec<Time>,
    /// For each step, the amounts of each pool.
    free: Vec<Amounts>,
    pools: usize,
    /// Times that differ by less than one part in this many of their distance from now share a step.
    precision: i64,
    /// The pools and amounts of the reservation that was last found.
    found: Vec<(usize, Amounts)>,
    /// How many amounts it has looked at, as a measure of cost.
    pub work: u64,
}

impl Profile {
    pub fn begin(&mut self, now: Time, free: impl Iterator<Item = Amounts>, precision: i64) {
        self.times.clear();
        self.times.push(now);
        self.free.clear();
        self.free.extend(free);
        (self.pools, self.precision) = (self.free.len(), precision);
    }

    /// The amounts from `time` on, which must be no earlier than at the last call.
    pub fn last_step(&mut self, time: Time) -> &mut [Amounts] {
        let (time, last) = (time.max(self.times[0] + 1), self.times[self.times.len() - 1]);
        if (time - last).saturating_mul(self.precision) > time - self.times[0] {
            self.times.push(time);
            self.free.extend_from_within(self.free.len() - self.pools..);
            self.work += self.pools as u64;
        }
        let first = self.free.len() - self.pools;
        &mut self.free[first..]
    }

    /// The step that begins at `time` or very soon after, which is made if need be.
    pub fn step_at(&mut self, time: Time) -> usize {
        let at = self.times.partition_point(|&begins| begins < time);
        let is_near = |&next: &Time| (next - time).saturating_mul(self.precision) <= time - self.times[0];
        if at > 0 && !self.times.get(at).is_some_and(is_near) {
            self.times.insert(at, time);
            let (before, length) = ((at - 1) * self.pools, self.free.len());
            self.free.resize(length + self.pools, [0; 4]);
            self.free.copy_within(before..length, before + self.pools);
            self.work += (length - before) as u64 / 4;
        }
        at
    }

    pub fn take(&mut self, pool: usize, amounts: &Amounts, span: Range<Time>) {
        let first = self.times.partition_point(|&begins| begins < span.start);
        let steps = first..self.step_at(span.end);
        self.work += steps.len() as u64;
        steps.for_each(|step| add(&mut self.free[step * self.pools + pool], amounts, -1));
    }

    /// The least that is free in a pool from step `first` until `end`, and until when it has times with no
    /// idle node.
    pub fn least(&mut self, pool: usize, first: usize, end: Time) -> (Amounts, Time) {
        let (mut least, mut tight_until) = ([i64::MAX; 4], Time::MIN);
        for step in (first..self.times.len()).take_while(|&step| step == first || self.times[step] < end) {
            let free = &self.free[step * self.pools + pool];
            least.iter_mut().zip(free).for_each(|(least, free)| *least = (*least).min(*free));
            if free[IDLE] <= 0 {
                tight_until = self.times.get(step + 1).map_or(end, |&next| next.min(end));
            }
            self.work += 1;
        }
        (least, tight_until)
    }

    /// The first step from `first` until `end` in which a pool lacks so many times `each`.
    pub fn first_shortage(
        &mut self,
        pool: usize,
        each: &Amounts,
        times: i64,
        first: usize,
        end: Time,
    ) -> Option<usize> {
        let mut steps = (first..self.times.len()).take_while(|&step| self.times[step] < end);
        steps.find(|step| {
            self.work += 1;
            !covers(&self.free[step * self.pools + pool], each, times)
        })
    }

    /// Sets aside the earliest slot of any of the alternatives within `window`, and returns its start.
    pub fn reserve(&mut self, site: &Site, alternatives: &[Alternative], window: Seconds) -> Option<Time> {
        let mut best: Option<(usize, &Alternative)> = None;
        for alternative in alternatives {
            let last = best.map_or((self.times[0] + window).min(NEVER - 1), |(step, _)| self.times[step] - 1);
            best = self.earliest(site, alternative, last).map(|step| (step, alternative)).or(best);
        }
        let (step, alternative) = best?;
        let span = self.times[step]..self.times[step] + alternative.limit;
        if alternatives.len() > 1 {
            self.fits(site, alternative, span.start, step, span.end);
        }
        let found = std::mem::take(&mut self.found);
        found.iter().for_each(|(pool, amounts)| self.take(*pool, amounts, span.clone()));
        self.found = found;
        Some(span.start)
    }

    fn earliest(&mut self, site: &Site, alternative: &Alternative, last: Time) -> Option<usize> {
        let mut first = self.times.partition_point(|begins| begins < alternative.starts.start());
        let last = last.min(*alternative.starts.end());
        let has_reservations = !site.demands.reserved.is_empty();
        while let Some(&start) = self.times.get(first).filter(|&&start| start <= last) {
            let end = start + alternative.limit;
            if let Some((choice, nodes)) = alternative.only_choice() {
                let short = self.first_shortage(choice.pool, &choice.reserved, nodes, first, end);
                if short.is_none() && self.fits(site, alternative, start, first, Time::MIN) {
                    return Some(first);
                }
                first = short.unwrap_or(first) + 1;
                continue;
            }
            let mut step = first;
            while self.times.get(step).is_some_and(|&begins| begins < end)
                && self.fits(site, alternative, start, step, Time::MIN)
            {
                step += 1;
            }
            if self.times.get(step).is_some_and(|&begins| begins < end) {
                // A later start may be clear of a reservation that closes a pool to this one.
                first = if has_reservations { first } else { step } + 1;
            } else if self.fits(site, alternative, start, first, end) {
                return Some(first);
            } else {
                first += 1;
            }
        }
        None
    }

    /// Whether a job that starts at `start` has room from step `first` until `end`.
    fn fits(&mut self, site: &Site, alternative: &Alternative, start: Time, first: usize, end: Time) -> bool {
        self.found.clear();
        alternative.components.iter().all(|component| {
            let mut left = component.nodes;
            for choice in &component.choices {
                if left == 0 || !site.pools[choice.pool].is_open(component, start..start + alternative.limit)
                {
                    continue;
                }
                let (mut free, _) = self.least(choice.pool, first, end);
                self.found.iter().filter(|it| it.0 == choice.pool).for_each(|it| add(&mut free, &it.1, -1));
                let (count, mut amounts) = (times_within(&free, &choice.reserved, left), [0; 4]);
                if count > 0 {
                    add(&mut amounts, &choice.reserved, count);
                    self.found.push((choice.pool, amounts));
                    left -= count;
                }
            }
            left == 0
        })
    }
}
