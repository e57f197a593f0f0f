//! The earliest start of one component.

use std::ops::{Range, RangeInclusive};

use super::index::{Filter, Words, nodes_in};
use super::{Grid, Timeline};
use crate::model::{NodeId, Seconds, Stop, Time};
use crate::planner::board::Tenants;
use crate::planner::demand::Part;
use crate::planner::inventory::Inventory;
use crate::planner::meter::Meter;
use crate::planner::placement::{self, Offer};

/// One question to a timeline.
pub struct Probe<'a, 'c> {
    pub part: &'a Part<'c>,
    pub duration: Seconds,
    pub inventory: &'a Inventory<'c>,
    pub tenants: &'a Tenants<'c>,
    pub grid: &'a Grid,
    /// The points of the grid at which any room comes free, ascending.
    pub releases: &'a [Time],
}

/// What one search has learnt about single nodes. It is reused, to spare the allocations.
#[derive(Default)]
pub struct Memo {
    search: u64,
    /// For each node: the search that wrote this, and the time before which the node cannot serve it.
    not_before: Vec<(u64, Time)>,
    alive: Words,
}

impl Probe<'_, '_> {
    /// A start can only succeed where an earlier one failed if some room came free between them.
    pub fn next_release(&self, after: Time) -> Time {
        let later = self.releases.partition_point(|&time| time <= after);
        self.releases.get(later).copied().unwrap_or(Time::MAX)
    }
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
        let (from, last) = starts.into_inner();
        if from > last {
            return Ok(None);
        }
        memo.search += 1;
        memo.not_before.resize(self.steps.len(), (0, 0));
        let on_grid = probe.grid.round_up(from);
        if on_grid != from {
            memo.alive.clone_from(&probe.part.field.words);
            if let Ok(offers) = self.try_at(probe, from, memo) {
                return Ok(Some((from, offers)));
            }
        }
        self.walk_grid(probe, on_grid..=last, memo, meter)
    }

    fn walk_grid(
        &mut self,
        probe: &Probe<'_, 'c>,
        starts: RangeInclusive<Time>,
        memo: &mut Memo,
        meter: &mut Meter,
    ) -> Result<Option<(Time, Vec<Offer>)>, Stop> {
        let (part, last) = (probe.part, *starts.end());
        let mut filter = self.index.filter(&part.thresholds);
        let sift_size = [i64::from(part.shape.fewest_nodes), probe.duration];
        let sift_key = (part.field.id, filter);
        let sift_bound = self.sifted.get(&sift_key).map_or(Time::MIN, |known| known.not_before(&sift_size));
        let sift_bound = sift_bound.max(probe.grid.now);
        if sift_bound > last {
            return Ok(None);
        }
        let bound = sift_bound.max(self.fit_bound(probe));
        // A search that begins later says nothing about the time before it.
        let learns = *starts.start() <= bound;
        let mut first_sifted = None;
        let mut time = bound.max(*starts.start());
        let mut found = None;
        while time <= last {
            if let Err(fails_until) = self.sift(probe, filter, time..time + probe.duration, memo) {
                time = probe.next_release(fails_until);
                continue;
            }
            meter.poll()?;
            first_sifted.get_or_insert(time);
            match self.try_at(probe, time, memo) {
                Ok(offers) => {
                    found = Some((time, offers));
                    break;
                }
                Err(soonest) if filter.is_empty() => time = probe.next_release(time.max(soonest - 1)),
                Err(_) => time = probe.next_release(time),
            }
            filter = self.index.filter(&part.thresholds);
        }
        let first_sifted = first_sifted.unwrap_or(time);
        if learns && bound == sift_bound && first_sifted > bound {
            self.sifted.entry(sift_key).or_default().learn(sift_size, first_sifted);
        }
        if learns && time > first_sifted && part.teaches(probe.tenants) && self.steps.len() > 1 {
            let known = self.fitted.entry((part.field.id, part.shape.recipe.kind.clone())).or_default();
            known.learn(part.shape.size(probe.duration), time);
        }
        Ok(found)
    }

    fn fit_bound(&self, probe: &Probe<'_, 'c>) -> Time {
        if self.fitted.is_empty() {
            return Time::MIN;
        }
        let known = self.fitted.get(&(probe.part.field.id, probe.part.shape.recipe.kind.clone()));
        known.map_or(Time::MIN, |known| known.not_before(&probe.part.shape.size(probe.duration)))
    }

    fn sift(&self, probe: &Probe, filter: Filter, span: Range<Time>, memo: &mut Memo) -> Result<(), Time> {
        memo.alive.clone_from(&probe.part.field.words);
        if filter.is_empty() {
            return Ok(());
        }
        self.index.sift(filter, span, &mut memo.alive, probe.part.field.count - probe.part.shape.fewest_nodes)
    }

    /// Checks the nodes in `memo.alive` exactly. On failure, says when any of them may next offer more.
    fn try_at(&mut self, probe: &Probe<'_, 'c>, start: Time, memo: &mut Memo) -> Result<Vec<Offer>, Time> {
        let mut offers = Vec::new();
        let mut soonest = Time::MAX;
        for node in nodes_in(&memo.alive) {
            let known = &mut memo.not_before[node as usize];
            if known.0 != memo.search || known.1 <= start {
                match self.offer(probe, node, start) {
                    Ok(offer) => {
                        offers.push(offer);
                        continue;
                    }
                    Err(not_before) => *known = (memo.search, not_before),
                }
            }
            soonest = soonest.min(known.1);
        }
        if placement::suffices(probe.part, &offers) {
            return Ok(offers);
        }
        Err(if offers.is_empty() || probe.part.shape.is_fixed() { soonest } else { start + 1 })
    }

    /// What the node offers from `start`, or the time before which it offers nothing.
    fn offer(&mut self, probe: &Probe<'_, 'c>, node: NodeId, start: Time) -> Result<Offer, Time> {
        let Probe { part, inventory, duration, .. } = *probe;
        let (steps, span) = (&self.steps[node as usize], start..start + duration);
        let need = &part.least(inventory, node).take.room;
        match steps.fit(span.clone(), need) {
            Ok(free) => part.offer_among(probe.tenants, inventory, node, free, span).ok_or(start + 1),
            Err(free) => {
                let not_before = steps.earliest(start, duration, need);
                if let Some(level) =
                    self.index.missed(&part.thresholds, &free, &inventory.class(node).capacity)
                {
                    self.index.build(level, &self.steps, inventory);
                }
                Err(not_before)
            }
        }
    }
}
