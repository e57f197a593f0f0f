//! What one search has learnt about single nodes. It is reused, to spare the allocations.

use super::Words;
use crate::model::{NodeId, Time};

#[derive(Default)]
pub struct Memo {
    search: u64,
    /// For each node: the search that looked at it last, and the time before which it cannot serve.
    looks: Vec<(u64, Option<Time>)>,
    /// The nodes that got through the index.
    pub(super) alive: Words,
    /// The nodes to look at next.
    pub(super) queue: Vec<NodeId>,
}

pub enum Known {
    Nothing,
    /// It had room at an earlier start, or at this one.
    Served,
    NotBefore(Time),
}

impl Memo {
    pub(super) fn begin_search(&mut self, nodes: usize) {
        self.search += 1;
        self.looks.resize(nodes, (0, None));
    }

    pub(super) fn known(&self, node: NodeId, start: Time) -> Known {
        match self.looks[node as usize] {
            (search, None) if search == self.search => Known::Served,
            (search, Some(time)) if search == self.search && time > start => Known::NotBefore(time),
            _ => Known::Nothing,
        }
    }

    pub(super) fn note(&mut self, node: NodeId, not_before: Option<Time>) {
        self.looks[node as usize] = (self.search, not_before);
    }
}
