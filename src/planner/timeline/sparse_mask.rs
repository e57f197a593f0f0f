//! Sets of nodes as searches handle them: the words of a mask that are not zero.

use crate::model::NodeId;

/// Each word with its position, ascending.
pub type SparseMask = Vec<(u32, u64)>;

pub fn bits_in(mut bits: u64) -> impl Iterator<Item = u32> {
    std::iter::from_fn(move || {
        let lowest = std::num::NonZero::new(bits)?.trailing_zeros();
        bits &= bits - 1;
        Some(lowest)
    })
}

/// The nodes in `words`, ascending.
pub fn nodes_in(words: &[(u32, u64)]) -> impl Iterator<Item = NodeId> + '_ {
    words.iter().flat_map(|&(word, nodes)| bits_in(nodes).map(move |bit| word * 64 + bit))
}

pub fn count_nodes(words: &[(u32, u64)]) -> u32 {
    words.iter().map(|(_, nodes)| nodes.count_ones()).sum()
}

/// How many nodes there are, if fewer than `wanted`.
pub fn count_if_below(words: &[(u32, u64)], wanted: u32) -> Option<u32> {
    (words.len() < wanted as usize).then(|| count_nodes(words)).filter(|&count| count < wanted)
}
