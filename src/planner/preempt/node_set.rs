//! The cheapest nodes that obey a component's topology or `--contiguous`, given a price for each.
//!
//! Nodes that need the very same victims form a bundle, which is paid for whole however few of them are
//! taken. So a victim that lies within one block has its true cost, and needs no branching.

use std::ops::{Add, Sub};

use super::cover::Cover;
use crate::model::{NodeId, NodeSet};
use crate::planner::request::{Alternative, Layout};

/// The most cells in the table of one knapsack.
const MAX_CELLS: usize = 1 << 22;

/// A node with its cheapest victims. One that a repair keeps has none.
#[derive(Clone, Copy)]
pub struct PricedNode<'a> {
    pub node: NodeId,
    pub cover: Option<&'a Cover>,
    pub is_required: bool,
}

/// Taking a required node outweighs any price, so the first field counts those negatively.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Cost(i64, i128);

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0, self.1 + other.1)
    }
}

impl Sub for Cost {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0, self.1 - other.1)
    }
}

impl PricedNode<'_> {
    fn cost(&self) -> Cost {
        Cost(-i64::from(self.is_required), self.cover.map_or(0, |cover| cover.cost))
    }

    /// What it has in common with the other nodes of its bundle.
    fn bundle(&self) -> Option<&[usize]> {
        let forced = self.cover.filter(|cover| cover.is_forced && !self.is_required)?;
        Some(&forced.candidates[..]).filter(|victims| !victims.is_empty())
    }
}

/// The nodes that are taken, and those that are paid for.
#[derive(Default)]
pub struct PricedSet<'a> {
    pub taken: NodeSet,
    pub paid: Vec<PricedNode<'a>>,
    cost: Cost,
}

#[derive(Default)]
pub struct SetSearch {
    pub steps: u64,
    /// A result may not have been the cheapest.
    pub gave_up: bool,
}

/// Takes some amount from each of several items, given the cost of each amount from 1 up.
struct Knapsack {
    /// The least cost, by the number of items used (if that is limited) and the total amount.
    best: Vec<Option<Cost>>,
    /// For each item, the amount that it adds to reach each cell of `best`.
    amounts: Vec<Vec<u32>>,
    width: usize,
    counts_items: bool,
}

impl Knapsack {
    /// With `most_items`, only `total` itself is solved for. Otherwise every amount up to it is.
    fn solve(
        items: &[Vec<Cost>],
        total: usize,
        most_items: Option<usize>,
        search: &mut SetSearch,
    ) -> Option<Self> {
        let (width, rows) = (total + 1, most_items.map_or(1, |most| most.min(items.len()) + 1));
        if items.len() * width * rows > MAX_CELLS {
            search.gave_up = true;
            return None;
        }
        let largest = items.iter().map(Vec::len).max().unwrap_or(0);
        let (mut best, mut amounts) = (vec![None; width * rows], Vec::with_capacity(items.len()));
        best[0] = Some(Cost::default());
        let mut work = 0;
        for costs in items {
            let mut added = vec![0; best.len()];
            // From the end, so that each cell is read before this item changes it.
            for from in (0..best.len()).rev() {
                let Some(before) = best[from] else { continue };
                let (row, held) = (from / width + usize::from(most_items.is_some()), from % width);
                let Some(rows_left) = (rows - 1).checked_sub(row) else { continue };
                let least =
                    most_items.map_or(1, |_| (total - held).saturating_sub(rows_left * largest).max(1));
                for amount in least..=costs.len().min(total - held) {
                    let (to, cost) = (row * width + held + amount, before + costs[amount - 1]);
                    if best[to].is_none_or(|known| cost < known) {
                        (best[to], added[to]) = (Some(cost), amount as u32);
                    }
                    work += 1;
                }
            }
            work += best.len() as u64 / 4;
            amounts.push(added);
        }
        search.steps += work / 16;
        Some(Self { best, amounts, width, counts_items: most_items.is_some() })
    }

    /// The cheapest cell that holds `total`.
    fn cell(&self, total: usize) -> Option<(Cost, usize)> {
        (total..self.best.len()).step_by(self.width).filter_map(|cell| Some((self.best[cell]?, cell))).min()
    }

    /// The amount of each item in the cheapest way to `total`.
    fn amounts(&self, total: usize) -> Option<Vec<usize>> {
        let (_, mut cell) = self.cell(total)?;
        let mut taken = vec![0; self.amounts.len()];
        for (taken, added) in taken.iter_mut().zip(&self.amounts).rev() {
            *taken = added[cell] as usize;
            cell -= *taken + if self.counts_items && *taken > 0 { self.width } else { 0 };
        }
        Some(taken)
    }
}

/// The cheapest way to each number of nodes in one group.
struct Group<'a> {
    /// The nodes that are paid for one by one, the cheapest first, and then each bundle.
    items: Vec<Vec<PricedNode<'a>>>,
    knapsack: Knapsack,
}

