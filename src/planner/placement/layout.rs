//! Rules about a component's nodes as a set: required nodes, feature counts, contiguity and the network.

use std::cmp::Reverse;
use std::rc::Rc;

use super::{Offer, cover};
use crate::model::{Cluster, Constraint, NodeId, NodeSet, Partition, Request, Topology};
use crate::planner::demand::{Part, has_features};

#[derive(Clone, Default)]
pub struct Layout<'c> {
    pub required: Vec<NodeId>,
    /// `a*2`: at least so many nodes with each feature.
    counts: Vec<(u32, &'c Constraint)>,
    contiguous: bool,
    network: Option<Rc<Network>>,
    leaf_switches: Option<u32>,
}

/// The topology as levels of groups, from the smallest: switches, or blocks of each size.
#[derive(Default)]
pub struct Network {
    levels: Vec<Level>,
    of_blocks: bool,
    /// Some switch reaches every node, so the tree guides the choice but never forbids one.
    is_connected: bool,
}

struct Level {
    groups_of: Vec<Vec<u32>>,
    group_count: usize,
    /// The most nodes that a job at this level may have.
    size: u32,
}

impl Level {
    fn new<'a>(groups: impl Iterator<Item = &'a NodeSet>, nodes: usize, size: u32) -> Self {
        let mut level = Self { groups_of: vec![Vec::new(); nodes], group_count: 0, size };
        for members in groups {
            members.iter().for_each(|node| level.groups_of[node as usize].push(level.group_count as u32));
            level.group_count += 1;
        }
        level
    }

    /// The offers in each group that has any, in their order.
    fn split(&self, offers: &[Offer]) -> Vec<Vec<Offer>> {
        let mut groups = vec![Vec::new(); self.group_count];
        for offer in offers {
            self.groups_of[offer.node() as usize]
                .iter()
                .for_each(|&group| groups[group as usize].push(*offer));
        }
        groups.retain(|group| !group.is_empty());
        groups
    }
}

impl Network {
    pub fn new(cluster: &Cluster) -> Self {
        let nodes = cluster.nodes.len();
        match &cluster.topology {
            Topology::Flat => Self::default(),
            Topology::Tree(switches) => {
                let at = |level| {
                    switches.iter().filter(move |switch| switch.level == level).map(|switch| &switch.nodes)
                };
                let heights = 0..=switches.iter().map(|switch| switch.level).max().unwrap_or(0);
                Self {
                    levels: heights.map(|level| Level::new(at(level), nodes, u32::MAX)).collect(),
                    of_blocks: false,
                    is_connected: switches.iter().any(|switch| switch.nodes.len() == nodes as u64),
                }
            }
            Topology::Blocks { blocks, sizes } => {
                Self { levels: block_levels(blocks, sizes, nodes), of_blocks: true, is_connected: false }
            }
        }
    }

    pub fn is_tree(&self) -> bool {
        !self.levels.is_empty() && !self.of_blocks
    }
}

/// Neighbouring base blocks join to make each larger size; the last level is all of them.
fn block_levels(blocks: &[NodeSet], sizes: &[u32], nodes: usize) -> Vec<Level> {
    let smallest = || blocks.iter().map(|block| block.len() as u32).min();
    let base = sizes.first().copied().or_else(smallest).unwrap_or(1).max(1);
    let doubling = (0..blocks.len().max(1).ilog2() + 1).map(|times| base << times);
    let sizes: Vec<u32> = if sizes.is_empty() { doubling.collect() } else { sizes.to_vec() };
    let level = |size: u32| {
        let union = |joined: &[NodeSet]| joined.iter().fold(NodeSet::new(), |all, block| all | block);
        let groups: Vec<NodeSet> = blocks.chunks((size / base).max(1) as usize).map(union).collect();
        Level::new(groups.iter(), nodes, size)
    };
    sizes.into_iter().chain([u32::MAX]).map(level).collect()
}

fn collect_counts<'c>(constraint: &'c Constraint, counts: &mut Vec<(u32, &'c Constraint)>) {
    match constraint {
        Constraint::AtLeast(count, inner) => counts.push((*count, inner)),
        Constraint::All(all) => all.iter().for_each(|inner| collect_counts(inner, counts)),
        _ => {}
    }
}

impl<'c> Layout<'c> {
    pub fn new(
        request: &Request,
        partition: &Partition,
        constraint: Option<&'c Constraint>,
        leaf_switches: Option<u32>,
        most_nodes: u32,
        network: &Rc<Network>,
        cluster: &Cluster,
    ) -> Self {
        let mut counts = Vec::new();
        constraint.into_iter().for_each(|constraint| collect_counts(constraint, &mut counts));
        let is_pool = request.required_nodes.len() > u64::from(most_nodes);
        let opts_out = network.is_tree() && cluster.settings.topology_optional && request.switches.is_none();
        let is_moot = network.levels.is_empty() || (network.is_connected && most_nodes == 1);
        Self {
            required: request.required_nodes.iter().filter(|_| !is_pool).collect(),
            counts,
            contiguous: request.contiguous && most_nodes > 1 && !partition.chooses_by_load(&cluster.settings),
            network: (!opts_out && !is_moot).then(|| Rc::clone(network)),
            leaf_switches,
        }
    }

