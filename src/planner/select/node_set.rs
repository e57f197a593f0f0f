//! Chooses nodes under the rules that apply to them as a set.

use std::cmp::Reverse;

use super::cover;
use super::offer::Offer;
use crate::model::Constraint;
use crate::planner::request::{Alternative, TopologyIndex, TopologyLevel, has_features};

/// Chooses from `ranked`, the best first, aiming at `wanted` nodes.
pub fn choose_by_rules(alt: &Alternative, ranked: &[Offer], wanted: usize) -> Option<Vec<Offer>> {
    let Some(topology) = &alt.set_rules.topology else { return choose_in_group(alt, ranked, wanted) };
    let fewest = alt.geometry.min_nodes;
    let first = topology.levels.iter().position(|level| level.size >= fewest)?;
    // A job must fit the smallest block size that can hold it, but may climb a tree.
    let levels = &topology.levels[first..if topology.of_blocks { first + 1 } else { topology.levels.len() }];
    let within = |aim: usize| {
        levels.iter().find_map(|level| {
            let mut groups = split_by_group(level, ranked);
            groups.retain(|group| group.len() >= aim);
            groups.sort_by_key(|group| (group[aim - 1].rank.cost, group.len()));
            groups.into_iter().find_map(|group| choose_on_few_leaves(alt, topology, group, wanted))
        })
    };
    let widest = wanted.min(ranked.len());
    (widest > fewest as usize).then(|| within(widest)).flatten().or_else(|| within(fewest as usize))
}

fn choose_on_few_leaves(
    alt: &Alternative,
    topology: &TopologyIndex,
    group: Vec<Offer>,
    wanted: usize,
) -> Option<Vec<Offer>> {
    let Some(most) = alt.set_rules.leaf_switches else { return choose_in_group(alt, &group, wanted) };
    let mut leaves = split_by_group(&topology.levels[0], &group);
    let holds_required = |leaf: &[Offer]| leaf.iter().any(|offer| alt.set_rules.is_required(offer.node()));
    let tasks = |leaf: &[Offer]| leaf.iter().map(|offer| u64::from(offer.share.tasks)).sum::<u64>();
    leaves.sort_by_cached_key(|leaf| Reverse((holds_required(leaf), tasks(leaf))));
    let mut ranked: Vec<Offer> = leaves.into_iter().take(most as usize).flatten().collect();
    ranked.sort_unstable_by_key(|offer| offer.rank);
    ranked.dedup_by_key(|offer| offer.node());
    choose_in_group(alt, &ranked, wanted)
}

fn choose_in_group(alt: &Alternative, ranked: &[Offer], wanted: usize) -> Option<Vec<Offer>> {
    if !alt.set_rules.contiguous {
        return choose_anywhere(alt, ranked, wanted);
    }
    let mut in_order = ranked.to_vec();
    in_order.sort_unstable_by_key(Offer::node);
    let mut runs: Vec<&[Offer]> = in_order.chunk_by(|a, b| a.node() + 1 == b.node()).collect();
    runs.sort_by_key(|run| run.len());
    runs.into_iter().find_map(|run| shortest_stretch(alt, run))
}

fn shortest_stretch(alt: &Alternative, run: &[Offer]) -> Option<Vec<Offer>> {
    let lengths = alt.geometry.min_nodes as usize..=run.len().min(alt.geometry.max_nodes as usize);
    let longest = *lengths.end();
    if lengths.is_empty() || !run.windows(longest).any(|nodes| accepts(alt, nodes)) {
        return None;
    }
    lengths.flat_map(|length| run.windows(length)).find(|nodes| accepts(alt, nodes)).map(<[_]>::to_vec)
}

fn accepts(alt: &Alternative, nodes: &[Offer]) -> bool {
    let having = |feature| nodes.iter().filter(|offer| offers_feature(alt, offer, feature)).count();
    cover::reaches_totals(&alt.geometry, nodes)
        && nodes.iter().filter(|offer| alt.set_rules.is_required(offer.node())).count()
            == alt.set_rules.required.len()
        && alt.set_rules.counts.iter().all(|&(count, feature)| having(feature) >= count as usize)
        && alt.set_rules.counts.iter().map(|&(count, _)| count as usize).sum::<usize>() <= nodes.len()
}

fn choose_anywhere(alt: &Alternative, ranked: &[Offer], wanted: usize) -> Option<Vec<Offer>> {
    let (mut chosen, mut others): (Vec<Offer>, Vec<Offer>) =
        ranked.iter().partition(|offer| alt.set_rules.is_required(offer.node()));
    if chosen.len() < alt.set_rules.required.len() {
        return None;
    }
    // No node counts for two terms of `[a*1&b*1]`, so each term first takes those that no other could.
    let mut uncounted = chosen.clone();
    for &(count, feature) in &alt.set_rules.counts {
        let mut missing = count as usize;
        let has = |offer: &Offer| offers_feature(alt, offer, feature);
        missing -= uncounted.extract_if(.., |offer| has(offer)).take(missing).count();
        let terms_of = |offer: &Offer| {
            alt.set_rules.counts.iter().filter(|term| offers_feature(alt, offer, term.1)).count()
        };
        for most_terms in [1, usize::MAX] {
            let before = chosen.len();
            chosen.extend(
                others.extract_if(.., |offer| has(offer) && terms_of(offer) <= most_terms).take(missing),
            );
            missing -= chosen.len() - before;
        }
        if missing > 0 {
            return None;
        }
    }
    cover::complete(&alt.geometry, chosen, &others, wanted)
}

/// The offers in each group that has any, in their order.
fn split_by_group(level: &TopologyLevel, offers: &[Offer]) -> Vec<Vec<Offer>> {
    let mut groups = vec![Vec::new(); level.group_count];
    for offer in offers {
        level.groups_of[offer.node() as usize].iter().for_each(|&group| groups[group as usize].push(*offer));
    }
    groups.retain(|group| !group.is_empty());
    groups
}

fn offers_feature(alt: &Alternative, offer: &Offer, feature: &Constraint) -> bool {
    has_features(&alt.cluster.nodes[offer.node() as usize].features, feature)
}
