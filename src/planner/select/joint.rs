//! Selects nodes for all components at once. They may share a partition but never a node.

use super::component::{Width, choose_nodes, distribute};
use super::flow::assign;
use super::offer::Offer;
use crate::model::NodeSet;
use crate::planner::node_classes::NodeClasses;
use crate::planner::request::Alternative;
use crate::planner::resources::NodeAssignment;

/// How many orders of the components are tried when matching alone does not settle it.
const MAX_ORDERS: usize = 8;

/// Why no nodes were selected.
#[derive(PartialEq)]
pub enum SelectFailure {
    Impossible,
    /// The heuristics found none, but some may exist.
    GaveUp,
}

/// For each component, its nodes in ascending order.
pub type Selection = Vec<Vec<NodeAssignment>>;

/// Selects the job's nodes, given a list of offers for each component.
pub fn select_nodes(
    alts: &[&Alternative],
    classes: &NodeClasses,
    mut offers: Vec<Vec<Offer>>,
) -> Result<Selection, SelectFailure> {
    let chosen = match alts {
        [only] => {
            vec![choose_nodes(only, offers.swap_remove(0), Width::Widest).ok_or(SelectFailure::Impossible)?]
        }
        _ => choose_jointly(alts, &mut offers)?,
    };
    let assignments = alts.iter().zip(chosen).map(|(alt, chosen)| distribute(alt, classes, chosen));
    assignments.collect::<Option<_>>().ok_or(SelectFailure::GaveUp)
}

fn choose_jointly(
    alts: &[&Alternative],
    offers: &mut [Vec<Offer>],
) -> Result<Vec<Vec<Offer>>, SelectFailure> {
    let required: Vec<NodeSet> =
        alts.iter().map(|alt| alt.set_rules.required.iter().copied().collect()).collect();
    if let Some(chosen) = in_turn(alts, offers, 0, &required, Width::Widest) {
        return Ok(chosen);
    }
    let matched = matching(alts, offers).ok_or(SelectFailure::Impossible)?;
    in_turn(alts, offers, 0, &matched, Width::Narrowest)
        .or_else(|| {
            (0..alts.len().min(MAX_ORDERS))
                .find_map(|first| in_turn(alts, offers, first, &required, Width::Narrowest))
        })
        .ok_or(SelectFailure::GaveUp)
}

/// Lets each component choose in turn, starting at `first`, and avoid the nodes `kept` for later ones.
fn in_turn(
    alts: &[&Alternative],
    offers: &[Vec<Offer>],
    first: usize,
    kept: &[NodeSet],
    width: Width,
) -> Option<Vec<Vec<Offer>>> {
    let mut kept_for_later = kept.iter().fold(NodeSet::new(), |all, nodes| all | nodes);
    let mut taken = NodeSet::new();
    let mut chosen = vec![Vec::new(); alts.len()];
    for turn in (first..alts.len()).chain(0..first) {
        kept_for_later -= &kept[turn];
        let claimed = |offer: &Offer| alts[turn].set_rules.claimed_with(offer.node());
        let is_free = |node| !taken.contains(node) && !kept_for_later.contains(node);
        let is_open = |offer: &&Offer| match alts[turn].set_rules.whole_units {
            Some(_) => claimed(offer).all(is_free),
            None => is_free(offer.node()),
        };
        chosen[turn] =
            choose_nodes(alts[turn], offers[turn].iter().filter(is_open).copied().collect(), width)?;
        taken.extend(chosen[turn].iter().flat_map(claimed));
    }
    Some(chosen)
}

/// The fewest nodes for each component, none twice. If there are no such, the job cannot fit.
fn matching(alts: &[&Alternative], offers: &mut [Vec<Offer>]) -> Option<Vec<NodeSet>> {
    let (mut wanted, mut choices) = (Vec::new(), Vec::<Vec<_>>::new());
    for (alt, offers) in alts.iter().zip(offers) {
        offers.sort_unstable_by_key(|offer| (std::cmp::Reverse(offer.share), offer.rank));
        let required = alt.set_rules.required.len();
        wanted.extend([required, (alt.geometry.min_nodes as usize).saturating_sub(required)]);
        let nodes = offers.iter().map(|offer| (0, offer.node()));
        let (named, others) = nodes.partition(|&(_, node)| alt.set_rules.is_required(node));
        choices.extend([named, others]);
    }
    let held = assign(&wanted, &choices, &mut 0)?;
    let nodes = |demand: usize| held[demand].iter().map(|&at| choices[demand][at].1).collect::<NodeSet>();
    Some((0..alts.len()).map(|alt| nodes(2 * alt) | nodes(2 * alt + 1)).collect())
}
