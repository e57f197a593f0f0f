//! The earliest start of one component.

use std::ops::{Range, RangeInclusive};

use super::index::Filter;
use super::{Grid, Memo, Timeline};
use crate::model::{Seconds, Stop, Time};
use crate::planner::board::Tenants;
use crate::planner::demand::{Kind, Part};
use crate::planner::inventory::Inventory;
use crate::planner::meter::Meter;
use crate::planner::placement::Offer;

/// One question to a timeline.
pub struct Probe<'a, 'c> {
    pub part: &'a Part<'c>,
    pub duration: Seconds,
    /// How many offers from idle nodes of one class are of any use.
    pub enough: usize,
    pub inventory: &'a Inventory<'c>,
    pub tenants: &'a Tenants<'c>,
    pub grid: &'a Grid,
    /// The points of the grid at which any room comes free, ascending.
    pub releases: &'a [Time],
}

pub struct Opening {
    pub time: Time,
    /// If no earlier start is possible at all, not just none of those asked for: the bound known before.
    improves: Option<Time>,
}

/// A start can only succeed where an earlier one failed if some room came free between them.
pub fn next_release(releases: &[Time], after: Time) -> Time {
    releases.get(releases.partition_point(|&time| time <= after)).copied().unwrap_or(Time::MAX)
}

/// The requests that learn from one another.
fn family<'c>(part: &Part<'c>) -> (u32, Kind<'c>, u32) {
    (part.field.id, part.shape.recipe.kind.clone(), part.shape.fewest_nodes.ilog2())
}

impl<'c> Timeline<'c> {
    /// The first of `starts` at which the component fits, with the nodes that could take it then.
    /// Only the first of `starts` may lie off the grid.
    pub fn earliest(
        &mut self,
        probe: &Probe<'_, 'c>,
        starts: RangeInclusive<Time>,
        memo: &mut Memo,
        meter: &mut Meter,
    ) -> Result<Option<(Time, Vec<Offer>)>, Stop> {
        let (part, last) = (probe.part, *starts.end());
        memo.begin_search(self.steps.len());
        let Opening { mut time, improves } = self.opening(probe, starts, memo);
        let opens = time;
        let found = loop {
            if time > last {
                break None;
            }
            meter.poll()?;
            let is_indexed_retry = time > opens && !self.index.filter(&part.thresholds).is_empty();
            let soonest = if is_indexed_retry && self.too_few_serve(probe, time, memo) {
                time + 1
            } else {
                match self.try_at(probe, time, memo) {
                    Ok(offers) => break Some((time, offers)),
                    Err(soonest) => soonest,
                }
            };
            let filter = self.index.filter(&part.thresholds);
            time = match probe.grid.round_up(time) {
                on_grid if on_grid > time => on_grid,
                _ if filter.is_empty() => next_release(probe.releases, time.max(soonest - 1)),
                _ => next_release(probe.releases, time),
            };
            time = self.first_sifted(probe, filter, time..=last, memo);
        };
        if improves.is_some_and(|known| time > known) && part.teaches(probe.tenants) && self.steps.len() > 1 {
            let known = self.fitted.entry(family(part)).or_default();
            known.learn(part.shape.size(probe.duration), time);
        }
        Ok(found)
    }

    /// The first of `starts` that neither the index nor an earlier search rules out, else a later time.
    /// It costs no look at any node. The nodes that may serve then are left in `memo`.
    pub fn opening(
        &mut self,
        probe: &Probe<'_, 'c>,
        starts: RangeInclusive<Time>,
        memo: &mut Memo,
    ) -> Opening {
        let (part, (from, last)) = (probe.part, starts.into_inner());
        let filter = self.index.filter(&part.thresholds);
        let on_grid = probe.grid.round_up(from);
        // What searches have learnt holds for points of the grid only.
        if on_grid > from
            && from <= last
            && self.sift(probe, filter, from..from + probe.duration, memo).is_ok()
        {
            return Opening { time: from, improves: None };
        }
        let nodes = part.shape.fewest_nodes;
        let (key, size) = ((part.field.id, filter, nodes.ilog2()), [i64::from(nodes), probe.duration]);
        let sift_bound = self.sifted.get(&key).map_or(Time::MIN, |known| known.not_before(&size));
        let sift_bound = sift_bound.max(probe.grid.now);
        if sift_bound.max(on_grid) > last {
            return Opening { time: Time::MAX, improves: None };
        }
        let bound = sift_bound.max(self.fit_bound(probe));
        // A search teaches only if it leaves out no start, which is worth one look too many.
        let begins = if on_grid <= bound.saturating_add(probe.grid.resolution) { bound } else { on_grid };
        let mut time = self.first_sifted(probe, filter, begins..=last, memo);
        if begins == sift_bound && time > bound {
            self.sifted.entry(key).or_default().learn(size, time);
        }
        let improves = (begins == bound && time >= on_grid).then_some(bound);
        if time < on_grid {
            time = self.first_sifted(probe, filter, on_grid..=last, memo);
        }
        Opening { time, improves }
    }

    /// The first of `starts` that the index lets through; else a later time before which none would be.
    fn first_sifted(
        &mut self,
        probe: &Probe,
        filter: Filter,
        starts: RangeInclusive<Time>,
        memo: &mut Memo,
    ) -> Time {
        let (mut time, last) = starts.into_inner();
        while time <= last
            && let Err(fails_until) = self.sift(probe, filter, time..time + probe.duration, memo)
        {
            time = next_release(probe.releases, fails_until);
        }
        time
    }

    fn fit_bound(&self, probe: &Probe<'_, 'c>) -> Time {
        if self.fitted.is_empty() {
            return Time::MIN;
        }
        let known = self.fitted.get(&family(probe.part));
        known.map_or(Time::MIN, |known| known.not_before(&probe.part.shape.size(probe.duration)))
    }

    fn sift(
        &mut self,
        probe: &Probe,
        filter: Filter,
        span: Range<Time>,
        memo: &mut Memo,
    ) -> Result<(), Time> {
        self.index.sift(filter, span, (&probe.part.field, probe.part.shape.fewest_nodes), &mut memo.alive)
    }
}
