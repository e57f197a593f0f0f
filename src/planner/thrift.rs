//! What a job counts for against a limit may depend on its nodes. These are its ways on those that suit.

use super::board::{Board, Booking};
use super::demand::Part;
use super::inventory::Inventory;
use super::options::claims_of;
use super::placement::Seat;
use super::pools::Usage;
use super::room::GPUS;
use super::timeline::nodes_in;
use crate::model::{Infeasible, Job, Limit, NodeId, Share};

pub fn add_ways<'c>(board: &mut Board<'c>, job: &'c Job, ways: &mut [Vec<Part<'c>>]) {
    add_smaller_nodes(board, job, ways);
    for ways in ways {
        for at in (0..ways.len()).rev() {
            if let Some(lawful) = on_lawful_classes(board, job, &ways[at]) {
                ways.insert(at + 1, lawful);
            }
        }
        for at in (0..ways.len()).rev() {
            if let Some(thrifty) = on_counted_nodes(board, job, &ways[at]) {
                ways.insert(at, thrifty);
            }
        }
    }
}

/// The part on the classes that each meet its limits. Small nodes may fall short of a minimum, or be
/// needed in such numbers that they pass a maximum.
fn on_lawful_classes<'c>(board: &mut Board<'c>, job: &'c Job, part: &Part<'c>) -> Option<Part<'c>> {
    if part.needs.len() < 2 {
        return None;
    }
    let rules = board.pools.rules_on(job, part)?;
    if part.shape.is_fixed() && !rules.has_minimum() {
        return None;
    }
    let mut lawful = Vec::new();
    for (at, &(class, _)) in part.field.classes.iter().enumerate() {
        let nodes = part.shape.nodes_needed(&board.inventory.classes[class]);
        let usage = || usage_on(&board.inventory, part, at, nodes);
        if board.pools.claim(&mut Vec::new(), (job, part.component, Some(part.partition())), usage).is_ok() {
            lawful.push(class);
        }
    }
    if lawful.len() == part.field.classes.len() {
        return None;
    }
    let mut surveyor = board.surveyor();
    let field = surveyor.fields.narrowed(&part.field, lawful, surveyor.inventory);
    if field.count < part.shape.fewest_nodes {
        return None;
    }
    surveyor.fit_to_hardware(Part { field, ..part.clone() }).ok()
}

/// The part beside the jobs that have used up its limit on nodes, where it counts for none.
fn on_counted_nodes<'c>(board: &mut Board<'c>, job: &'c Job, part: &Part<'c>) -> Option<Part<'c>> {
    if part.fills_its_nodes() {
        return None;
    }
    let counted = board.pools.counted_nodes(job, part, board.grid.now)?;
    let nodes: Vec<NodeId> = counted.iter().filter(|&node| part.field.mask[node as usize]).collect();
    confined(board, part, &nodes)
}

/// For each way whose larger nodes would break a limit, adds one on the smaller nodes alone.
fn add_smaller_nodes<'c>(board: &mut Board<'c>, job: &'c Job, ways: &mut [Vec<Part<'c>>]) {
    let mut is_at_risk = |part: &Part<'c>| {
        part.needs.windows(2).any(|pair| pair[0] != pair[1]) && board.pools.rules_on(job, part).is_some()
    };
    if !ways.iter().flatten().any(&mut is_at_risk) {
        return;
    }
    if let [ways] = ways {
        for at in (0..ways.len()).rev() {
            let Some(thrifty) = within_limits(board, job, &ways[at]) else { continue };
            // On several nodes, a large one may yet do beside small ones.
            if ways[at].shape.fewest_nodes > 1 { ways.insert(at + 1, thrifty) } else { ways[at] = thrifty }
        }
    } else if let Some(unit) = exceeded_together(board, job, ways) {
        for ways in ways {
            let thrifty: Vec<_> =
                ways.iter().filter_map(|part| on_smallest_nodes(board, part, &unit)).collect();
            ways.extend(thrifty);
        }
    }
}

/// The part on as many of its smallest nodes as can be had without any choice of them breaking a limit.
fn within_limits<'c>(board: &mut Board<'c>, job: &'c Job, part: &Part<'c>) -> Option<Part<'c>> {
    let unit = (0..part.needs.len()).find_map(|class| exceeded_on(board, job, [(part, class)]))?;
    let (_, nodes): (Vec<u64>, Vec<NodeId>) = by_size(&board.inventory, part, &unit).into_iter().unzip();
    let wanted = part.shape.fewest_nodes as usize;
    let choices: Vec<&[NodeId]> = nodes.windows(wanted).collect();
    let allowed = choices.partition_point(|choice| !breaks_a_limit(board, job, part, choice));
    confined(board, part, &nodes[..allowed.checked_sub(1)? + wanted])
}

