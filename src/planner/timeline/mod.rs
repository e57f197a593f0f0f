//! The free room of every node over time, and the search for a component's earliest start in it.

mod bounds;
mod counts;
mod grid;
mod index;
mod memo;
mod offers;
mod rows;
mod samples;
mod search;
mod steps;
mod words;

use std::ops::Range;

use rustc_hash::FxHashMap;

pub use grid::Grid;
pub use index::{ALL, Thresholds};
pub use memo::Memo;
pub use search::{Probe, next_release};
pub use steps::Steps;
pub use words::{Words, nodes_in};

use super::demand::{Kind, SIZE_FIGURES};
use super::inventory::{Inventory, Mask};
use super::room::{CPUS, Room};
use crate::model::{NodeId, Time};
use bounds::Bounds;
use index::{Filter, Index};

pub struct Timeline<'c> {
    steps: Vec<Steps<Room>>,
    index: Index,
    /// Nodes that the index may show as idle while part of them is in use.
    unsampled: Mask,
    /// By field, filter and order of size: when so many nodes first pass the index for so long.
    sifted: FxHashMap<(u32, Filter, u32), Bounds<2>>,
    /// By field, kind of request and order of size: when one of that size first fits.
    fitted: FxHashMap<(u32, Kind<'c>, u32), Bounds<SIZE_FIGURES>>,
}

impl Timeline<'_> {
    pub fn empty(inventory: &Inventory, grid: &Grid) -> Self {
        let nodes = 0..inventory.node_count() as NodeId;
        Self::of(
            nodes.map(|node| Steps::new(inventory.class(node).capacity)).collect(),
            inventory.no_nodes(),
            grid,
        )
    }

    fn of(steps: Vec<Steps<Room>>, unsampled: Mask, grid: &Grid) -> Self {
        let index = Index::new(grid, steps.len());
        Self { steps, index, unsampled, sifted: FxHashMap::default(), fitted: FxHashMap::default() }
    }

    /// The same room, without what searches have learnt.
    pub fn copy(&self, grid: &Grid) -> Self {
        Self::of(self.steps.clone(), self.unsampled.clone(), grid)
    }

    pub fn node(&self, node: NodeId) -> &Steps<Room> {
        &self.steps[node as usize]
    }

    pub fn take(
        &mut self,
        inventory: &Inventory,
        span: Range<Time>,
        rooms: impl Iterator<Item = (NodeId, Room)>,
    ) {
        self.add(inventory, span, rooms.map(|(node, room)| (node, -room)));
    }

    pub fn give(
        &mut self,
        inventory: &Inventory,
        span: Range<Time>,
        rooms: impl Iterator<Item = (NodeId, Room)>,
    ) {
        self.add(inventory, span, rooms);
        self.sifted.clear();
        self.fitted.clear();
    }

    fn add(
        &mut self,
        inventory: &Inventory,
        span: Range<Time>,
        deltas: impl Iterator<Item = (NodeId, Room)>,
    ) {
        let is_sampled = self.index.is_sampled(span.start);
        for (node, delta) in deltas {
            let capacity = &inventory.class(node).capacity;
            let cpus_taken = -delta.0[CPUS];
            if cpus_taken == 0 || (!is_sampled && (1..capacity.0[CPUS]).contains(&cpus_taken)) {
                self.unsampled.set(node as usize, true);
            }
            let record = |span, old: &Room, new: &Room| self.index.changed(node, capacity, span, old, new);
            self.steps[node as usize].add(span.clone(), delta, record);
        }
        self.index.flush();
    }
}
