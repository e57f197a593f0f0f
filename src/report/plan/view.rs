//! The lookups and formatting that all renderings of a plan share.

use rustc_hash::FxHashMap;

use super::filter::EntryFilter;
use crate::estimate::{Estimates, Likely};
use crate::explain::reason::{self, FormatTime};
use crate::explain::words::{count, length};
use crate::hostlist;
use crate::model::{Cluster, Entry, Eviction, NodeSet, Plan, RunId, Share, Slot, State, nodes_of};

/// A plan, with what is needed to render it.
pub struct PlanView<'a> {
    pub cluster: &'a Cluster,
    pub plan: &'a Plan,
    /// Formats a time as the cluster's Slurm does.
    pub clock: FormatTime<'a>,
    /// The entries to show.
    pub entries: Vec<&'a Entry>,
    evictions: FxHashMap<RunId, &'a Eviction>,
    estimates: Option<&'a Estimates>,
}

impl<'a> PlanView<'a> {
    pub fn new(cluster: &'a Cluster, plan: &'a Plan, clock: FormatTime<'a>) -> Self {
        let evictions = plan.evictions.iter().map(|eviction| (eviction.run, eviction)).collect();
        Self { cluster, plan, clock, entries: plan.entries.iter().collect(), evictions, estimates: None }
    }

    pub fn filtered(mut self, filter: &EntryFilter) -> Self {
        self.entries.retain(|entry| filter.admits(entry, self.cluster));
        self
    }

    pub fn with_estimates(self, estimates: &'a Estimates) -> Self {
        Self { estimates: Some(estimates), ..self }
    }

    pub fn likely(&self, entry: &Entry) -> Option<Likely> {
        self.estimates?.of(entry)
    }

    /// `None` also for a job whose start is settled.
    pub fn likely_sentence(&self, entry: &Entry) -> Option<String> {
        let likely =
            self.likely(entry).filter(|_| !matches!(entry.state, State::Start | State::Preempting))?;
        let by_limits = entry.start().map(|start| format!("; by time limits {}", (self.clock)(start)));
        Some(format!(
            "It is likely to start about {} (in {}), nine times in ten by {}{}.",
            (self.clock)(likely.start),
            length(likely.start - self.plan.now),
            (self.clock)(likely.by),
            by_limits.unwrap_or_default(),
        ))
    }

    pub fn reason(&self, entry: &Entry) -> String {
        reason::sentence(entry, self.cluster, self.clock)
    }

    pub fn victims(&self, entry: &'a Entry) -> impl Iterator<Item = &'a Eviction> {
        let runs = entry.slot.iter().flat_map(|slot| &slot.victims);
        runs.filter_map(|run| self.evictions.get(run).copied())
    }

    pub fn hostlist(&self, nodes: &NodeSet) -> String {
        hostlist::fold(self.cluster.node_names(nodes))
    }

    /// `gpu[1-2] (8 CPUs, 8000 MiB, 4 GPUs each)`.
    pub fn allocation(&self, allocation: &[Share]) -> String {
        let described = |Share { nodes, each }: &Share| {
            let mut amounts = vec![count(each.cpus, "CPU")];
            amounts.extend((each.memory_mb > 0).then(|| format!("{} MiB", each.memory_mb)));
            amounts.extend((each.gpus() > 0).then(|| count(each.gpus(), "GPU")));
            let suffix = if nodes.len() > 1 { " each" } else { "" };
            format!("{} ({}{suffix})", self.hostlist(nodes), amounts.join(", "))
        };
        allocation.iter().map(described).collect::<Vec<_>>().join(", ")
    }

    /// The nodes of all components.
    pub fn planned_nodes(&self, slot: &Slot) -> String {
        self.hostlist(&slot.placements.iter().fold(NodeSet::new(), |all, at| all | nodes_of(&at.allocation)))
    }

    /// What was assumed in reading the cluster, then in planning, then in estimating.
    pub fn notes(&self) -> impl Iterator<Item = &'a str> {
        let own = self.plan.notes.iter().filter(|note| !self.cluster.notes.contains(note));
        self.cluster
            .notes
            .iter()
            .chain(own)
            .chain(self.estimates.into_iter().flat_map(|all| &all.notes))
            .map(String::as_str)
    }
}
