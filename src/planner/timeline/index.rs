//! Bitmaps that say, for sample times across the window, which nodes have less free than some threshold.
//!
//! The index only rules nodes out, and the profiles decide about the rest. A bitmap is built once searches
//! have wasted as much work without it as building it costs, so a small or idle cluster never gets one.

use std::mem;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::bitmap::{Bitmap, blocks};
use super::counts::CandidateCounts;
use super::grid::TimeGrid;
use super::nodes::Timeline;
use super::samples::Samples;
use super::sparse_mask::{SparseMask, bits_in, count_if_below};
use crate::model::{NodeId, Time};
use crate::planner::node_classes::{Mask, NodeClasses};
use crate::planner::resources::{CPUS, NodeAssignment, ResourceVec};

/// How many dimensions are indexed: CPUs, memory and GPUs.
const INDEXED: usize = 3;
/// As a threshold, this stands for all that the node has.
pub const ALL: i32 = i32::MAX;
const MAX_BITMAPS_PER_DIM: usize = 20;
/// Thresholds are rounded down to so many significant bits, so that requests share bitmaps.
const THRESHOLD_BITS: u32 = 3;
/// Every job may have its own set of eligible nodes, so the counts of only so many sets are kept.
const MAX_COUNTS: usize = 1024;
const MAX_SAMPLES: usize = 1 << 14;
const MAX_WORDS_PER_BITMAP: usize = 1 << 20;

/// The least that a request needs on any node, in each indexed dimension.
pub type Thresholds = [i32; INDEXED];

/// The index of one timeline.
#[derive(Clone)]
pub struct TimelineIndex {
    samples: Samples,
    words: usize,
    /// For each threshold, the nodes that are below it at each sample.
    bitmaps: Vec<(Threshold, Bitmap)>,
    /// For each threshold, how many node checks its bitmap would have saved.
    misses: Vec<(Threshold, usize)>,
    /// Changes to neighboring nodes are mostly alike, so they are gathered here and written together.
    pending: PendingWrite,
    /// Keyed by the id of a node set and a filter.
    counts: FxHashMap<(u32, IndexFilter), CandidateCounts>,
    /// Nodes that the bitmaps may show as idle while they are partly in use.
    unsampled: Mask,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Take,
    Give,
}

/// An amount in one dimension.
#[derive(Clone, Copy, PartialEq)]
pub struct Threshold {
    dim: usize,
    amount: i32,
}

/// The same change to some of the 64 nodes of one word.
#[derive(Clone, Default)]
struct PendingWrite {
    word: usize,
    nodes: u64,
    /// A bit for each threshold that the nodes have fallen below, and one for each that they have regained.
    crossed: [u64; 2],
    span: Range<Time>,
}

/// The bitmaps that apply to one request, at most one for each dimension.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct IndexFilter([Option<u8>; INDEXED]);

impl Threshold {
    /// Only a node with all its CPUs free meets this.
    pub const IDLE: Self = Self { dim: CPUS, amount: ALL };

    /// The first of the rounded thresholds that would have ruled out a node with only `free`.
    pub fn first_unmet(wanted: &Thresholds, free: &ResourceVec, capacity: &ResourceVec) -> Option<Self> {
        let mut rounded = (0..INDEXED).map(|dim| Self { dim, amount: round_down(wanted[dim]) });
        rounded.find(|threshold| threshold.amount > 0 && threshold.is_unmet(free, capacity))
    }

    fn is_unmet(self, free: &ResourceVec, capacity: &ResourceVec) -> bool {
        free.0[self.dim] < self.amount.min(capacity.0[self.dim])
    }

    /// A node without a free CPU is marked in the CPU bitmaps only, which saves most writes to the others.
    fn marks(self, free: &ResourceVec, capacity: &ResourceVec) -> bool {
        self.is_unmet(free, capacity) && (self.dim == CPUS || free.0[CPUS] > 0)
    }
}

fn round_down(amount: i32) -> i32 {
    let dropped = (i32::BITS - amount.leading_zeros()).saturating_sub(THRESHOLD_BITS);
    if amount == ALL { ALL } else { amount >> dropped << dropped }
}

