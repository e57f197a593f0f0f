//! A bit for each node and sample, kept so that a long stretch of samples reads as a few rows.

use std::ops::Range;

use super::sparse_mask::SparseMask;

/// A row of one tier is the union of `1 << FAN_OUT_BITS` rows of the tier below.
const FAN_OUT_BITS: usize = 2;
const TIERS: usize = 4;

#[derive(Clone)]
pub struct Bitmap {
    words: usize,
    /// The first has a row for each sample.
    tiers: [Vec<u64>; TIERS],
}

/// Samples that one row stands for.
#[derive(Clone, Copy)]
pub struct SampleBlock {
    tier: usize,
    pub first: usize,
}

/// The fewest blocks that make up `samples`, the last first.
pub fn blocks(mut samples: Range<usize>) -> impl Iterator<Item = SampleBlock> {
    std::iter::from_fn(move || {
        let widest = samples.len().checked_ilog2()?.min(samples.end.trailing_zeros());
        let tier = (widest as usize / FAN_OUT_BITS).min(TIERS - 1);
        samples.end -= 1 << (tier * FAN_OUT_BITS);
        Some(SampleBlock { tier, first: samples.end })
    })
}

/// The rows of `tier` that stand for any of `samples`, which is not empty.
fn touched(tier: usize, samples: &Range<usize>) -> Range<usize> {
    let shift = tier * FAN_OUT_BITS;
    samples.start >> shift..((samples.end - 1) >> shift) + 1
}

impl Bitmap {
    /// `by_sample` has a row of this many words for each sample.
    pub fn new(by_sample: Vec<u64>, words: usize) -> Self {
        let mut tiers: [Vec<u64>; TIERS] = Default::default();
        tiers[0] = by_sample;
        for tier in 1..TIERS {
            let groups = tiers[tier - 1].chunks(words << FAN_OUT_BITS);
            let mut unions = vec![0; groups.len() * words];
            for (union, group) in unions.chunks_mut(words).zip(groups) {
                for row in group.chunks(words) {
                    union.iter_mut().zip(row).for_each(|(all, nodes)| *all |= nodes);
                }
            }
            tiers[tier] = unions;
        }
        Self { words, tiers }
    }

    /// Removes from `candidates` the nodes whose bit is set anywhere in `block`.
    pub fn mask_out(&self, block: SampleBlock, candidates: &mut SparseMask) {
        let row = block.first >> (block.tier * FAN_OUT_BITS);
        let row = &self.tiers[block.tier][row * self.words..][..self.words];
        // `retain` would branch on each word, and mostly guess wrong.
        let mut kept = 0;
        for at in 0..candidates.len() {
            let (word, nodes) = candidates[at];
            let nodes = nodes & !row[word as usize];
            candidates[kept] = (word, nodes);
            kept += usize::from(nodes != 0);
        }
        candidates.truncate(kept);
    }

    pub fn set(&mut self, word: usize, nodes: u64, samples: &Range<usize>) {
        for (tier, rows) in self.tiers.iter_mut().enumerate() {
            touched(tier, samples).for_each(|row| rows[row * self.words + word] |= nodes);
        }
    }

    pub fn clear(&mut self, word: usize, nodes: u64, samples: &Range<usize>) {
        samples.clone().for_each(|row| self.tiers[0][row * self.words + word] &= !nodes);
        for tier in 1..TIERS {
            for row in touched(tier, samples) {
                let below = &self.tiers[tier - 1][(row << FAN_OUT_BITS) * self.words + word..];
                let below = below.iter().step_by(self.words).take(1 << FAN_OUT_BITS);
                self.tiers[tier][row * self.words + word] = below.fold(0, |all, nodes| all | nodes);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_mask_out_what_their_samples_would_one_by_one() {
        const SAMPLES: usize = 203;
        let mut rng = fastrand::Rng::with_seed(1);
        let mut plain: Vec<u64> = (0..2 * SAMPLES).map(|_| 1 << rng.u32(..4)).collect();
        let mut rows = Bitmap::new(plain.clone(), 2);
        let some_samples = |rng: &mut fastrand::Rng| {
            let first = rng.usize(..SAMPLES);
            first..rng.usize(first + 1..=SAMPLES)
        };
        for _ in 0..2000 {
            let (word, nodes, samples) = (rng.usize(..2), 1 << rng.u32(..64), some_samples(&mut rng));
            if rng.usize(..4) == 0 {
                rows.set(word, nodes, &samples);
                samples.for_each(|sample| plain[2 * sample + word] |= nodes);
            } else {
                rows.clear(word, nodes, &samples);
                samples.for_each(|sample| plain[2 * sample + word] &= !nodes);
            }
            let (samples, mut candidates) = (some_samples(&mut rng), vec![(0, u64::MAX), (1, u64::MAX)]);
            blocks(samples.clone()).for_each(|block| rows.mask_out(block, &mut candidates));
            let left =
                |word| samples.clone().fold(u64::MAX, |left, at| left & !plain[2 * at + word as usize]);
            assert_eq!(candidates, [0, 1].map(|word: u32| (word, left(word))));
        }
    }
}
