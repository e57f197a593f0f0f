//! Which running jobs a later start in the plan may preempt. The victims are chosen only when that start is
//! due.

use rustc_hash::FxHashMap;

use crate::model::preempt_rules;
use crate::model::{Cluster, Entry, Job, NodeId, Plan, Slot, Time, Why, nodes_of};

/// A pending job that is planned to preempt.
#[derive(serde::Serialize)]
pub struct PlannedPreemption {
    /// The preemptor, as the plan labels it.
    #[serde(rename = "job")]
    pub by: String,
    pub from: Time,
}

/// The plan's future preemptions, by node.
pub struct PlannedPreemptions<'a> {
    cluster: &'a Cluster,
    /// The jobs that are planned to preempt on each node, the soonest first.
    by_node: FxHashMap<NodeId, Vec<(&'a Entry, &'a Slot)>>,
}

impl<'a> PlannedPreemptions<'a> {
    pub fn new(cluster: &'a Cluster, plan: &'a Plan) -> Self {
        let preempts = |entry: &&Entry| matches!(entry.why, Why::Waits { will_preempt: true, .. });
        let mut by_node: FxHashMap<NodeId, Vec<_>> = FxHashMap::default();
        for entry in plan.entries.iter().filter(preempts) {
            let Some(slot) = &entry.slot else { continue };
            for node in slot.placements.iter().flat_map(|placement| nodes_of(&placement.allocation)) {
                by_node.entry(node).or_default().push((entry, slot));
            }
        }
        by_node.values_mut().for_each(|all| all.sort_by_key(|(_, slot)| slot.held_from));
        Self { cluster, by_node }
    }

    /// The first planned preemption that could hit this running job before it ends.
    pub fn first_of(&self, job: &Job) -> Option<PlannedPreemption> {
        let runs = || job.components.iter().filter_map(|component| component.run.as_ref());
        let end = runs().map(|run| run.end).max()?;
        let first_on = |node| {
            let in_time = self.by_node.get(&node)?.iter().take_while(|(_, slot)| slot.held_from < end);
            in_time.filter(|(_, slot)| slot.start < end).find(|(entry, slot)| {
                preempt_rules::may_preempt(self.cluster, &self.cluster.jobs[entry.job], job, slot.held_from)
            })
        };
        let preemptors = runs().flat_map(|run| nodes_of(&run.allocation)).filter_map(first_on);
        let (entry, slot) = preemptors.min_by_key(|(_, slot)| slot.held_from)?;
        Some(PlannedPreemption { by: entry.label(), from: slot.held_from })
    }
}
