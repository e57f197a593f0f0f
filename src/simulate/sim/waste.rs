//! Counts wasted preemptions: those whose preemptor did not start on the resources that they freed.

use std::collections::BTreeMap;

use super::usage::{CpusAndGpus, UsageTotals, amount, shares};
use crate::model::{Job, NodeId, NodeSet, Placement};
use crate::simulate::workload::WorkloadIdx;

/// The preemptions that are still undecided, and the number that were wasted.
#[derive(Default)]
pub struct WasteTracker {
    /// By preemptor.
    open: BTreeMap<WorkloadIdx, Vec<Freed>>,
    wasted: u64,
}

/// What a preemption freed, while its preemptor has not started yet.
enum Freed {
    /// For each node that the preemptor can still use, the most that other jobs may keep there.
    Nodes(Vec<(NodeId, CpusAndGpus)>),
    /// It frees something else, such as a license.
    Elsewhere,
}

impl WasteTracker {
    /// Starts to track a preemption. All victims of the attempt must already be out of `NodeUse::kept`.
    pub fn track(&mut self, preemptor: WorkloadIdx, wanted: &[Placement], victim: &Job, usage: &UsageTotals) {
        let mut nodes = Vec::new();
        for share in wanted.iter().flat_map(|placement| &placement.allocation) {
            let need = amount(&share.each);
            for node in shares(victim).flat_map(|held| &held.nodes & &share.nodes) {
                let used = usage.node(node);
                let most = [0, 1].map(|kind| (used.capacity[kind] - need[kind]).max(used.kept[kind]));
                nodes.push((node, most));
            }
        }
        let freed = if nodes.is_empty() { Freed::Elsewhere } else { Freed::Nodes(nodes) };
        self.open.entry(preemptor).or_default().push(freed);
    }

    /// Decides the preemptions made for a job that has started, and those whose freed resources it took from
    /// another preemptor.
    pub fn started(&mut self, index: WorkloadIdx, job: &Job, usage: &UsageTotals) {
        if self.open.is_empty() {
            return;
        }
        let taken = shares(job).fold(NodeSet::new(), |all, share| all | &share.nodes);
        let missed = |freed: &Freed| match freed {
            Freed::Nodes(nodes) => !nodes.iter().any(|(node, _)| taken.contains(*node)),
            Freed::Elsewhere => false,
        };
        self.wasted += self.open.remove(&index).into_iter().flatten().filter(missed).count() as u64;
        for preemptions in self.open.values_mut() {
            let before = preemptions.len();
            preemptions.retain_mut(|freed| {
                let Freed::Nodes(nodes) = freed else { return true };
                nodes.retain(|&(node, most)| (0..2).all(|kind| usage.node(node).kept[kind] <= most[kind]));
                !nodes.is_empty()
            });
            self.wasted += (before - preemptions.len()) as u64;
        }
    }

    /// The job will never start.
    pub fn abandoned(&mut self, index: WorkloadIdx) {
        self.wasted += self.open.remove(&index).map_or(0, |preemptions| preemptions.len() as u64);
    }

    /// The wasted preemptions. If the replay ran to its end, the undecided ones are wasted too.
    pub fn total(&self, ran_to_end: bool) -> u64 {
        let undecided = if ran_to_end { self.open.values().map(Vec::len).sum() } else { 0 };
        self.wasted + undecided as u64
    }
}
