//! Chooses nodes under the rules that apply to them as a set.

use std::cmp::Reverse;

use super::cover;
use super::offer::Offer;
use crate::model::{Constraint, NodeId, NodeSet};
use crate::planner::request::{Alternative, Geometry, Layout, TopologyLevel, has_features};

/// The nodes to be chosen together: a component's, or those of one of its segments.
#[derive(Clone, Copy)]
struct NodeChoice<'a, 'c> {
    alt: &'a Alternative<'c>,
    geometry: &'a Geometry<'c>,
    /// Ascending.
    required: &'a [NodeId],
    counts: &'a [(u32, &'c Constraint)],
}

/// Chooses from `ranked`, the best first, aiming at `wanted` nodes.
pub fn choose_by_rules(alt: &Alternative, ranked: &[Offer], wanted: usize) -> Option<Vec<Offer>> {
    let rules = &alt.set_rules;
    let choice =
        NodeChoice { alt, geometry: &alt.geometry, required: &rules.required, counts: &rules.counts };
    if rules.kept.is_empty() {
        return choice.choose(ranked, wanted);
    }
    // The rules hold for the new nodes together with those that are kept.
    let like = ranked.first()?;
    let stand_in = |node| {
        let mut offer = *like;
        offer.rank.node = node;
        offer
    };
    let all: Vec<Offer> = rules.kept.iter().map(stand_in).chain(ranked.iter().copied()).collect();
    let nodes = alt.geometry.min_nodes + rules.kept.len() as u32;
    let geometry = alt.geometry.even(nodes, alt.geometry.min_share());
    let required: Vec<NodeId> =
        (&rules.kept | rules.required.iter().collect::<NodeSet>()).into_iter().collect();
    let mut chosen =
        NodeChoice { geometry: &geometry, required: &required, ..choice }.choose(&all, nodes as usize)?;
    chosen.retain(|offer| !rules.kept.contains(offer.node()));
    Some(chosen)
}

impl NodeChoice<'_, '_> {
    fn choose(&self, ranked: &[Offer], wanted: usize) -> Option<Vec<Offer>> {
        let (rules, fewest) = (&self.alt.set_rules, self.geometry.min_nodes);
        let deciding = self.required.iter().copied();
        let others = ranked.iter().map(Offer::node).take_while(|_| self.required.len() < fewest as usize);
        let Some(topology) = rules.topology.as_ref().filter(|it| it.applies_to(deciding.chain(others)))
        else {
            return self.in_group(ranked, wanted);
        };
        let layout = rules.layout()?;
        if layout.segments > 1 {
            return self.in_segments(&layout, ranked);
        }
        // In blocks, Slurm gives a job the fewest nodes of its range.
        let wanted = if topology.of_blocks { fewest as usize } else { wanted };
        let widest = wanted.min(ranked.len());
        let within = |aim| self.within(&layout, ranked, aim, wanted);
        (widest > fewest as usize).then(|| within(widest)).flatten().or_else(|| within(fewest as usize))
    }

    /// One segment after the other, as Slurm does. Those with required nodes go first.
    fn in_segments(&self, layout: &Layout, ranked: &[Offer]) -> Option<Vec<Offer>> {
        let size = self.geometry.min_nodes.div_ceil(layout.segments);
        let mut geometry = self.geometry.clone();
        (geometry.min_nodes, geometry.max_nodes) = (size, size);
        geometry.tasks.total = geometry.tasks.total.div_ceil(layout.segments);
        geometry.job_gres.total = geometry.job_gres.total.div_ceil(layout.segments);
        let (mut left, mut chosen) = (ranked.to_vec(), Vec::new());
        for _ in 0..layout.segments {
            let named: Vec<Offer> = left.iter().filter(|offer| self.requires(offer)).copied().collect();
            let free = NodeChoice { geometry: &geometry, required: &[], counts: &[], ..*self };
            let among = |offers: &[Offer], choice: NodeChoice| {
                choice.within(layout, offers, size as usize, size as usize)
            };
            let segment = among(&named, free).or_else(|| {
                let groups = layout.levels[0].split(&named, Offer::node);
                let mut required: Vec<NodeId> = groups.iter().take(1).flatten().map(Offer::node).collect();
                required.sort_unstable();
                required.truncate(size as usize);
                among(&left, NodeChoice { required: &required, ..free })
            })?;
            let taken: NodeSet = segment.iter().map(Offer::node).collect();
            left.retain(|offer| !taken.contains(offer.node()));
            chosen.extend(segment);
        }
        (chosen.len() <= self.geometry.max_nodes as usize && self.accepts(&chosen)).then_some(chosen)
    }

