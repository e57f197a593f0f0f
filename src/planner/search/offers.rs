//! The exact check of the nodes that passed the index: what each offers a component at one start.

use std::mem;

use super::query::ComponentQuery;
use crate::model::{NodeId, Time};
use crate::planner::select::{Offer, suffices};
use crate::planner::state::Leaving;
use crate::planner::timeline::{
    NodeCheck, PREFETCH_BATCH, Profile, SparseMask, Threshold, count_nodes, nodes_in,
};

/// With at most this many surplus nodes, checking them all is quicker than separating the idle ones.
const SMALL_SURPLUS: usize = 8;

impl ComponentQuery<'_, '_> {
    /// The offers of `scratch.candidates` if they suffice, or else the first time at which they might.
    pub(super) fn offers_at(&mut self, start: Time) -> Result<Vec<Offer>, Time> {
        let idle = self.split_off_idle(start);
        let (mut queue, mut retry_at) = (mem::take(&mut self.scratch.queue), Time::MAX);
        queue.clear();
        for node in nodes_in(&self.scratch.candidates) {
            match self.scratch.last_check(node, start) {
                NodeCheck::NotBefore(time) => retry_at = retry_at.min(time),
                NodeCheck::Unknown | NodeCheck::Passed => queue.push(node),
            }
        }
        let mut offers = Vec::with_capacity(queue.len());
        retry_at = retry_at.min(self.check_nodes(&queue, start, &mut offers));
        if !idle.is_empty() {
            let partly_used = offers.len();
            self.first_of_each_class(&idle, &mut queue);
            self.check_nodes(&queue, start, &mut offers);
            // The index is approximate. If one of these nodes only seemed idle, all must be checked.
            if offers.len() - partly_used < queue.len() {
                offers.truncate(partly_used);
                queue.splice(.., nodes_in(&idle));
                retry_at = retry_at.min(self.check_nodes(&queue, start, &mut offers));
            }
        }
        self.scratch.queue = queue;
        if suffices(self.alt, &offers) {
            return Ok(offers);
        }
        Err(if offers.is_empty() || self.alt.geometry.is_fixed() { retry_at } else { start + 1 })
    }

    /// A quick test for a search that has failed at an earlier start. It assumes that the nodes that
    /// passed then still do, and checks the others only until the answer is certain.
    pub(super) fn has_too_few_nodes(&mut self, start: Time) -> bool {
        let (wanted, mut passed) = (self.alt.geometry.min_nodes as usize, 0);
        let mut queue = mem::take(&mut self.scratch.queue);
        queue.clear();
        for node in nodes_in(&self.scratch.candidates) {
            match self.scratch.last_check(node, start) {
                NodeCheck::Unknown => queue.push(node),
                NodeCheck::Passed => passed += 1,
                NodeCheck::NotBefore(_) => {}
            }
        }
        let (mut unchecked, mut offers) = (&queue[..], Vec::new());
        while (1..=unchecked.len()).contains(&wanted.saturating_sub(passed + offers.len())) {
            let batch;
            (batch, unchecked) = unchecked.split_at(unchecked.len().min(PREFETCH_BATCH));
            self.check_nodes(batch, start, &mut offers);
        }
        self.scratch.queue = queue;
        passed + offers.len() < wanted
    }

    /// If there are many candidates, removes and returns those that the index shows as idle throughout.
    fn split_off_idle(&mut self, start: Time) -> SparseMask {
        let (index, candidates) = (&mut self.cache.index, &mut self.scratch.candidates);
        let surplus = (count_nodes(candidates) as usize).saturating_sub(self.max_per_class);
        if surplus <= SMALL_SURPLUS || !index.is_sampled(start) {
            return SparseMask::new();
        }
        let Some(idle) = index.idle_among(candidates, start..start + self.duration) else {
            index.note_misses(Threshold::IDLE, surplus, self.timeline, &self.state.classes);
            return SparseMask::new();
        };
        let mut candidates = candidates.iter_mut();
        for &(word, idle) in &idle {
            candidates.find(|(other, _)| *other == word).into_iter().for_each(|(_, nodes)| *nodes ^= idle);
        }
        idle
    }

    /// Idle nodes of one class make equal offers and the lowest ids win, so only the first few matter.
    fn first_of_each_class(&self, idle: &SparseMask, first: &mut Vec<NodeId>) {
        let classes = &self.state.classes;
        let mut counts = vec![0; classes.all.len()];
        first.clear();
        for word in idle.chunks(1) {
            if classes.index_of_word(word[0].0).is_none_or(|class| counts[class] < self.max_per_class) {
                first.extend(nodes_in(word).filter(|&node| {
                    let count = &mut counts[classes.index_of(node)];
                    *count += 1;
                    *count <= self.max_per_class
                }));
            }
        }
    }

    /// Adds the offers of these nodes. Returns the first time at which one without an offer may have one.
    fn check_nodes(&mut self, nodes: &[NodeId], start: Time, offers: &mut Vec<Offer>) -> Time {
        let mut retry_at = Time::MAX;
        for (at, &node) in nodes.iter().enumerate() {
            if at % PREFETCH_BATCH == 0 {
                let batch = nodes[at..].iter().take(PREFETCH_BATCH);
                Profile::prefetch(batch.map(|&node| self.timeline.node(node)), start);
            }
            let offer = self.check_node(node, start);
            self.scratch.record_check(node, offer.err());
            match offer {
                Ok(offer) => offers.push(offer),
                Err(not_before) => retry_at = retry_at.min(not_before),
            }
        }
        retry_at
    }

    /// What the node offers from `start`, or the time before which it offers nothing.
    fn check_node(&mut self, node: NodeId, start: Time) -> Result<Offer, Time> {
        let Self { state, timeline, alt, duration, .. } = *self;
        let needed = &alt.min_demand(&state.classes, node).alloc.resources;
        match timeline.node(node).fit(start..start + duration, needed) {
            Ok(free) => {
                let is_gone = |job| self.preemptees.is_some_and(|preemptees| preemptees.contains(job));
                let leaving = self.preempts.then_some(Leaving { may_go: &is_gone, is_gone: &is_gone });
                Offer::during(state, alt, node, free, start..start + duration, leaving).ok_or(start + 1)
            }
            Err(free) => {
                let not_before = timeline.node(node).earliest(start, duration, needed);
                if let Some(missed) =
                    Threshold::first_unmet(&alt.thresholds, &free, &state.classes.of(node).capacity)
                {
                    self.cache.index.note_misses(missed, 1, timeline, &state.classes);
                }
                Err(not_before)
            }
        }
    }
}
