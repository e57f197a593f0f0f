//! Bitsets that say, for moments across the window, which nodes are short of some amount.
//!
//! The index only ever rules nodes out; the steps stay the truth. A level is built once searches have
//! wasted as much work for want of it as building costs, so a small or idle cluster never gets one.

use std::ops::Range;

use super::{Grid, Steps};
use crate::model::{NodeId, Seconds, Time};
use crate::planner::inventory::Inventory;
use crate::planner::room::{CPUS, MEMORY, Room};

/// The lanes that are indexed: CPUs, memory and GPUs.
pub const INDEXED: usize = 3;
/// As a threshold, all that the node has.
pub const ALL: i32 = i32::MAX;
const MAX_LEVELS_PER_LANE: usize = 8;
const MAX_SAMPLES: usize = 1 << 14;
const MAX_WORDS_PER_LEVEL: usize = 1 << 20;

/// The least that a request needs on any node, in each indexed lane.
pub type Thresholds = [i32; INDEXED];
/// The words of a node mask that are not zero, with their positions.
pub type Words = Vec<(u32, u64)>;

pub struct Index {
    samples: Samples,
    words: usize,
    levels: Vec<Level>,
    /// Levels that would have helped, and how often.
    wishes: Vec<(usize, i32, usize)>,
    /// Changes to neighbouring nodes are mostly alike, and are written together.
    pending: Toggle,
}

struct Level {
    lane: usize,
    threshold: i32,
    /// A row of node bits for each sample.
    short: Vec<u64>,
}

#[derive(Default)]
struct Toggle {
    word: usize,
    nodes: u64,
    levels: u64,
    span: Range<Time>,
}

/// The levels that serve one request.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Filter([Option<u8>; INDEXED]);

/// Sample 0 is now; the others are points of the grid.
struct Samples {
    now: Time,
    origin: Time,
    stride: Seconds,
    count: usize,
}

impl Samples {
    fn first_from(&self, time: Time) -> usize {
        if time <= self.now {
            return 0;
        }
        ((time - 1).saturating_sub(self.origin) / self.stride + 1).min(self.count as i64) as usize
    }

    fn within(&self, span: &Range<Time>) -> Range<usize> {
        self.first_from(span.start)..self.first_from(span.end)
    }

    fn time(&self, sample: usize) -> Time {
        self.now.max(self.origin + sample as i64 * self.stride)
    }
}

impl Level {
    fn is_short(&self, free: &Room, capacity: &Room) -> bool {
        // A node without a free CPU is ruled out by that, which spares the other lanes most writes.
        free.0[self.lane] < self.threshold.min(capacity.0[self.lane])
            && (self.lane == CPUS || free.0[CPUS] > 0)
    }
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(Option::is_none)
    }
}

/// Rounds down to few values, so that requests share levels.
fn coarse(lane: usize, threshold: i32) -> i32 {
    let kept_bits = if lane == MEMORY { 1 } else { 3 };
    let dropped = (i32::BITS - threshold.leading_zeros()).saturating_sub(kept_bits);
    if threshold == ALL { ALL } else { threshold >> dropped << dropped }
}

impl Index {
    pub fn new(grid: &Grid, nodes: usize) -> Self {
        let words = nodes.div_ceil(64).max(1);
        let most = MAX_SAMPLES.min(MAX_WORDS_PER_LEVEL / words).max(1) as i64;
        let points = (grid.horizon - grid.now) / grid.resolution;
        let stride = grid.resolution * (points / most + 1);
        let origin = grid.now - grid.now.rem_euclid(stride);
        let count = ((grid.horizon - origin) / stride + 2) as usize;
        let samples = Samples { now: grid.now, origin, stride, count };
        Self { samples, words, levels: Vec::new(), wishes: Vec::new(), pending: Toggle::default() }
    }

    /// In each lane, the highest level that asks no more than the request does.
    pub fn filter(&self, wanted: &Thresholds) -> Filter {
        let mut filter = Filter::default();
        for (at, level) in self.levels.iter().enumerate() {
            let best = &mut filter.0[level.lane];
            let is_higher = best.is_none_or(|best| self.levels[best as usize].threshold < level.threshold);
            if level.threshold <= wanted[level.lane] && is_higher {
                *best = Some(at as u8);
            }
        }
        filter
    }

    /// Notes that a node got through although it had only `free`. Returns a level that is now worth building.
    pub fn missed(&mut self, wanted: &Thresholds, free: &Room, capacity: &Room) -> Option<(usize, i32)> {
        let (lane, threshold) = (0..INDEXED)
            .map(|lane| (lane, coarse(lane, wanted[lane])))
            .find(|&(lane, threshold)| threshold > 0 && free.0[lane] < threshold.min(capacity.0[lane]))?;
        self.wish(lane, threshold, 1)
    }