    /// In the lowest and tightest group that has `aim` nodes and will do.
    fn within(&self, layout: &Layout, ranked: &[Offer], aim: usize, wanted: usize) -> Option<Vec<Offer>> {
        layout.levels.iter().find_map(|level| {
            let mut groups = level.split(ranked, Offer::node);
            groups.retain(|group| group.len() >= aim);
            groups.sort_by_key(|group| (group[aim - 1].rank.cost, group.len()));
            groups.into_iter().find_map(|group| match layout.parts {
                Some((parts, most)) => self.on_few_parts(parts, most as usize, &group, wanted),
                None => self.in_group(&group, wanted),
            })
        })
    }

    /// On at most `most` leaf switches, or smaller blocks.
    fn on_few_parts(
        &self,
        level: &TopologyLevel,
        most: usize,
        group: &[Offer],
        wanted: usize,
    ) -> Option<Vec<Offer>> {
        let mut parts = level.split(group, Offer::node);
        let holds_required = |part: &[Offer]| part.iter().any(|offer| self.requires(offer));
        let tasks = |part: &[Offer]| part.iter().map(|offer| u64::from(offer.share.tasks)).sum::<u64>();
        parts.sort_by_cached_key(|part| Reverse((holds_required(part), tasks(part))));
        let among = |mut ranked: Vec<Offer>| {
            ranked.sort_unstable_by_key(|offer| offer.rank);
            ranked.dedup_by_key(|offer| offer.node());
            self.in_group(&ranked, wanted)
        };
        let of_blocks = level.size < u32::MAX;
        let tightest = (of_blocks && self.required.is_empty()).then(|| tightest_parts(&parts, most, wanted));
        tightest.and_then(among).or_else(|| among(parts.into_iter().take(most).flatten().collect()))
    }

    fn in_group(&self, ranked: &[Offer], wanted: usize) -> Option<Vec<Offer>> {
        if !self.alt.set_rules.contiguous {
            return self.anywhere(ranked, wanted);
        }
        let mut in_order = ranked.to_vec();
        in_order.sort_unstable_by_key(Offer::node);
        let mut runs: Vec<&[Offer]> = in_order.chunk_by(|a, b| a.node() + 1 == b.node()).collect();
        runs.sort_by_key(|run| run.len());
        runs.into_iter().find_map(|run| self.shortest_stretch(run))
    }

    fn shortest_stretch(&self, run: &[Offer]) -> Option<Vec<Offer>> {
        let lengths = self.geometry.min_nodes as usize..=run.len().min(self.geometry.max_nodes as usize);
        let longest = *lengths.end();
        if lengths.is_empty() || !run.windows(longest).any(|nodes| self.accepts(nodes)) {
            return None;
        }
        lengths.flat_map(|length| run.windows(length)).find(|nodes| self.accepts(nodes)).map(<[_]>::to_vec)
    }

    fn accepts(&self, nodes: &[Offer]) -> bool {
        let having = |feature| nodes.iter().filter(|offer| self.has_feature(offer, feature)).count();
        cover::reaches_totals(self.geometry, nodes)
            && nodes.iter().filter(|offer| self.requires(offer)).count() == self.required.len()
            && self.counts.iter().all(|&(count, feature)| having(feature) >= count as usize)
            && self.counts.iter().map(|&(count, _)| count as usize).sum::<usize>() <= nodes.len()
    }

    fn anywhere(&self, ranked: &[Offer], wanted: usize) -> Option<Vec<Offer>> {
        let (mut chosen, mut others): (Vec<Offer>, Vec<Offer>) =
            ranked.iter().partition(|offer| self.requires(offer));
        if chosen.len() < self.required.len() {
            return None;
        }
        // No node counts for two terms of `[a*1&b*1]`, so each term first takes those that no other could.
        let terms_of =
            |offer: &Offer| self.counts.iter().filter(|term| self.has_feature(offer, term.1)).count();
        let mut uncounted = chosen.clone();
        uncounted.sort_by_key(terms_of);
        for &(count, feature) in self.counts {
            let mut missing = count as usize;
            let has = |offer: &Offer| self.has_feature(offer, feature);
            missing -= uncounted.extract_if(.., |offer| has(offer)).take(missing).count();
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
        cover::complete(self.geometry, chosen, &others, wanted)
    }

    fn requires(&self, offer: &Offer) -> bool {
        self.required.binary_search(&offer.node()).is_ok()
    }

    fn has_feature(&self, offer: &Offer, feature: &Constraint) -> bool {
        has_features(&self.alt.cluster.nodes[offer.node() as usize].features, feature)
    }
}

/// Fills the largest of `parts`, which come first, until one can hold the rest: then the smallest such.
fn tightest_parts(parts: &[Vec<Offer>], most: usize, wanted: usize) -> Vec<Offer> {
    let mut chosen = Vec::new();
    for at in 0..most.min(parts.len()) {
        let rest = wanted - chosen.len();
        if let Some(last) = parts[at..].iter().filter(|part| part.len() >= rest).min_by_key(|part| part.len())
        {
            chosen.extend(&last[..rest]);
            break;
        }
        chosen.extend(&parts[at]);
    }
    chosen
}
