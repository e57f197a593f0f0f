//! Chooses the nodes of one component, and spreads its tasks over them.

use super::cover;
use super::node_set::choose_by_rules;
use super::offer::Offer;
use crate::planner::node_classes::NodeClasses;
use crate::planner::request::{Alternative, NodeShare};
use crate::planner::resources::NodeAssignment;

/// How many nodes to aim at for a component that gave a range.
#[derive(Clone, Copy, PartialEq)]
pub enum Width {
    Narrowest,
    Widest,
}

/// Whether the component fits on some of these nodes.
pub fn suffices(alt: &Alternative, offers: &[Offer]) -> bool {
    if offers.len() < alt.geometry.min_nodes as usize {
        return false;
    }
    if alt.geometry.is_fixed() && !alt.set_rules.is_binding() {
        return true;
    }
    cover::reaches_totals(&alt.geometry, offers)
        && choose_nodes(alt, offers.to_vec(), Width::Narrowest).is_some()
}

/// The best nodes for the component among `offers`.
pub fn choose_nodes(alt: &Alternative, mut offers: Vec<Offer>, width: Width) -> Option<Vec<Offer>> {
    let geometry = &alt.geometry;
    if offers.len() < geometry.min_nodes as usize {
        return None;
    }
    let widens = width == Width::Widest && geometry.wants_max_nodes;
    let wanted = if widens { geometry.max_nodes } else { geometry.min_nodes } as usize;
    if geometry.is_fixed() && alt.set_rules.is_empty() {
        if wanted < offers.len() {
            offers.select_nth_unstable_by_key(wanted, |offer| offer.rank);
            offers.truncate(wanted);
        }
        return Some(offers);
    }
    offers.sort_unstable_by_key(|offer| offer.rank);
    choose_by_rules(alt, &offers, wanted)
}

/// Spreads the tasks and GRES over the chosen nodes, filling one after the other as Slurm does.
pub fn distribute(
    alt: &Alternative,
    classes: &NodeClasses,
    mut chosen: Vec<Offer>,
) -> Option<Vec<NodeAssignment>> {
    chosen.sort_unstable_by_key(Offer::node);
    let (geometry, least) = (&alt.geometry, alt.geometry.min_share());
    let beyond_least = |total: u32, each: u32| total.saturating_sub(each.saturating_mul(chosen.len() as u32));
    let mut left = NodeShare {
        tasks: beyond_least(geometry.tasks.total, least.tasks),
        job_gres: beyond_least(geometry.job_gres.total, least.job_gres),
    };
    // The threads that the minimum share leaves over cost nothing, so they are filled first.
    let spare = |offer: &Offer| spare_tasks(alt, classes, offer);
    let mut on_spare = if left.tasks == 0 { 0 } else { left.tasks.min(chosen.iter().map(spare).sum()) };
    left.tasks -= on_spare;
    let most_tasks = if geometry.deals_tasks { level(&chosen, geometry.tasks.total) } else { u32::MAX };
    let assignment = |offer: &Offer| {
        let free = if on_spare == 0 { 0 } else { on_spare.min(spare(offer)) };
        let mut more = NodeShare {
            tasks: left.tasks.min(offer.share.tasks.min(most_tasks).saturating_sub(least.tasks + free)),
            job_gres: left.job_gres.min(offer.share.job_gres - least.job_gres),
        };
        left = NodeShare { tasks: left.tasks - more.tasks, job_gres: left.job_gres - more.job_gres };
        (on_spare, more.tasks) = (on_spare - free, more.tasks + free);
        let share = NodeShare { tasks: least.tasks + more.tasks, job_gres: least.job_gres + more.job_gres };
        let demand = alt.demand(classes, offer.node(), share)?;
        Some(NodeAssignment { node: offer.node(), alloc: demand.resolve_gres_types(&offer.free)? })
    };
    chosen.iter().map(assignment).collect()
}

/// The fewest tasks on the fullest node with which `chosen` hold them all.
fn level(chosen: &[Offer], tasks: u32) -> u32 {
    let holds = |most: &u32| chosen.iter().map(|offer| offer.share.tasks.min(*most)).sum::<u32>() >= tasks;
    (tasks.div_ceil(chosen.len().max(1) as u32)..tasks).find(holds).unwrap_or(tasks)
}

/// How many more tasks than the minimum share fit on the CPUs that the minimum share takes on the node.
fn spare_tasks(alt: &Alternative, classes: &NodeClasses, offer: &Offer) -> u32 {
    let (least, cpus) = (alt.geometry.min_share(), alt.min_demand(classes, offer.node()).alloc.cpus);
    let tasks = offer.share.tasks.min(cpus / alt.geometry.node_request.cpus_per_task);
    let demand = || alt.geometry.demand(classes.of(offer.node()), NodeShare { tasks, ..least });
    let is_free = tasks > least.tasks && demand().is_some_and(|demand| demand.alloc.cpus == cpus);
    if is_free { tasks - least.tasks } else { 0 }
}
