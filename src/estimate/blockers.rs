//! Holds back the jobs that a play would start at once although the plan has them wait.
//!
//! Such a job waits for something that plays leave out, such as a block or an FPGA. The plan knows of that,
//! so the job waits for those that come before it on its planned nodes.

use super::moment::{Condition, Moment, TaskState};
use super::play::start_at_once;
use super::site::Site;
use crate::model::{NodeId, Slot, Time, nodes_of};

/// Each job that is held back leaves its room to others, so the test is repeated.
const ROUNDS: usize = 4;

/// `planned` has the tasks to which the plan gives a later start.
pub fn follow_the_plan(site: &Site, moment: &mut Moment, planned: &[(usize, &Slot)]) {
    let mut known_ends = None;
    for _ in 0..ROUNDS {
        let at_once = start_at_once(site, moment);
        let early: Vec<_> = planned.iter().filter(|(task, _)| at_once[*task]).collect();
        if early.is_empty() {
            return;
        }
        let ends = known_ends.get_or_insert_with(|| ends_by_node(site, moment, planned));
        for &(task, slot) in early {
            let last_before = |node: NodeId| {
                let own = &ends[node as usize];
                own[..own.partition_point(|&(end, _)| end <= slot.start)].last().map(|&(_, other)| other)
            };
            let mut blockers: Vec<usize> = nodes(slot).into_iter().filter_map(last_before).collect();
            blockers.sort_unstable();
            blockers.dedup();
            blockers.retain(|&other| other != task);
            hold_back(moment, task, &blockers, slot.start);
        }
    }
}

/// Where no job comes before it, it waits for its planned start.
fn hold_back(moment: &mut Moment, task: usize, blockers: &[usize], start: Time) {
    let TaskState::Waiting { not_before, is_dependent, .. } = &mut moment.tasks[task].state else { return };
    if blockers.is_empty() {
        *not_before = start;
        return;
    }
    *is_dependent = true;
    blockers.iter().for_each(|&other| moment.tasks[other].blocks.push(moment.conditions.len()));
    moment.conditions.push(Condition { missing: blockers.len(), feeds: Vec::new(), frees: vec![task] });
}

/// For each node, the tasks that the plan has there with their ends, ascending.
fn ends_by_node(site: &Site, moment: &Moment, planned: &[(usize, &Slot)]) -> Vec<Vec<(Time, usize)>> {
    let mut ends = vec![Vec::new(); site.cluster.nodes.len()];
    for (at, task) in moment.tasks.iter().enumerate() {
        if let TaskState::Running { start, nodes: Some(nodes) } = task.state {
            let end = start + task.need.alternatives[0].limit;
            nodes.iter().for_each(|&(node, _)| ends[node as usize].push((end, at)));
        }
    }
    for &(at, slot) in planned {
        nodes(slot).into_iter().for_each(|node| ends[node as usize].push((slot.start + slot.duration, at)));
    }
    ends.iter_mut().for_each(|own| own.sort_unstable());
    ends
}

fn nodes(slot: &Slot) -> Vec<NodeId> {
    slot.placements.iter().flat_map(|placement| nodes_of(&placement.allocation)).collect()
}
