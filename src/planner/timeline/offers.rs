//! What the nodes that got through the index really offer at one start.

use std::mem;

use super::index::ALL;
use super::memo::{Known, Memo};
use super::search::Probe;
use super::steps::PRELOADED;
use super::words::{self, Words, nodes_in};
use super::{Steps, Timeline};
use crate::model::{NodeId, Time};
use crate::planner::placement::{self, Offer};
use crate::planner::room::CPUS;

/// Up to so many more nodes than are of use, looking at them all is quicker than sorting them out.
const FEW: usize = 8;

impl<'c> Timeline<'c> {
    /// Checks the nodes in `memo.alive` exactly. On failure, says when any of them may next offer more.
    pub(super) fn try_at(
        &mut self,
        probe: &Probe<'_, 'c>,
        start: Time,
        memo: &mut Memo,
    ) -> Result<Vec<Offer>, Time> {
        let idle = self.set_idle_apart(probe, start, &mut memo.alive);
        let (mut queue, mut soonest) = (mem::take(&mut memo.queue), Time::MAX);
        queue.clear();
        for node in nodes_in(&memo.alive) {
            match memo.known(node, start) {
                Known::NotBefore(time) => soonest = soonest.min(time),
                Known::Nothing | Known::Served => queue.push(node),
            }
        }
        let mut offers = Vec::with_capacity(queue.len());
        soonest = soonest.min(self.look_at(&queue, probe, start, memo, &mut offers));
        if !idle.is_empty() {
            let partly_used = offers.len();
            first_of_each_class(&idle, probe, &mut queue);
            self.look_at(&queue, probe, start, memo, &mut offers);
            // The index does not see all, so some only seemed idle.
            if offers.len() - partly_used < queue.len() {
                offers.truncate(partly_used);
                queue.splice(.., nodes_in(&idle));
                soonest = soonest.min(self.look_at(&queue, probe, start, memo, &mut offers));
            }
        }
        memo.queue = queue;
        if placement::suffices(probe.part, &offers) {
            return Ok(offers);
        }
        Err(if offers.is_empty() || probe.part.shape.is_fixed() { soonest } else { start + 1 })
    }

    /// A quick test for a search that has failed at an earlier start. The nodes that served then mostly
    /// still do, so it looks at the others only, and only until the answer is plain.
    pub(super) fn too_few_serve(&mut self, probe: &Probe<'_, 'c>, start: Time, memo: &mut Memo) -> bool {
        let (wanted, mut serving) = (probe.part.shape.fewest_nodes as usize, 0);
        let mut queue = mem::take(&mut memo.queue);
        queue.clear();
        for node in nodes_in(&memo.alive) {
            match memo.known(node, start) {
                Known::Nothing => queue.push(node),
                Known::Served => serving += 1,
                Known::NotBefore(_) => {}
            }
        }
        let (mut unseen, mut offers) = (&queue[..], Vec::new());
        while (1..=unseen.len()).contains(&wanted.saturating_sub(serving + offers.len())) {
            let nodes;
            (nodes, unseen) = unseen.split_at(unseen.len().min(PRELOADED));
            self.look_at(nodes, probe, start, memo, &mut offers);
        }
        memo.queue = queue;
        serving + offers.len() < wanted
    }

    /// Where many nodes are alive, takes out those that are idle throughout, or no use at all.
    fn set_idle_apart(&mut self, probe: &Probe, start: Time, alive: &mut Words) -> Words {
        let surplus = (words::count(alive) as usize).saturating_sub(probe.enough);
        if surplus <= FEW || !self.index.is_sampled(start) {
            return Words::new();
        }
        let Some(filter) = self.index.idle_filter() else {
            if let Some(level) = self.index.wish(CPUS, ALL, surplus) {
                self.index.build(level, &self.steps, probe.inventory);
            }
            return Words::new();
        };
        let unsampled = self.unsampled.as_raw_slice();
        let mut idle = alive.iter().map(|&(word, nodes)| (word, nodes & !unsampled[word as usize])).collect();
        self.index.strike(filter, start..start + probe.duration, &mut idle);
        let mut alive = alive.iter_mut();
        for &(word, idle) in &idle {
            alive.find(|(other, _)| *other == word).into_iter().for_each(|(_, nodes)| *nodes ^= idle);
        }
        idle
    }

    /// Adds the offers of these nodes. Returns when the first of those that have none may.
    fn look_at(
        &mut self,
        nodes: &[NodeId],
        probe: &Probe<'_, 'c>,
        start: Time,
        memo: &mut Memo,
        offers: &mut Vec<Offer>,
    ) -> Time {
        let mut soonest = Time::MAX;
        for batch in nodes.chunks(PRELOADED) {
            Steps::preload(batch.iter().map(|&node| self.node(node)), start);
            for &node in batch {
                let offer = self.offer(probe, node, start);
                memo.note(node, offer.err());
                match offer {
                    Ok(offer) => offers.push(offer),
                    Err(not_before) => soonest = soonest.min(not_before),
                }
            }
        }
        soonest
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

/// Idle nodes of one class offer the same, and of equals the first are chosen.
fn first_of_each_class(idle: &Words, probe: &Probe, first: &mut Vec<NodeId>) {
    let inventory = probe.inventory;
    let mut counts = vec![0; inventory.classes.len()];
    first.clear();
    for word in idle.chunks(1) {
        if inventory.class_of_word(word[0].0).is_none_or(|class| counts[class] < probe.enough) {
            first.extend(nodes_in(word).filter(|&node| {
                let count = &mut counts[inventory.class_index(node)];
                *count += 1;
                *count <= probe.enough
            }));
        }
    }
}