impl IndexFilter {
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(Option::is_none)
    }

    fn bitmaps(self) -> impl Iterator<Item = usize> {
        self.0.into_iter().flatten().map(usize::from)
    }
}

impl TimelineIndex {
    pub fn new(grid: &TimeGrid, unsampled: Mask) -> Self {
        let words = unsampled.len().div_ceil(64).max(1);
        let samples = Samples::new(grid, MAX_SAMPLES.min(MAX_WORDS_PER_BITMAP / words));
        let (bitmaps, misses, pending, counts) = Default::default();
        Self { samples, words, bitmaps, misses, pending, counts, unsampled }
    }

    /// An index without bitmaps, for a copy of this one's timeline.
    pub fn for_copy(&self, grid: &TimeGrid) -> Self {
        Self::new(grid, self.unsampled.clone())
    }

    pub fn is_sampled(&self, time: Time) -> bool {
        self.samples.includes(time)
    }

    /// In each dimension, the bitmap with the highest threshold that the request reaches.
    pub fn filter_for(&self, wanted: &Thresholds) -> IndexFilter {
        let mut filter = IndexFilter::default();
        for (at, &(Threshold { dim, amount }, _)) in self.bitmaps.iter().enumerate() {
            let is_higher = filter.0[dim].is_none_or(|best| self.bitmaps[best as usize].0.amount < amount);
            if amount <= wanted[dim] && is_higher {
                filter.0[dim] = Some(at as u8);
            }
        }
        filter
    }

    /// Puts into `candidates` those of `nodes` that pass the filter throughout `span`, if there are `wanted`
    /// of them. Otherwise returns a time up to which every start from `span.start` on fails too.
    ///
    /// It reads the span from its end backwards, so that a failure rules out as many starts as possible.
    pub fn find_candidates(
        &mut self,
        filter: IndexFilter,
        span: Range<Time>,
        (set_id, nodes): (u32, &SparseMask),
        wanted: u32,
        candidates: &mut SparseMask,
    ) -> Result<(), Time> {
        let samples = self.samples.within(&span);
        let Some(last) = samples.clone().next_back().filter(|_| !filter.is_empty()) else {
            candidates.clone_from(nodes);
            return Ok(());
        };
        let (key, length) = ((set_id, filter), ((span.end - span.start) / self.samples.stride) as usize);
        if let Some(sample) = self.counts.get(&key).and_then(|all| all.last_too_low(last, length, wanted)) {
            return Err(self.samples.time(sample));
        }
        candidates.clone_from(nodes);
        for block in blocks(last..samples.end).chain(blocks(samples.start..last)) {
            filter.bitmaps().for_each(|at| self.bitmaps[at].1.mask_out(block, candidates));
            if let Some(count) = count_if_below(candidates, wanted) {
                if block.first == last {
                    self.counts_of(key).record(last, count);
                }
                return Err(self.samples.time(block.first));
            }
        }
        Ok(())
    }

    fn counts_of(&mut self, key: (u32, IndexFilter)) -> &mut CandidateCounts {
        if self.counts.len() > MAX_COUNTS {
            self.counts.clear();
        }
        self.counts.entry(key).or_insert_with(|| CandidateCounts::new(self.samples.count))
    }

    /// Those of `nodes` that appear idle throughout `span`. `None` until the bitmap for that is built.
    pub fn idle_among(&self, nodes: &SparseMask, span: Range<Time>) -> Option<SparseMask> {
        let (_, in_use) = self.bitmaps.iter().find(|(threshold, _)| *threshold == Threshold::IDLE)?;
        let unsampled = self.unsampled.as_raw_slice();
        let mut idle = nodes.iter().map(|&(word, nodes)| (word, nodes & !unsampled[word as usize])).collect();
        blocks(self.samples.within(&span)).for_each(|block| in_use.mask_out(block, &mut idle));
        Some(idle)
    }