    /// Notes so many looks at nodes that this level would have spared. Returns it if it is now worth building.
    pub fn wish(&mut self, lane: usize, threshold: i32, looks: usize) -> Option<(usize, i32)> {
        let at =
            self.wishes.iter().position(|wish| (wish.0, wish.1) == (lane, threshold)).unwrap_or_else(|| {
                self.wishes.push((lane, threshold, 0));
                self.wishes.len() - 1
            });
        let (before, price) = (self.wishes[at].2, self.words * (64 + self.samples.count / 16));
        self.wishes[at].2 += looks;
        let has_place = || {
            let in_lane = || self.levels.iter().filter(|level| level.lane == lane);
            let is_extreme = threshold == ALL || in_lane().all(|level| level.threshold > threshold);
            self.levels.len() < u64::BITS as usize && (is_extreme || in_lane().count() < MAX_LEVELS_PER_LANE)
        };
        (before < price && price <= before + looks && has_place()).then_some((lane, threshold))
    }

    pub fn is_sampled(&self, time: Time) -> bool {
        let sample = self.samples.first_from(time);
        sample < self.samples.count && self.samples.time(sample) == time
    }

    /// The filter that lets only wholly idle nodes through, if its level has been built.
    pub fn idle_filter(&self) -> Option<Filter> {
        let level = self.levels.iter().position(|level| (level.lane, level.threshold) == (CPUS, ALL))?;
        Some(Filter([Some(level as u8), None, None]))
    }

    pub fn build(&mut self, (lane, threshold): (usize, i32), steps: &[Steps<Room>], inventory: &Inventory) {
        let mut level = Level { lane, threshold, short: Vec::new() };
        let mut rows = vec![0; self.samples.count * self.words];
        // Mark where each node's bit flips, then carry the bits forward.
        for (node, steps) in steps.iter().enumerate() {
            let capacity = &inventory.class(node as NodeId).capacity;
            let mut was_short = false;
            for (time, free) in steps.within(self.samples.now..self.samples.time(self.samples.count - 1) + 1)
            {
                if level.is_short(&free, capacity) != was_short {
                    was_short = !was_short;
                    rows[self.samples.first_from(time) * self.words + node / 64] ^= 1 << (node % 64);
                }
            }
        }
        for at in self.words..rows.len() {
            rows[at] ^= rows[at - self.words];
        }
        level.short = rows;
        self.levels.push(level);
    }

    /// Records a change of a node's room. `flush` must follow before the index is used.
    pub fn changed(&mut self, node: NodeId, capacity: &Room, span: Range<Time>, old: &Room, new: &Room) {
        let flips = |level: &Level| level.is_short(old, capacity) != level.is_short(new, capacity);
        let levels = self.levels.iter().rev().fold(0, |bits, level| bits << 1 | u64::from(flips(level)));
        if levels == 0 {
            return;
        }
        let word = node as usize / 64;
        if (self.pending.word, self.pending.levels, &self.pending.span) != (word, levels, &span) {
            self.flush();
            self.pending = Toggle { word, nodes: 0, levels, span };
        }
        self.pending.nodes ^= 1 << (node % 64);
    }

    pub fn flush(&mut self) {
        let Toggle { word, nodes, levels, span } = std::mem::take(&mut self.pending);
        if nodes == 0 {
            return;
        }
        let samples = self.samples.within(&span);
        for (_, level) in self.levels.iter_mut().enumerate().filter(|(at, _)| levels >> at & 1 == 1) {
            let rows = &mut level.short[samples.start * self.words..samples.end * self.words];
            rows.chunks_exact_mut(self.words).for_each(|row| row[word] ^= nodes);
        }
    }

    /// Strikes from `alive` the nodes that are short at some time in `span`, as long as at most `spare`
    /// are. Otherwise returns a time: every start from `span.start` up to it fails too.
    ///
    /// It goes from the end of the span backwards, so that a failure rules out as many starts as possible.
    pub fn sift(
        &self,
        filter: Filter,
        span: Range<Time>,
        alive: &mut Words,
        mut spare: u32,
    ) -> Result<(), Time> {
        for sample in self.samples.within(&span).rev() {
            for level in filter.0.iter().flatten() {
                let row = &self.levels[*level as usize].short[sample * self.words..][..self.words];
                let mut struck = 0;
                for (word, nodes) in alive.iter_mut() {
                    let lost = *nodes & row[*word as usize];
                    if lost != 0 {
                        struck += lost.count_ones();
                        *nodes ^= lost;
                    }
                }
                if struck > 0 {
                    spare = spare.checked_sub(struck).ok_or_else(|| self.samples.time(sample))?;
                    alive.retain(|&(_, nodes)| nodes != 0);
                }
            }
        }
        Ok(())
    }
}

/// The nodes in `words`, ascending.
pub fn nodes_in(words: &[(u32, u64)]) -> impl Iterator<Item = NodeId> + '_ {
    words.iter().flat_map(|&(word, nodes)| {
        let mut left = nodes;
        std::iter::from_fn(move || {
            let lowest = std::num::NonZero::new(left)?.trailing_zeros();
            left &= left - 1;
            Some(word * 64 + lowest)
        })
    })
}
