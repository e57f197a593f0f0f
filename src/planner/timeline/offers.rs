//! What the nodes that got through the index really offer at one start.

use super::Timeline;
use super::index::{ALL, Words, nodes_in};
use super::search::Probe;
use crate::model::{NodeId, Time};
use crate::planner::placement::{self, Offer};
use crate::planner::room::CPUS;

/// Up to so many more nodes than are of use, looking at them all is quicker than sorting them out.
const FEW: usize = 8;

/// What one search has learnt about single nodes. It is reused, to spare the allocations.
#[derive(Default)]
pub struct Memo {
    search: u64,
    /// For each node: the search that wrote this, and the time before which the node cannot serve it.
    not_before: Vec<(u64, Time)>,
    pub(super) alive: Words,
    idle: Words,
}

impl Memo {
    pub(super) fn begin_search(&mut self, nodes: usize) {
        self.search += 1;
        self.not_before.resize(nodes, (0, 0));
    }
}

impl<'c> Timeline<'c> {
    /// Checks the nodes in `memo.alive` exactly. On failure, says when any of them may next offer more.
    pub(super) fn try_at(
        &mut self,
        probe: &Probe<'_, 'c>,
        start: Time,
        memo: &mut Memo,
    ) -> Result<Vec<Offer>, Time> {
        self.set_idle_apart(probe, start, memo);
        let mut offers = Vec::new();
        let mut soonest = Time::MAX;
        let mut look_at = |node: NodeId| {
            let known = &mut memo.not_before[node as usize];
            if known.0 != memo.search || known.1 <= start {
                match self.offer(probe, node, start) {
                    Ok(offer) => {
                        offers.push(offer);
                        return true;
                    }
                    Err(not_before) => *known = (memo.search, not_before),
                }
            }
            soonest = soonest.min(known.1);
            false
        };
        for node in nodes_in(&memo.alive) {
            look_at(node);
        }
        // Idle nodes of one class offer the same, and of equals the first are chosen.
        let mut counts = vec![0; if memo.idle.is_empty() { 0 } else { probe.inventory.classes.len() }];
        for word in memo.idle.chunks(1) {
            if probe.inventory.class_of_word(word[0].0).is_none_or(|class| counts[class] < probe.enough) {
                for node in nodes_in(word) {
                    let count = &mut counts[probe.inventory.class_index(node)];
                    *count += usize::from(*count < probe.enough && look_at(node));
                }
            }
        }
        if placement::suffices(probe.part, &offers) {
            return Ok(offers);
        }
        Err(if offers.is_empty() || probe.part.shape.is_fixed() { soonest } else { start + 1 })
    }

    /// Where many nodes are alive, moves those that are idle throughout, or no use at all, to `memo.idle`.
    fn set_idle_apart(&mut self, probe: &Probe, start: Time, memo: &mut Memo) {
        memo.idle.clear();
        let alive: usize = memo.alive.iter().map(|(_, nodes)| nodes.count_ones() as usize).sum();
        if alive <= probe.enough.saturating_add(FEW) || !self.index.is_sampled(start) {
            return;
        }
        let Some(filter) = self.index.idle_filter() else {
            if let Some(level) = self.index.wish(CPUS, ALL, alive - probe.enough) {
                self.index.build(level, &self.steps, probe.inventory);
            }
            return;
        };
        let unsampled = self.unsampled.as_raw_slice();
        memo.idle.extend(memo.alive.iter().map(|&(word, nodes)| (word, nodes & !unsampled[word as usize])));
        let sifted = self.index.sift(filter, start..start + probe.duration, &mut memo.idle, u32::MAX);
        debug_assert!(sifted.is_ok(), "any number of nodes may be struck");
        let mut alive = memo.alive.iter_mut();
        for &(word, idle) in &memo.idle {
            alive.find(|(other, _)| *other == word).into_iter().for_each(|(_, nodes)| *nodes ^= idle);
        }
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