/// The unit of a limit that the components break together when each gets its largest nodes.
fn exceeded_together<'c>(board: &mut Board<'c>, job: &'c Job, ways: &[Vec<Part<'c>>]) -> Option<String> {
    let largest = |part: &Part| {
        let takes = part.needs.iter().map(|need| need.take).enumerate();
        takes
            .max_by_key(|(_, take)| (take.cpus, take.room.0[GPUS], take.memory_mb))
            .map_or(0, |(class, _)| class)
    };
    exceeded_on(board, job, ways.iter().filter_map(|ways| ways.last()).map(|part| (part, largest(part))))
}

/// The part on nodes that are no larger than it cannot do without.
fn on_smallest_nodes<'c>(board: &mut Board<'c>, part: &Part<'c>, unit: &str) -> Option<Part<'c>> {
    let (sizes, nodes): (Vec<u64>, Vec<NodeId>) = by_size(&board.inventory, part, unit).into_iter().unzip();
    let largest = sizes[part.shape.fewest_nodes as usize - 1];
    confined(board, part, &nodes[..sizes.partition_point(|&size| size <= largest)])
}

/// `None` unless these nodes are fewer than it had, and will do.
fn confined<'c>(board: &mut Board<'c>, part: &Part<'c>, nodes: &[NodeId]) -> Option<Part<'c>> {
    if !(part.shape.fewest_nodes..part.field.count).contains(&(nodes.len() as u32)) {
        return None;
    }
    let mut surveyor = board.surveyor();
    let field = surveyor.fields.of(nodes.iter().copied(), surveyor.inventory);
    surveyor.fit_to_hardware(Part { field, ..part.clone() }).ok()
}

/// Its nodes, each with how much of `unit` its least load takes there, the smallest first.
fn by_size(inventory: &Inventory, part: &Part, unit: &str) -> Vec<(u64, NodeId)> {
    let mut sizes = vec![0; inventory.classes.len()];
    for (at, &(class, _)) in part.field.classes.iter().enumerate() {
        sizes[class] = usage_on(inventory, part, at, 1).total(unit);
    }
    let mut nodes: Vec<_> =
        nodes_in(&part.field.words).map(|node| (sizes[inventory.class_index(node)], node)).collect();
    nodes.sort_unstable();
    nodes
}

/// What its least load counts for on so many nodes of one class, given by its place in the field.
fn usage_on(inventory: &Inventory, part: &Part, class: usize, nodes: u32) -> Usage {
    let each = inventory.classes[part.field.classes[class].0].resources(&part.needs[class].take);
    Usage::of(&[Share { nodes: (0..nodes).collect(), each }], part.component, part.duration)
}

/// The unit of a limit that these parts break if each has only nodes of its class.
fn exceeded_on<'a, 'c: 'a>(
    board: &mut Board<'c>,
    job: &'c Job,
    parts: impl IntoIterator<Item = (&'a Part<'c>, usize)>,
) -> Option<String> {
    let mut claims = Vec::new();
    parts.into_iter().find_map(|(part, class)| {
        let usage = || usage_on(&board.inventory, part, class, part.shape.fewest_nodes);
        let claimed = board.pools.claim(&mut claims, (job, part.component, Some(part.partition())), usage);
        exceeded_unit(claimed.err()?)
    })
}

fn breaks_a_limit<'c>(board: &mut Board<'c>, job: &'c Job, part: &Part<'c>, nodes: &[NodeId]) -> bool {
    let seat = |&node: &NodeId| Seat { node, take: part.least(&board.inventory, node).take };
    let bookings = Booking::all(&[part], vec![nodes.iter().map(seat).collect()]);
    claims_of(board, job, &[part], &bookings).1.and_then(|(_, cause)| exceeded_unit(cause)).is_some()
}

fn exceeded_unit(cause: Infeasible) -> Option<String> {
    match cause {
        Infeasible::Limit(Limit { unit, wanted, allowed, .. }) if wanted > allowed => Some(unit),
        _ => None,
    }
}
