//! Bitsets that say, for moments across the window, which nodes are short of some amount.
//!
//! The index only ever rules nodes out; the steps stay the truth. A level is built once searches have
//! wasted as much work for want of it as building costs, so a small or idle cluster never gets one.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::counts::Counts;
use super::rows::{Rows, blocks};
use super::samples::Samples;
use super::words::{Words, bits_in, count_below};
use super::{Grid, Steps};
use crate::model::{NodeId, Time};
use crate::planner::demand::Field;
use crate::planner::inventory::Inventory;
use crate::planner::room::{CPUS, Room};

/// The lanes that are indexed: CPUs, memory and GPUs.
pub const INDEXED: usize = 3;
/// As a threshold, all that the node has.
pub const ALL: i32 = i32::MAX;
const MAX_LEVELS_PER_LANE: usize = 20;
/// Thresholds are rounded down to so many bits, so that requests share levels.
const THRESHOLD_BITS: u32 = 3;
/// Each job may have a field of its own, so only so many are remembered.
const MAX_COUNTS: usize = 1024;
const MAX_SAMPLES: usize = 1 << 14;
const MAX_WORDS_PER_LEVEL: usize = 1 << 20;

/// The least that a request needs on any node, in each indexed lane.
pub type Thresholds = [i32; INDEXED];

pub struct Index {
    samples: Samples,
    words: usize,
    levels: Vec<Level>,
    /// Levels that would have helped, and how often.
    wishes: Vec<(usize, i32, usize)>,
    /// Changes to neighbouring nodes are mostly alike, and are written together.
    pending: Change,
    /// By field and filter.
    counts: FxHashMap<(u32, Filter), Counts>,
}

struct Level {
    lane: usize,
    threshold: i32,
    short: Rows,
}

#[derive(Default)]
struct Change {
    word: usize,
    nodes: u64,
    /// The levels that they have fallen short of, and those that they have regained, as bits.
    levels: [u64; 2],
    span: Range<Time>,
}

/// The levels that serve one request.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Filter([Option<u8>; INDEXED]);

fn is_short((lane, threshold): (usize, i32), free: &Room, capacity: &Room) -> bool {
    free.0[lane] < threshold.min(capacity.0[lane])
}

/// A node without a free CPU is ruled out by that, which spares the other lanes most writes.
fn is_marked(level: (usize, i32), free: &Room, capacity: &Room) -> bool {
    is_short(level, free, capacity) && (level.0 == CPUS || free.0[CPUS] > 0)
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(Option::is_none)
    }

    fn levels(self) -> impl Iterator<Item = usize> {
        self.0.into_iter().flatten().map(usize::from)
    }
}

fn coarse(threshold: i32) -> i32 {
    let dropped = (i32::BITS - threshold.leading_zeros()).saturating_sub(THRESHOLD_BITS);
    if threshold == ALL { ALL } else { threshold >> dropped << dropped }
}

impl Index {
    pub fn new(grid: &Grid, nodes: usize) -> Self {
        let words = nodes.div_ceil(64).max(1);
        let samples = Samples::new(grid, MAX_SAMPLES.min(MAX_WORDS_PER_LEVEL / words));
        let (levels, wishes, pending, counts) = Default::default();
        Self { samples, words, levels, wishes, pending, counts }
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
            .map(|lane| (lane, coarse(wanted[lane])))
            .find(|&(lane, threshold)| threshold > 0 && is_short((lane, threshold), free, capacity))?;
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
        self.samples.includes(time)
    }

    /// The filter that lets only wholly idle nodes through, if its level has been built.
    pub fn idle_filter(&self) -> Option<Filter> {
        let level = self.levels.iter().position(|level| (level.lane, level.threshold) == (CPUS, ALL))?;
        Some(Filter([Some(level as u8), None, None]))
    }