    /// The rules by which enough nodes may still not do.
    pub fn rules(&self) -> impl Iterator<Item = &'static str> + use<> {
        let rules = [
            (!self.required.is_empty(), "--nodelist"),
            (!self.counts.is_empty(), "the counts in --constraint"),
            (self.contiguous, "--contiguous"),
            (self.leaf_switches.is_some(), "--switches"),
            (self.network.as_ref().is_some_and(|network| !network.is_connected), "the topology"),
        ];
        rules.into_iter().filter_map(|(applies, rule)| applies.then_some(rule))
    }

    pub fn is_binding(&self) -> bool {
        self.rules().next().is_some()
    }

    /// Nothing but its required nodes restricts the choice.
    pub fn only_requires(&self) -> bool {
        !Self { required: Vec::new(), ..self.clone() }.is_binding()
    }

    pub fn is_free(&self) -> bool {
        self.network.is_none() && !self.is_binding()
    }

    /// Chooses from `ranked`, the best first, aiming at `wanted` nodes.
    pub fn choose(&self, part: &Part, ranked: &[Offer], wanted: usize) -> Option<Vec<Offer>> {
        let Some(network) = &self.network else { return self.choose_in_group(part, ranked, wanted) };
        let fewest = part.shape.fewest_nodes;
        let first = network.levels.iter().position(|level| level.size >= fewest)?;
        // A job must fit the smallest block size that can hold it, but may climb a tree.
        let levels = &network.levels[first..if network.of_blocks { first + 1 } else { network.levels.len() }];
        let within = |aim: usize| {
            levels.iter().find_map(|level| {
                let mut groups = level.split(ranked);
                groups.retain(|group| group.len() >= aim);
                groups.sort_by_key(|group| (group[aim - 1].rank.cost, group.len()));
                groups.into_iter().find_map(|group| self.choose_on_few_leaves(part, network, group, wanted))
            })
        };
        let widest = wanted.min(ranked.len());
        (widest > fewest as usize).then(|| within(widest)).flatten().or_else(|| within(fewest as usize))
    }

    fn choose_on_few_leaves(
        &self,
        part: &Part,
        network: &Network,
        group: Vec<Offer>,
        wanted: usize,
    ) -> Option<Vec<Offer>> {
        let Some(most) = self.leaf_switches else { return self.choose_in_group(part, &group, wanted) };
        let mut leaves = network.levels[0].split(&group);
        let holds_required = |leaf: &[Offer]| leaf.iter().any(|offer| self.is_required(offer));
        let tasks = |leaf: &[Offer]| leaf.iter().map(|offer| u64::from(offer.load.tasks)).sum::<u64>();
        leaves.sort_by_cached_key(|leaf| Reverse((holds_required(leaf), tasks(leaf))));
        let mut ranked: Vec<Offer> = leaves.into_iter().take(most as usize).flatten().collect();
        ranked.sort_unstable_by_key(|offer| offer.rank);
        ranked.dedup_by_key(|offer| offer.node());
        self.choose_in_group(part, &ranked, wanted)
    }

    fn choose_in_group(&self, part: &Part, ranked: &[Offer], wanted: usize) -> Option<Vec<Offer>> {
        if !self.contiguous {
            return self.choose_anywhere(part, ranked, wanted);
        }
        let mut in_order = ranked.to_vec();
        in_order.sort_unstable_by_key(Offer::node);
        let mut runs: Vec<&[Offer]> = in_order.chunk_by(|a, b| a.node() + 1 == b.node()).collect();
        runs.sort_by_key(|run| run.len());
        runs.into_iter().find_map(|run| self.shortest_stretch(part, run))
    }

    fn shortest_stretch(&self, part: &Part, run: &[Offer]) -> Option<Vec<Offer>> {
        let lengths = part.shape.fewest_nodes as usize..=run.len().min(part.shape.most_nodes as usize);
        let longest = *lengths.end();
        if lengths.is_empty() || !run.windows(longest).any(|nodes| self.accepts(part, nodes)) {
            return None;
        }
        lengths
            .flat_map(|length| run.windows(length))
            .find(|nodes| self.accepts(part, nodes))
            .map(<[_]>::to_vec)
    }

    fn accepts(&self, part: &Part, nodes: &[Offer]) -> bool {
        let having = |feature| nodes.iter().filter(|offer| offers_feature(part, offer, feature)).count();
        cover::reaches_totals(&part.shape, nodes)
            && nodes.iter().filter(|offer| self.is_required(offer)).count() == self.required.len()
            && self.counts.iter().all(|&(count, feature)| having(feature) >= count as usize)
            && self.counts.iter().map(|&(count, _)| count as usize).sum::<usize>() <= nodes.len()
    }

    fn choose_anywhere(&self, part: &Part, ranked: &[Offer], wanted: usize) -> Option<Vec<Offer>> {
        let (mut chosen, mut others): (Vec<Offer>, Vec<Offer>) =
            ranked.iter().partition(|offer| self.is_required(offer));
        if chosen.len() < self.required.len() {
            return None;
        }
        // No node counts for two terms of `[a*1&b*1]`, so each term first takes those that no other could.
        let mut uncounted = chosen.clone();
        for &(count, feature) in &self.counts {
            let mut missing = count as usize;
            let has = |offer: &Offer| offers_feature(part, offer, feature);
            missing -= uncounted.extract_if(.., |offer| has(offer)).take(missing).count();
            let terms_of =
                |offer: &Offer| self.counts.iter().filter(|term| offers_feature(part, offer, term.1)).count();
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
        cover::complete(&part.shape, chosen, &others, wanted)
    }

    pub fn is_required(&self, offer: &Offer) -> bool {
        self.required.binary_search(&offer.node()).is_ok()
    }
}

fn offers_feature(part: &Part, offer: &Offer, feature: &Constraint) -> bool {
    has_features(&part.cluster.nodes[offer.node() as usize].features, feature)
}
