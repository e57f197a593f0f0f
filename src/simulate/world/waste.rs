//! Which evictions were for nothing: their preemptor did not start on what they freed.

use std::collections::BTreeMap;

use super::usage::{Amount, Usage, amount, shares};
use crate::model::{Job, NodeId, NodeSet, Placement};

#[derive(Default)]
pub struct Waste {
    /// By preemptor.
    open: BTreeMap<usize, Vec<Claim>>,
    wasted: u64,
}

/// An eviction that may yet prove useful.
enum Claim {
    /// On each node that is still of use, the most that other jobs may keep there.
    Nodes(Vec<(NodeId, Amount)>),
    /// It frees something else, such as a license.
    Elsewhere,
}

impl Waste {
    /// All the victims of this attempt must have left `Usage::kept` already.
    pub fn claim(&mut self, preemptor: usize, wanted: &[Placement], victim: &Job, usage: &Usage) {
        let mut nodes = Vec::new();
        for share in wanted.iter().flat_map(|placement| &placement.allocation) {
            let need = amount(&share.each);
            for node in shares(victim).flat_map(|held| &held.nodes & &share.nodes) {
                let used = usage.node(node);
                nodes
                    .push((node, [0, 1].map(|kind| (used.capacity[kind] - need[kind]).max(used.kept[kind]))));
            }
        }
        let claim = if nodes.is_empty() { Claim::Elsewhere } else { Claim::Nodes(nodes) };
        self.open.entry(preemptor).or_default().push(claim);
    }

    /// Settles the job's own claims, and those of others whose room it has taken.
    pub fn started(&mut self, index: usize, job: &Job, usage: &Usage) {
        if self.open.is_empty() {
            return;
        }
        let taken = shares(job).fold(NodeSet::new(), |all, share| all | &share.nodes);
        let missed = |claim: &Claim| matches!(claim, Claim::Nodes(nodes) if !nodes.iter().any(|(node, _)| taken.contains(*node)));
        self.wasted += self.open.remove(&index).into_iter().flatten().filter(missed).count() as u64;
        for claims in self.open.values_mut() {
            let before = claims.len();
            claims.retain_mut(|claim| {
                let Claim::Nodes(nodes) = claim else { return true };
                nodes.retain(|&(node, most)| (0..2).all(|kind| usage.node(node).kept[kind] <= most[kind]));
                !nodes.is_empty()
            });
            self.wasted += (before - claims.len()) as u64;
        }
    }

    /// The job will never start.
    pub fn abandoned(&mut self, index: usize) {
        self.wasted += self.open.remove(&index).map_or(0, |claims| claims.len() as u64);
    }

    /// At the very end, what is still open was for nothing too.
    pub fn total(&self, at_very_end: bool) -> u64 {
        self.wasted
            + self.open.values().filter(|_| at_very_end).map(|claims| claims.len() as u64).sum::<u64>()
    }
}
