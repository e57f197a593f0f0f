//! The running jobs that a later start in the plan may preempt. Victims are only chosen when its time comes.

use rustc_hash::FxHashMap;

use crate::model::preempt_rules;
use crate::model::{Cluster, Entry, Job, NodeId, Plan, Slot, Time, Why, nodes_of};

pub struct Threats<'a> {
    cluster: &'a Cluster,
    /// The jobs that are planned to preempt on each node, the soonest first.
    by_node: FxHashMap<NodeId, Vec<(&'a Entry, &'a Slot)>>,
}

impl<'a> Threats<'a> {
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

    /// The first job that is planned to preempt on its nodes before it ends, and from when.
    pub fn to(&self, job: &Job) -> Option<(String, Time)> {
        let runs = || job.components.iter().filter_map(|part| part.run.as_ref());
        let end = runs().map(|run| run.end).max()?;
        let first_on = |node| {
            let in_time = self.by_node.get(&node)?.iter().take_while(|(_, slot)| slot.held_from < end);
            in_time.filter(|(_, slot)| slot.start < end).find(|(entry, slot)| {
                preempt_rules::may_preempt(self.cluster, &self.cluster.jobs[entry.job], job, slot.held_from)
            })
        };
        let threats = runs().flat_map(|run| nodes_of(&run.allocation)).filter_map(first_on);
        threats.min_by_key(|(_, slot)| slot.held_from).map(|(entry, slot)| (entry.label(), slot.held_from))
    }
}
