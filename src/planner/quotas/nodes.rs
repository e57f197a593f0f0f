//! A limit on nodes counts a node once, however many of its jobs are there.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::model::{NodeId, NodeSet, Time};
use crate::planner::timeline::Profile;

/// For each node, how many of a limit's jobs are on it.
#[derive(Clone, Default)]
pub struct NodeRefCounts(FxHashMap<NodeId, Profile<i64>>);

impl NodeRefCounts {
    /// Takes from `balance` the nodes that no job holds already, for as long as none does.
    pub fn charge(&self, balance: &mut Profile<i64>, nodes: &NodeSet, span: &Range<Time>) {
        let mut new_nodes = 0;
        for node in nodes {
            let Some(jobs) = self.0.get(&node) else {
                new_nodes += 1;
                continue;
            };
            let ends = jobs.within(span.clone()).skip(1).map(|(time, _)| time).chain([span.end]);
            for ((start, _), end) in jobs.within(span.clone()).zip(ends).filter(|((_, jobs), _)| *jobs == 0) {
                balance.add(start..end, -1, |_, _, _| ());
            }
        }
        if new_nodes > 0 {
            balance.add(span.clone(), -new_nodes, |_, _, _| ());
        }
    }

    pub fn add(&mut self, nodes: &NodeSet, span: &Range<Time>) {
        for node in nodes {
            self.0.entry(node).or_insert_with(|| Profile::new(0)).add(span.clone(), 1, |_, _, _| ());
        }
    }

    /// Whether a job on these nodes takes no more than is free at any time of `span`.
    pub fn admit(&self, balance: &Profile<i64>, capacity: i64, nodes: &NodeSet, span: Range<Time>) -> bool {
        let mut left = balance.clone();
        self.charge(&mut left, nodes, &span);
        left.fit(span, &-capacity).is_ok()
    }

    pub fn nodes_at(&self, time: Time) -> NodeSet {
        let in_use = self.0.iter().filter(|(_, jobs)| jobs.fit(time..time + 1, &1).is_ok());
        in_use.map(|(&node, _)| node).collect()
    }
}
