//! The earliest start of one component.

use std::ops::RangeInclusive;

use super::query::ComponentQuery;
use crate::model::{Stop, Time};
use crate::planner::budget::Budget;
use crate::planner::request::{Alternative, RequestClass};
use crate::planner::select::Offer;
use crate::planner::timeline::IndexFilter;

/// A time before which a component cannot start.
pub(super) struct LowerBound {
    pub time: Time,
    /// The cached bound from which the search began, if it has skipped no start since. Only then does
    /// its result hold for other queries too.
    continues: Option<Time>,
}

impl<'c> ComponentQuery<'_, 'c> {
    /// The first of `starts` at which the component fits, with the offers of the nodes at that time.
    /// Only the first of `starts` may lie off the grid.
    pub fn earliest(
        &mut self,
        starts: RangeInclusive<Time>,
        budget: &mut Budget,
    ) -> Result<Option<(Time, Vec<Offer>)>, Stop> {
        let (state, last) = (self.state, *starts.end());
        self.scratch.begin_search(state.classes.node_count());
        let LowerBound { mut time, continues } = self.lower_bound(starts);
        let first = time;
        let found = loop {
            if time > last {
                break None;
            }
            budget.poll()?;
            let retry_at = if time > first && !self.index_filter().is_empty() && self.has_too_few_nodes(time)
            {
                time + 1
            } else {
                match self.offers_at(time) {
                    Ok(offers) => break Some((time, offers)),
                    Err(retry_at) => retry_at,
                }
            };
            let filter = self.index_filter();
            time = match state.grid.round_up(time) {
                on_grid if on_grid > time => on_grid,
                _ if filter.is_empty() => state.next_end_after(time.max(retry_at - 1)),
                _ => state.next_end_after(time),
            };
            time = self.first_past_index(filter, time..=last);
        };
        if continues.is_some_and(|known| time > known) && self.is_monotone() && state.classes.node_count() > 1
        {
            let bounds = self.cache.fit_bounds.entry(self.dominance_key()).or_default();
            bounds.record(self.alt.geometry.size(self.duration), time);
        }
        Ok(found)
    }

    /// The first of `starts` that neither the index nor an earlier search rules out, or else a later time.
    /// It reads no node's profile, and leaves the nodes that may fit then in `scratch.candidates`.
    pub(super) fn lower_bound(&mut self, starts: RangeInclusive<Time>) -> LowerBound {
        let (grid, (from, last)) = (self.state.grid, starts.into_inner());
        let (filter, on_grid) = (self.index_filter(), grid.round_up(from));
        // The cached bounds are valid for points of the grid only.
        if on_grid > from && from <= last && self.find_candidates(filter, from).is_ok() {
            return LowerBound { time: from, continues: None };
        }
        let nodes = self.alt.geometry.min_nodes;
        let (key, size) = ((self.alt.eligible.id, filter, nodes.ilog2()), [i64::from(nodes), self.duration]);
        let cached = self.cache.index_bounds.get(&key);
        let index_bound = cached.map_or(Time::MIN, |bounds| bounds.not_before(&size)).max(grid.now);
        if index_bound.max(on_grid) > last {
            return LowerBound { time: Time::MAX, continues: None };
        }
        let bound = index_bound.max(self.fit_bound());
        // A result can be cached only if no start was skipped, which is worth beginning one point early.
        let begins = if on_grid <= bound.saturating_add(grid.resolution) { bound } else { on_grid };
        let mut time = self.first_past_index(filter, begins..=last);
        if begins == index_bound && time > bound {
            self.cache.index_bounds.entry(key).or_default().record(size, time);
        }
        let continues = (begins == bound && time >= on_grid).then_some(bound);
        if time < on_grid {
            time = self.first_past_index(filter, on_grid..=last);
        }
        LowerBound { time, continues }
    }

    /// The first of `starts` at which enough nodes pass the index, or else a later time before which too few do.
    fn first_past_index(&mut self, filter: IndexFilter, starts: RangeInclusive<Time>) -> Time {
        let (mut time, last) = starts.into_inner();
        while time <= last
            && let Err(fails_until) = self.find_candidates(filter, time)
        {
            time = self.state.next_end_after(fails_until);
        }
        time
    }

    fn find_candidates(&mut self, filter: IndexFilter, start: Time) -> Result<(), Time> {
        let (nodes, wanted) = (&self.alt.eligible, self.alt.geometry.min_nodes);
        let (span, candidates) = (start..start + self.duration, &mut self.scratch.candidates);
        self.cache.index.find_candidates(filter, span, (nodes.id, &nodes.sparse), wanted, candidates)
    }

    fn index_filter(&self) -> IndexFilter {
        self.cache.index.filter_for(&self.alt.thresholds)
    }

    fn fit_bound(&self) -> Time {
        if self.cache.fit_bounds.is_empty() {
            return Time::MIN;
        }
        let bounds = self.cache.fit_bounds.get(&self.dominance_key());
        bounds.map_or(Time::MIN, |bounds| bounds.not_before(&self.alt.geometry.size(self.duration)))
    }

    /// Requests with the same key can be compared by size alone.
    fn dominance_key(&self) -> (u32, RequestClass<'c>, u32) {
        let geometry = &self.alt.geometry;
        (self.alt.eligible.id, geometry.node_request.class.clone(), geometry.min_nodes.ilog2())
    }

    /// Whether a failure to fit carries over to every larger request with the same key.
    fn is_monotone(&self) -> bool {
        let Alternative { set_rules, geometry, .. } = self.alt;
        !set_rules.is_binding() && !geometry.varies_twice() && !self.state.restricts(self.alt)
    }
}
