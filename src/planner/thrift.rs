//! Where a job gets whole sockets or nodes, what it counts for against a limit depends on its nodes.

use super::board::{Board, Booking};
use super::demand::Part;
use super::inventory::Inventory;
use super::options::claims_of;
use super::placement::Seat;
use super::pools::Usage;
use super::timeline::nodes_in;
use crate::model::{Job, Limit, NodeId, Share, Unfit};

/// For each way whose larger nodes would break a limit, adds one on the smaller nodes alone.
pub fn add_ways<'c>(board: &mut Board<'c>, job: &'c Job, ways: &mut Vec<Part<'c>>) {
    for at in (0..ways.len()).rev() {
        let Some(thrifty) = on_smaller_nodes(board, job, &ways[at]) else { continue };
        // On several nodes, a large one may yet do beside small ones.
        if ways[at].shape.fewest_nodes > 1 { ways.insert(at + 1, thrifty) } else { ways[at] = thrifty }
    }
}

/// The part on as many of its smallest nodes as can be had without any choice of them breaking a limit.
fn on_smaller_nodes<'c>(board: &mut Board<'c>, job: &'c Job, part: &Part<'c>) -> Option<Part<'c>> {
    if part.needs.windows(2).all(|pair| pair[0] == pair[1]) {
        return None;
    }
    board.pools.rules_for(job, part.component, Some(part.partition())).filter(|rules| !rules.is_empty())?;
    let wanted = part.shape.fewest_nodes;
    let unit = (0..part.needs.len()).find_map(|class| {
        let usage = || usage_on(&board.inventory, part, class, wanted);
        let claimed =
            board.pools.claim(&mut Vec::new(), (job, part.component, Some(part.partition())), usage);
        exceeded_unit(claimed.err()?)
    })?;

    let sizes: Vec<u64> =
        (0..part.needs.len()).map(|class| usage_on(&board.inventory, part, class, 1).total(&unit)).collect();
    let mut nodes: Vec<NodeId> = nodes_in(&part.field.words).collect();
    nodes.sort_by_cached_key(|&node| {
        let class = board.inventory.class_index(node);
        sizes[part.field.classes.partition_point(|&(other, _)| other < class)]
    });
    let choices: Vec<&[NodeId]> = nodes.windows(wanted as usize).collect();
    let allowed = choices.partition_point(|choice| !breaks_a_limit(board, job, part, choice));
    if allowed == 0 || allowed == choices.len() {
        return None;
    }
    nodes.truncate(allowed + wanted as usize - 1);
    let mut surveyor = board.surveyor();
    let field = surveyor.fields.of(nodes.into_iter(), surveyor.inventory);
    surveyor.fit_to_hardware(Part { field, ..part.clone() }).ok()
}

/// What its least load counts for on so many nodes of one class, given by its place in the field.
fn usage_on(inventory: &Inventory, part: &Part, class: usize, nodes: u32) -> Usage {
    let each = inventory.classes[part.field.classes[class].0].resources(&part.needs[class].take);
    Usage::of(&[Share { nodes: (0..nodes).collect(), each }], part.component, part.duration)
}

fn breaks_a_limit<'c>(board: &mut Board<'c>, job: &'c Job, part: &Part<'c>, nodes: &[NodeId]) -> bool {
    let seat = |&node: &NodeId| Seat { node, take: part.least(&board.inventory, node).take };
    let bookings = Booking::all(&[part], vec![nodes.iter().map(seat).collect()]);
    claims_of(board, job, &[part], &bookings).1.and_then(|(_, cause)| exceeded_unit(cause)).is_some()
}

fn exceeded_unit(cause: Unfit) -> Option<String> {
    match cause {
        Unfit::Limit(Limit { unit, wanted, allowed, .. }) if wanted > allowed => Some(unit),
        _ => None,
    }
}
