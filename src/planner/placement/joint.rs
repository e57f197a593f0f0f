//! Seats all components at once. They may share a partition but never a node.

use super::{Offer, Seat, assign, choose, seats};
use crate::model::NodeSet;
use crate::planner::demand::Part;
use crate::planner::inventory::Inventory;

/// How many orders of the components are tried when matching alone does not settle it.
const MAX_ORDERS: usize = 8;

pub enum Seating {
    /// For each component, its seats by node.
    Found(Vec<Vec<Seat>>),
    Impossible,
    GaveUp,
}

impl Seating {
    pub fn found(self) -> Option<Vec<Vec<Seat>>> {
        match self {
            Self::Found(seats) => Some(seats),
            Self::Impossible | Self::GaveUp => None,
        }
    }
}

/// `offers` has a list for each of `parts`.
pub fn seat_all(parts: &[&Part], inventory: &Inventory, mut offers: Vec<Vec<Offer>>) -> Seating {
    let chosen = match parts {
        [only] => {
            choose(only, offers.swap_remove(0), true).map(|chosen| vec![chosen]).ok_or(Seating::Impossible)
        }
        _ => choose_jointly(parts, &mut offers),
    };
    match chosen {
        Ok(chosen) => {
            let seated = parts.iter().zip(chosen).map(|(part, chosen)| seats(part, inventory, chosen));
            seated.collect::<Option<_>>().map_or(Seating::GaveUp, Seating::Found)
        }
        Err(failure) => failure,
    }
}

fn choose_jointly(parts: &[&Part], offers: &mut [Vec<Offer>]) -> Result<Vec<Vec<Offer>>, Seating> {
    let required: Vec<NodeSet> =
        parts.iter().map(|part| part.layout.required.iter().copied().collect()).collect();
    if let Some(chosen) = in_turn(parts, offers, 0, &required, true) {
        return Ok(chosen);
    }
    let matched = matching(parts, offers).ok_or(Seating::Impossible)?;
    in_turn(parts, offers, 0, &matched, false)
        .or_else(|| {
            (0..parts.len().min(MAX_ORDERS)).find_map(|first| in_turn(parts, offers, first, &required, false))
        })
        .ok_or(Seating::GaveUp)
}

/// Lets each component choose, from `first` round, leaving the later ones the nodes that are `kept` for them.
fn in_turn(
    parts: &[&Part],
    offers: &[Vec<Offer>],
    first: usize,
    kept: &[NodeSet],
    widen: bool,
) -> Option<Vec<Vec<Offer>>> {
    let mut kept_for_later = kept.iter().fold(NodeSet::new(), |all, nodes| all | nodes);
    let mut taken = NodeSet::new();
    let mut chosen = vec![Vec::new(); parts.len()];
    for turn in (first..parts.len()).chain(0..first) {
        kept_for_later -= &kept[turn];
        let is_open =
            |offer: &&Offer| !taken.contains(offer.node()) && !kept_for_later.contains(offer.node());
        chosen[turn] = choose(parts[turn], offers[turn].iter().filter(is_open).copied().collect(), widen)?;
        taken.extend(chosen[turn].iter().map(Offer::node));
    }
    Some(chosen)
}

/// The fewest nodes for each component, none twice. If there are no such, the job cannot fit.
fn matching(parts: &[&Part], offers: &mut [Vec<Offer>]) -> Option<Vec<NodeSet>> {
    let (mut wanted, mut options) = (Vec::new(), Vec::new());
    for (part, offers) in parts.iter().zip(offers) {
        offers.sort_unstable_by_key(|offer| (std::cmp::Reverse(offer.load), offer.rank));
        let listed = |required| offers.iter().filter(move |offer| part.layout.is_required(offer) == required);
        let required = part.layout.required.len();
        wanted.extend([required, (part.shape.fewest_nodes as usize).saturating_sub(required)]);
        options.extend(
            [true, false].map(|kind| listed(kind).map(|offer| (0, offer.node())).collect::<Vec<_>>()),
        );
    }
    let held = assign(&wanted, &options, &mut 0)?;
    let nodes = |taker: usize| held[taker].iter().map(|&at| options[taker][at].1).collect::<NodeSet>();
    Some((0..parts.len()).map(|part| nodes(2 * part) | nodes(2 * part + 1)).collect())
}