    pub fn build(&mut self, (lane, threshold): (usize, i32), steps: &[Steps<Room>], inventory: &Inventory) {
        let mut rows = vec![0; self.samples.count * self.words];
        // Mark where each node's bit flips, then carry the bits forward.
        for (node, steps) in steps.iter().enumerate() {
            let capacity = &inventory.class(node as NodeId).capacity;
            let mut was_short = false;
            for (time, free) in steps.within(self.samples.span()) {
                if is_marked((lane, threshold), &free, capacity) != was_short {
                    was_short = !was_short;
                    rows[self.samples.first_from(time) * self.words + node / 64] ^= 1 << (node % 64);
                }
            }
        }
        for at in self.words..rows.len() {
            rows[at] ^= rows[at - self.words];
        }
        self.levels.push(Level { lane, threshold, short: Rows::new(rows, self.words) });
    }

    /// Records a change of a node's room. `flush` must follow before the index is used.
    pub fn changed(&mut self, node: NodeId, capacity: &Room, span: Range<Time>, old: &Room, new: &Room) {
        let mut levels = [0; 2];
        for (at, level) in self.levels.iter().map(|level| (level.lane, level.threshold)).enumerate() {
            levels[0] |= u64::from(is_marked(level, new, capacity) && !is_marked(level, old, capacity)) << at;
            levels[1] |= u64::from(is_short(level, old, capacity) && !is_short(level, new, capacity)) << at;
        }
        if levels == [0; 2] {
            return;
        }
        let word = node as usize / 64;
        if (self.pending.word, self.pending.levels, &self.pending.span) != (word, levels, &span) {
            self.flush();
            self.pending = Change { word, nodes: 0, levels, span };
        }
        self.pending.nodes |= 1 << (node % 64);
    }

    pub fn flush(&mut self) {
        if self.pending.nodes == 0 {
            return;
        }
        let Change { word, nodes, levels: [lost, regained], span } = std::mem::take(&mut self.pending);
        let samples = self.samples.within(&span);
        if !samples.is_empty() {
            bits_in(lost).for_each(|at| self.levels[at as usize].short.set(word, nodes, &samples));
            bits_in(regained).for_each(|at| self.levels[at as usize].short.clear(word, nodes, &samples));
        }
        if regained != 0 {
            self.counts.values_mut().for_each(|counts| counts.forget(samples.clone()));
        }
    }

    /// Puts in `alive` the nodes of the field that are short at no time in `span`, if there are as many
    /// as `wanted`. Otherwise returns a time: every start from `span.start` up to it fails too.
    ///
    /// It goes from the end of the span backwards, so that a failure rules out as many starts as possible.
    pub fn sift(
        &mut self,
        filter: Filter,
        span: Range<Time>,
        (field, wanted): (&Field, u32),
        alive: &mut Words,
    ) -> Result<(), Time> {
        let samples = self.samples.within(&span);
        let Some(last) = samples.clone().next_back().filter(|_| !filter.is_empty()) else {
            alive.clone_from(&field.words);
            return Ok(());
        };
        let key = (field.id, filter);
        let leap = ((span.end - span.start) / self.samples.stride) as usize;
        if let Some(sample) = self.counts.get(&key).and_then(|known| known.last_too_low(last, leap, wanted)) {
            return Err(self.samples.time(sample));
        }
        alive.clone_from(&field.words);
        for block in blocks(last..samples.end).chain(blocks(samples.start..last)) {
            filter.levels().for_each(|level| self.levels[level].short.strike(block, alive));
            if let Some(count) = count_below(alive, wanted) {
                if block.first == last {
                    self.counts_of(key).learn(last, count);
                }
                return Err(self.samples.time(block.first));
            }
        }
        Ok(())
    }

    fn counts_of(&mut self, key: (u32, Filter)) -> &mut Counts {
        if self.counts.len() > MAX_COUNTS {
            self.counts.clear();
        }
        self.counts.entry(key).or_insert_with(|| Counts::new(self.samples.count))
    }

    /// Strikes from `alive` the nodes that are short at some time in `span`.
    pub fn strike(&self, filter: Filter, span: Range<Time>, alive: &mut Words) {
        for block in blocks(self.samples.within(&span)) {
            filter.levels().for_each(|level| self.levels[level].short.strike(block, alive));
        }
    }
}
