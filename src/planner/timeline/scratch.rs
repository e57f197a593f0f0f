//! What one search has learnt about single nodes. It is reused, to spare the allocations.

use super::sparse_mask::SparseMask;
use crate::model::{NodeId, Time};

#[derive(Clone, Default)]
pub struct Scratch {
    search: u64,
    /// For each node: the search that looked at it last, and the time before which it cannot serve.
    checks: Vec<(u64, Option<Time>)>,
    /// The nodes that passed the index.
    pub candidates: SparseMask,
    /// The nodes to look at next.
    pub queue: Vec<NodeId>,
}

pub enum NodeCheck {
    Unknown,
    /// It had enough resources at an earlier start, or at this one.
    Passed,
    NotBefore(Time),
}

impl Scratch {
    pub fn begin_search(&mut self, nodes: usize) {
        self.search += 1;
        self.checks.resize(nodes, (0, None));
    }

    pub fn last_check(&self, node: NodeId, start: Time) -> NodeCheck {
        match self.checks[node as usize] {
            (search, None) if search == self.search => NodeCheck::Passed,
            (search, Some(time)) if search == self.search && time > start => NodeCheck::NotBefore(time),
            _ => NodeCheck::Unknown,
        }
    }

    pub fn record_check(&mut self, node: NodeId, not_before: Option<Time>) {
        self.checks[node as usize] = (self.search, not_before);
    }
}
