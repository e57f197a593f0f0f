//! Chooses nodes for the components of a job from what the nodes offer at one start.

mod assignment;
mod cover;
mod joint;
mod layout;

pub use assignment::assign;
pub use joint::{Seating, seat_all};
pub use layout::{Layout, Network};

use super::demand::{Load, Part};
use super::inventory::Inventory;
use super::room::{Room, Take};
use super::timeline::nodes_in;
use crate::model::NodeId;

/// What one node can give a component.
#[derive(Clone, Copy, Debug)]
pub struct Offer {
    pub rank: Rank,
    pub free: Room,
    /// The most that it holds.
    pub load: Load,
}

/// Lower is better: weight, then the tightest fit, then the order of the conf.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub cost: u64,
    fit: u64,
    pub node: NodeId,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Seat {
    pub node: NodeId,
    pub take: Take,
}

impl Offer {
    pub fn new(node: NodeId, cost: u64, fit: u64, free: Room, load: Load) -> Self {
        Self { rank: Rank { cost, fit, node }, free, load }
    }

    pub fn node(&self) -> NodeId {
        self.rank.node
    }
}

pub fn offers_when_empty(part: &Part, inventory: &Inventory) -> Vec<Offer> {
    let partition_cap = part.partition().cpu_cap(&part.cluster.settings);
    let offer = |node| {
        let caps = partition_cap.into_iter().chain(part.guest.reserved_cpus(part.cluster, node));
        part.offer(inventory, node, inventory.class(node).capacity, caps.min().unwrap_or(u32::MAX))
    };
    nodes_in(&part.field.words).filter_map(offer).collect()
}

/// Whether the component fits on some of these nodes.
pub fn suffices(part: &Part, offers: &[Offer]) -> bool {
    if offers.len() < part.shape.fewest_nodes as usize {
        return false;
    }
    if part.shape.is_fixed() && !part.layout.is_binding() {
        return true;
    }
    cover::reaches_totals(&part.shape, offers) && choose(part, offers.to_vec(), false).is_some()
}

/// The best nodes for the component. With `widen`, as many as its range of nodes allows.
fn choose(part: &Part, mut offers: Vec<Offer>, widen: bool) -> Option<Vec<Offer>> {
    let shape = &part.shape;
    if offers.len() < shape.fewest_nodes as usize {
        return None;
    }
    let wanted = if widen && shape.widens { shape.most_nodes } else { shape.fewest_nodes } as usize;
    if shape.is_fixed() && part.layout.is_free() {
        if wanted < offers.len() {
            offers.select_nth_unstable_by_key(wanted, |offer| offer.rank);
            offers.truncate(wanted);
        }
        return Some(offers);
    }
    offers.sort_unstable_by_key(|offer| offer.rank);
    part.layout.choose(part, &offers, wanted)
}

/// Deals the tasks and GRES out over the chosen nodes, filling one after the other as Slurm does.
fn seats(part: &Part, inventory: &Inventory, mut chosen: Vec<Offer>) -> Option<Vec<Seat>> {
    chosen.sort_unstable_by_key(Offer::node);
    let (shape, least) = (&part.shape, part.shape.least());
    let beyond_least = |total: u32, each: u32| total.saturating_sub(each.saturating_mul(chosen.len() as u32));
    let mut left = Load {
        tasks: beyond_least(shape.tasks.total, least.tasks),
        dealt: beyond_least(shape.dealt.total, least.dealt),
    };
    // The threads that the least load leaves over cost nothing, so they are filled first.
    let spare = |offer: &Offer| part.spare_tasks(inventory, offer);
    let mut on_spare = if left.tasks == 0 { 0 } else { left.tasks.min(chosen.iter().map(spare).sum()) };
    left.tasks -= on_spare;
    let seat = |offer: &Offer| {
        let free = if on_spare == 0 { 0 } else { on_spare.min(spare(offer)) };
        let mut more = Load {
            tasks: left.tasks.min(offer.load.tasks - least.tasks - free),
            dealt: left.dealt.min(offer.load.dealt - least.dealt),
        };
        left = Load { tasks: left.tasks - more.tasks, dealt: left.dealt - more.dealt };
        (on_spare, more.tasks) = (on_spare - free, more.tasks + free);
        let need = if more == Load::default() {
            *part.least(inventory, offer.node())
        } else {
            let load = Load { tasks: least.tasks + more.tasks, dealt: least.dealt + more.dealt };
            shape.need(inventory.class(offer.node()), load)?
        };
        Some(Seat { node: offer.node(), take: need.settle(&offer.free)? })
    };
    chosen.iter().map(seat).collect()
}
