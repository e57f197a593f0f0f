//! Sets of nodes as plain words, which need no allocation to combine.

use crate::model::NodeId;

/// One bit for each node. All sets of a machine have the same length.
pub type NodeBits = [u64];

pub fn add_nodes(all: &mut NodeBits, nodes: impl IntoIterator<Item = NodeId>) {
    nodes.into_iter().for_each(|node| all[node as usize / 64] |= 1 << (node % 64));
}

#[inline]
pub fn unite(all: &mut NodeBits, more: &NodeBits) {
    for word in 0..all.len() {
        all[word] |= more[word];
    }
}

#[inline]
pub fn overlaps(one: &NodeBits, other: &NodeBits) -> bool {
    (0..one.len()).any(|word| one[word] & other[word] != 0)
}

#[inline]
pub fn count(nodes: &NodeBits) -> u32 {
    nodes.iter().map(|word| word.count_ones()).sum()
}

/// In ascending order.
pub fn nodes_in(nodes: &NodeBits) -> impl Iterator<Item = NodeId> {
    (0..).step_by(64).zip(nodes).flat_map(|(first, &word)| {
        let rests = std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
        rests.take_while(|&rest| rest != 0).map(move |rest| first + rest.trailing_zeros())
    })
}

/// Sets `chosen` to the lowest `wanted` nodes that are not `busy`. There must be that many.
pub fn choose_lowest(busy: &NodeBits, mut wanted: u32, chosen: &mut NodeBits) {
    for word in 0..chosen.len() {
        let free = !busy[word];
        let (count, mut rest) = (free.count_ones(), 0);
        if count > wanted {
            rest = (0..wanted).fold(free, |rest, _| rest & (rest - 1));
        }
        chosen[word] = free ^ rest;
        wanted -= count.min(wanted);
    }
}