    /// Counts node checks that a bitmap for `threshold` would have saved, and builds it once that pays.
    pub fn note_misses(
        &mut self,
        threshold: Threshold,
        checks: usize,
        timeline: &Timeline,
        classes: &NodeClasses,
    ) {
        let at = self.misses.iter().position(|(known, _)| *known == threshold).unwrap_or_else(|| {
            self.misses.push((threshold, 0));
            self.misses.len() - 1
        });
        let (before, price) = (self.misses[at].1, self.words * (64 + self.samples.count / 16));
        self.misses[at].1 += checks;
        if before < price && price <= before + checks && self.may_add(threshold) {
            self.build(threshold, timeline, classes);
        }
    }

    /// The highest and the lowest threshold of a dimension serve most requests, so they may exceed its limit.
    fn may_add(&self, new: Threshold) -> bool {
        let peers = || self.bitmaps.iter().map(|(known, _)| known).filter(|known| known.dim == new.dim);
        let is_extreme = new.amount == ALL || peers().all(|known| known.amount > new.amount);
        self.bitmaps.len() < u64::BITS as usize && (is_extreme || peers().count() < MAX_BITMAPS_PER_DIM)
    }

    fn build(&mut self, threshold: Threshold, timeline: &Timeline, classes: &NodeClasses) {
        let mut rows = vec![0; self.samples.count * self.words];
        // Mark where each node's bit flips, then carry the bits forward.
        for (node, profile) in timeline.0.iter().enumerate() {
            let capacity = &classes.of(node as NodeId).capacity;
            let mut marked = false;
            for (time, free) in profile.within(self.samples.span()) {
                if threshold.marks(&free, capacity) != marked {
                    marked = !marked;
                    rows[self.samples.first_from(time) * self.words + node / 64] ^= 1 << (node % 64);
                }
            }
        }
        for at in self.words..rows.len() {
            rows[at] ^= rows[at - self.words];
        }
        self.bitmaps.push((threshold, Bitmap::new(rows, self.words)));
    }

    /// Takes or gives back resources on the timeline during `span`, and updates the bitmaps to match.
    pub fn update(
        &mut self,
        timeline: &mut Timeline,
        classes: &NodeClasses,
        direction: Direction,
        span: Range<Time>,
        nodes: &[NodeAssignment],
    ) {
        let is_sampled = self.is_sampled(span.start);
        for &NodeAssignment { node, alloc } in nodes {
            let delta = if direction == Direction::Take { -alloc.resources } else { alloc.resources };
            let (capacity, cpus_taken) = (&classes.of(node).capacity, -delta.0[CPUS]);
            if cpus_taken == 0 || (!is_sampled && (1..capacity.0[CPUS]).contains(&cpus_taken)) {
                self.unsampled.set(node as usize, true);
            }
            let profile = &mut timeline.0[node as usize];
            profile.add(span.clone(), delta, |span, old, new| {
                self.queue_write(node, capacity, span, [old, new])
            });
        }
        self.flush();
    }

    fn queue_write(
        &mut self,
        node: NodeId,
        total: &ResourceVec,
        span: Range<Time>,
        [old, new]: [&ResourceVec; 2],
    ) {
        let mut crossed = [0; 2];
        for (at, (threshold, _)) in self.bitmaps.iter().enumerate() {
            crossed[0] |= u64::from(threshold.marks(new, total) && !threshold.marks(old, total)) << at;
            crossed[1] |= u64::from(threshold.is_unmet(old, total) && !threshold.is_unmet(new, total)) << at;
        }
        if crossed == [0; 2] {
            return;
        }
        let word = node as usize / 64;
        if (self.pending.word, self.pending.crossed, &self.pending.span) != (word, crossed, &span) {
            self.flush();
            self.pending = PendingWrite { word, nodes: 0, crossed, span };
        }
        self.pending.nodes |= 1 << (node % 64);
    }

    fn flush(&mut self) {
        if self.pending.nodes == 0 {
            return;
        }
        let PendingWrite { word, nodes, crossed: [lost, regained], span } = mem::take(&mut self.pending);
        let samples = self.samples.within(&span);
        if !samples.is_empty() {
            bits_in(lost).for_each(|at| self.bitmaps[at as usize].1.set(word, nodes, &samples));
            bits_in(regained).for_each(|at| self.bitmaps[at as usize].1.clear(word, nodes, &samples));
        }
        if regained != 0 {
            self.counts.values_mut().for_each(|counts| counts.forget(samples.clone()));
        }
    }
}