impl<'a> Group<'a> {
    fn new(mut nodes: Vec<PricedNode<'a>>, most: usize, search: &mut SetSearch) -> Option<Self> {
        nodes.sort_by(|a, b| (a.bundle(), a.cost()).cmp(&(b.bundle(), b.cost())));
        let mut items = vec![Vec::new()];
        for alike in nodes.chunk_by(|a, b| a.bundle().is_some() && a.bundle() == b.bundle()) {
            if let [single] = alike { items[0].push(*single) } else { items.push(alike.to_vec()) }
        }
        items[0].sort_by_key(PricedNode::cost);
        let sum = |sum: &mut Cost, node: &PricedNode| {
            *sum = *sum + node.cost();
            Some(*sum)
        };
        let mut costs: Vec<Vec<Cost>> =
            items.iter().map(|item| item.iter().scan(Cost::default(), sum).collect()).collect();
        for bundle in &mut costs[1..] {
            let whole = bundle[bundle.len() - 1];
            bundle.fill(whole);
        }
        Some(Self { knapsack: Knapsack::solve(&costs, most.min(nodes.len()), None, search)?, items })
    }

    /// The cost of `step` nodes, of twice as many, and so on.
    fn costs(&self, step: usize) -> Vec<Cost> {
        self.knapsack.best.iter().step_by(step).skip(1).flatten().copied().collect()
    }

    fn take(&self, count: usize, set: &mut PricedSet<'a>) -> Option<()> {
        set.cost = set.cost + self.knapsack.cell(count)?.0;
        for (at, (item, amount)) in self.items.iter().zip(self.knapsack.amounts(count)?).enumerate() {
            set.taken.extend(item[..amount].iter().map(|each| each.node));
            set.paid.extend(if at == 0 || amount == 0 { &item[..amount] } else { item });
        }
        Some(())
    }
}

impl SetSearch {
    /// The cheapest `count` of `nodes` for `alt`, with all that are required.
    pub fn cheapest<'a>(
        &mut self,
        alt: &Alternative,
        count: usize,
        mut nodes: Vec<PricedNode<'a>>,
    ) -> Option<PricedSet<'a>> {
        let rules = &alt.set_rules;
        nodes.extend(rules.kept.iter().map(|node| PricedNode { node, cover: None, is_required: true }));
        self.steps += nodes.len() as u64 / 2;
        let (count, required) =
            (count + rules.kept.len() as usize, rules.required.len() + rules.kept.len() as usize);
        let deciding = nodes.iter().filter(|each| each.is_required || required < count).map(|each| each.node);
        let set = match rules.topology.as_ref().filter(|it| rules.topology_binds() && it.applies_to(deciding))
        {
            _ if rules.contiguous => stretch(nodes, count),
            Some(_) => self.in_layout(&rules.layout()?, nodes, count),
            None => self.over_groups(vec![nodes], count, 1, None),
        };
        set.filter(|set| set.cost.0 == -(required as i64))
    }

    fn in_layout<'a>(
        &mut self,
        layout: &Layout,
        mut nodes: Vec<PricedNode<'a>>,
        count: usize,
    ) -> Option<PricedSet<'a>> {
        let size = count / layout.segments as usize;
        if layout.segments > 1 && layout.parts.is_none() {
            return self.over_groups(layout.levels[0].split(&nodes, |each| each.node), count, size, None);
        }
        // Segments that span several blocks are chosen in turn.
        self.gave_up |= layout.segments > 1;
        let mut all = PricedSet::default();
        for _ in 0..layout.segments {
            let groups = layout.levels.iter().flat_map(|level| level.split(&nodes, |each| each.node));
            let sets = groups.filter(|group| group.len() >= size).filter_map(|group| match layout.parts {
                Some((level, most)) => {
                    let parts = level.split(&group, |each| each.node);
                    self.over_groups(parts, size, 1, Some(most as usize))
                }
                None => self.over_groups(vec![group], size, 1, None),
            });
            let set = sets.min_by_key(|set| set.cost)?;
            nodes.retain(|each| !set.taken.contains(each.node));
            (all.taken, all.cost) = (all.taken | set.taken, all.cost + set.cost);
            all.paid.extend(set.paid);
        }
        Some(all)
    }

    /// Takes a multiple of `step` nodes from each of at most `most` groups.
    fn over_groups<'a>(
        &mut self,
        groups: Vec<Vec<PricedNode<'a>>>,
        count: usize,
        step: usize,
        most: Option<usize>,
    ) -> Option<PricedSet<'a>> {
        let groups: Vec<Group> =
            groups.into_iter().map(|nodes| Group::new(nodes, count, self)).collect::<Option<_>>()?;
        let costs: Vec<Vec<Cost>> = groups.iter().map(|group| group.costs(step)).collect();
        let amounts = Knapsack::solve(&costs, count / step, most, self)?.amounts(count / step)?;
        let mut set = PricedSet::default();
        groups.iter().zip(amounts).try_for_each(|(group, amount)| group.take(amount * step, &mut set))?;
        Some(set)
    }
}

/// The cheapest `count` consecutive nodes.
fn stretch(mut nodes: Vec<PricedNode>, count: usize) -> Option<PricedSet> {
    nodes.sort_unstable_by_key(|each| each.node);
    let mut sums = vec![Cost::default()];
    nodes.iter().enumerate().for_each(|(at, each)| sums.push(sums[at] + each.cost()));
    let windows = nodes.windows(count).enumerate();
    let unbroken = windows.filter(|(_, all)| (all[count - 1].node - all[0].node) as usize == count - 1);
    let (cost, all) =
        unbroken.map(|(at, all)| (sums[at + count] - sums[at], all)).min_by_key(|(cost, _)| *cost)?;
    Some(PricedSet { taken: all.iter().map(|each| each.node).collect(), paid: all.to_vec(), cost })
}
