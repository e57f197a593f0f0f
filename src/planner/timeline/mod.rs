//! The free room of every node over time, and the search for a component's earliest start in it.

mod bounds;
mod grid;
mod index;
mod search;
mod steps;

use std::ops::Range;

use rustc_hash::FxHashMap;

pub use grid::Grid;
pub use index::{ALL, Thresholds, Words, nodes_in};
pub use search::{Memo, Probe, next_release};
pub use steps::Steps;

use super::demand::{Kind, SIZE_FIGURES};
use super::inventory::Inventory;
use super::room::Room;
use crate::model::{NodeId, Time};
use bounds::Bounds;
use index::{Filter, Index};

pub struct Timeline<'c> {
    steps: Vec<Steps<Room>>,
    index: Index,
    /// By field and filter: when so many nodes first pass the index for so long.
    sifted: FxHashMap<(u32, Filter), Bounds<2>>,
    /// By field and kind of request: when one of that size first fits.
    fitted: FxHashMap<(u32, Kind<'c>), Bounds<SIZE_FIGURES>>,
}

impl Timeline<'_> {
    pub fn empty(inventory: &Inventory, grid: &Grid) -> Self {
        let nodes = 0..inventory.node_count() as NodeId;
        Self::of(nodes.map(|node| Steps::new(inventory.class(node).capacity)).collect(), grid)
    }

    fn of(steps: Vec<Steps<Room>>, grid: &Grid) -> Self {
        let index = Index::new(grid, steps.len());
        Self { steps, index, sifted: FxHashMap::default(), fitted: FxHashMap::default() }
    }

    /// The same room, without what searches have learnt.
    pub fn copy(&self, grid: &Grid) -> Self {
        Self::of(self.steps.clone(), grid)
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
        for (node, delta) in deltas {
            let capacity = &inventory.class(node).capacity;
            let record = |span, old: &Room, new: &Room| self.index.changed(node, capacity, span, old, new);
            self.steps[node as usize].add(span.clone(), delta, record);
        }
        self.index.flush();
    }
}
