//! The earliest common start of a job's components. Each in turn pushes the start later, until all agree.

use std::ops::RangeInclusive;

use super::query::{ComponentQuery, StartQuery};
use crate::model::{Stop, Time};
use crate::planner::budget::Budget;
use crate::planner::quotas::Claim;

use crate::planner::select::{SelectFailure, Selection, select_nodes};
use crate::planner::state::{Caches, ClusterState};

/// A start at which the whole job fits, with each component's nodes.
pub struct Fit {
    pub start: Time,
    pub assignments: Selection,
    /// False if node selection gave up at an earlier start, so that one might have been possible.
    pub optimal: bool,
    /// The claim that set the start, if nodes did not.
    pub delayed_by: Option<Claim>,
}

impl<'c> StartQuery<'_, 'c> {
    pub fn earliest(
        &self,
        state: &ClusterState<'c>,
        caches: &mut Caches<'c>,
        budget: &mut Budget,
    ) -> Result<Option<Fit>, Stop> {
        let (mut start, last) = self.allowed_starts().into_inner();
        let (mut optimal, mut delayed_by) = (true, None);
        'starts: while let Some((bound, claim)) = self.lower_bound(state, caches, start..=last) {
            if bound > start {
                (start, delayed_by) = (bound, claim);
            }
            let mut offers = Vec::with_capacity(self.alts.len());
            for offset in 0..self.alts.len() {
                let mut component = self.component(state, caches, offset);
                component.max_per_class = self.max_per_class(offset);
                let Some((fits_at, offered)) = component.earliest(start..=last, budget)? else {
                    break 'starts;
                };
                if fits_at > start {
                    (start, delayed_by) = (fits_at, None);
                    if self.alts.len() > 1 || self.quota_delay(state, start).is_some() {
                        continue 'starts;
                    }
                }
                offers.push(offered);
            }
            let offer_counts: Vec<usize> = offers.iter().map(Vec::len).collect();
            match select_nodes(self.alts, &state.classes, offers) {
                Ok(assignments) => return Ok(Some(Fit { start, assignments, optimal, delayed_by })),
                Err(failure) => optimal &= failure == SelectFailure::Impossible,
            }
            (start, delayed_by) = (self.next_start_to_try(state, caches, start, &offer_counts), None);
        }
        Ok(None)
    }

    /// If a claim cannot be met from `start`, the time when it can, and the claim.
    pub fn quota_delay(&self, state: &ClusterState, start: Time) -> Option<(Time, Claim)> {
        state.quota_usage.delay(self.claims, start, self.duration())
    }

    /// Where to go on when every component fits at `start` alone, but they do not fit together.
    fn next_start_to_try(
        &self,
        state: &ClusterState<'c>,
        caches: &mut Caches<'c>,
        start: Time,
        offer_counts: &[usize],
    ) -> Time {
        let mut usable_from = vec![Time::MAX; state.classes.node_count()];
        let mut more_on_offer = Time::MAX;
        for (offset, &offered) in offer_counts.iter().enumerate() {
            let ComponentQuery { timeline, alt, duration, .. } = self.component(state, caches, offset);
            let mut usable_now = 0;
            for node in alt.eligible.iter() {
                let needed = &alt.min_demand(&state.classes, node).alloc.resources;
                let time = timeline.node(node).earliest(start, duration, needed);
                usable_from[node as usize] = usable_from[node as usize].min(time);
                if time == start { usable_now += 1 } else { more_on_offer = more_on_offer.min(time) }
            }
            // In these cases a node that is usable already may offer more whenever a booking ends.
            if !alt.geometry.is_fixed() || usable_now > offered {
                more_on_offer = start;
            }
        }
        let wanted: usize = self.alts.iter().map(|alt| alt.geometry.min_nodes as usize).sum();
        let last = wanted.min(usable_from.len()) - 1;
        let enough_nodes = *usable_from.select_nth_unstable(last).1;
        state.next_end_after(start.max(enough_nodes.max(more_on_offer) - 1))
    }

    /// The first of `starts` that neither a claim nor a component's index rules out, and the claim that set it.
    fn lower_bound(
        &self,
        state: &ClusterState<'c>,
        caches: &mut Caches<'c>,
        starts: RangeInclusive<Time>,
    ) -> Option<(Time, Option<Claim>)> {
        let ((mut start, last), count) = (starts.into_inner(), self.alts.len());
        let (mut delayed_by, mut offset, mut agreed) = (None, 0, 0);
        while start <= last {
            if agreed < count && count > 1 {
                let bound = self.component(state, caches, offset).lower_bound(start..=last).time;
                if bound > start {
                    (start, delayed_by, agreed) = (bound, None, 0);
                }
                (offset, agreed) = ((offset + 1) % count, agreed + 1);
            } else if let Some((free_at, claim)) = self.quota_delay(state, start) {
                (start, delayed_by, agreed) = (state.grid.round_up(free_at), Some(claim), 0);
            } else {
                return Some((start, delayed_by));
            }
        }
        None
    }
}
