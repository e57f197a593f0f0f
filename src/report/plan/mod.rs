//! A plan as a table, as JSON and as a page.

mod filter;
mod json;
mod page;
mod summary;
mod table;

use rustc_hash::FxHashMap;

pub use filter::Filter;
pub use json::JobJson;

use crate::explain::reason;
use crate::explain::words::count;
use crate::hostlist;
use crate::model::{Cluster, Entry, Eviction, NodeSet, Plan, RunId, Share, Time};

/// A plan, with all that it takes to put it into words.
pub struct PlanView<'a> {
    pub cluster: &'a Cluster,
    pub plan: &'a Plan,
    /// Spells a moment as the cluster's Slurm does.
    pub clock: &'a dyn Fn(Time) -> String,
    /// The entries to show.
    pub entries: Vec<&'a Entry>,
    evictions: FxHashMap<RunId, &'a Eviction>,
}

impl<'a> PlanView<'a> {
    pub fn new(cluster: &'a Cluster, plan: &'a Plan, clock: &'a dyn Fn(Time) -> String) -> Self {
        let evictions = plan.evictions.iter().map(|eviction| (eviction.run, eviction)).collect();
        Self { cluster, plan, clock, entries: plan.entries.iter().collect(), evictions }
    }

    pub fn filtered(mut self, filter: &Filter) -> Self {
        self.entries.retain(|entry| filter.admits(entry, self.cluster));
        self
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
            format!(
                "{} ({}{})",
                self.hostlist(nodes),
                amounts.join(", "),
                if nodes.len() > 1 { " each" } else { "" }
            )
        };
        allocation.iter().map(described).collect::<Vec<_>>().join(", ")
    }

    /// The readers' assumptions, then the planner's.
    pub fn notes(&self) -> impl Iterator<Item = &'a str> {
        let own = self.plan.notes.iter().filter(|note| !self.cluster.notes.contains(note));
        self.cluster.notes.iter().chain(own).map(String::as_str)
    }
}
