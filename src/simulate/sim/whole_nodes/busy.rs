//! Which nodes are busy over time.

use std::ops::{Range, RangeInclusive};

use super::active::ActiveJobs;
use super::bits::{NodeBits, count, unite};
use super::machine::{Demand, UniformMachine};
use crate::model::{Seconds, Time};

/// Whose nodes count as busy.
#[derive(Clone, Copy)]
pub enum View {
    All,
    /// Not those of jobs that can be preempted or are cleaning up.
    Preempting,
}

/// Each step holds from its time until the next, which may be the same. In the last one, only nodes that are
/// down are busy.
pub struct BusyNodes {
    nodes: u32,
    resolution: Seconds,
    times: Vec<Time>,
    /// For each step, a set of nodes for each view.
    rows: Vec<u64>,
    /// The nodes that are busy in the span that the latest search found.
    pub found: Vec<u64>,
}

impl BusyNodes {
    pub fn new(machine: &UniformMachine) -> Self {
        let (nodes, found) = (machine.node_count(), machine.no_nodes());
        Self { nodes, resolution: 1, times: Vec::new(), rows: Vec::new(), found }
    }

    /// Begins a cycle.
    pub fn reset(&mut self, now: Time, resolution: Seconds, active: &ActiveJobs) {
        let (words, mut step) = (self.found.len(), active.holders.len() + 1);
        self.resolution = resolution.max(1);
        self.times.resize(step + 1, now);
        self.rows.resize((step + 1) * 2 * words, 0);
        self.rows[step * 2 * words..].chunks_mut(words).for_each(|row| row.copy_from_slice(&active.down));
        let jobs = active.holders.iter().map(|holder| (holder.end, active.nodes_of(holder), holder.may_go()));
        jobs.chain([(now + 1, &active.completing[..], true)]).for_each(|(end, nodes, may_go)| {
            self.times[step] = end;
            let (row, later) = self.rows[(step - 1) * 2 * words..].split_at_mut(2 * words);
            for word in 0..words {
                row[word] = later[word] | nodes[word];
                row[words + word] = later[words + word] | if may_go { 0 } else { nodes[word] };
            }
            step -= 1;
        });
        self.times[0] = now;
    }

    /// The first point of the planner's grid at or after `time`, which lies after now.
    pub fn round_up(&self, time: Time) -> Time {
        time + (-time).rem_euclid(self.resolution)
    }

    pub fn is_enough(&self, busy: &NodeBits, demand: Demand) -> bool {
        count(busy) + demand.nodes <= self.nodes
    }

    /// The first of `starts` from which the demand is met. Only the first of `starts` may lie off the grid.
    /// The demand must not exceed the nodes that are up.
    pub fn earliest(&mut self, view: View, demand: Demand, starts: RangeInclusive<Time>) -> Option<Time> {
        let (mut start, last) = starts.into_inner();
        let (words, mut steps) = (self.found.len(), 0);
        let row = |step: usize| &self.rows[(2 * step + view as usize) * words..][..words];
        // Most searches for a start now fail in the first second.
        if last <= self.times[0] && !self.is_enough(row(0), demand) {
            return None;
        }
        'starts: while start <= last {
            while self.times.get(steps).is_some_and(|&at| at < start + demand.duration) {
                steps += 1;
            }
            self.found.copy_from_slice(row(self.times.len() - 1));
            // Going backwards, a failure rules out as many starts as possible.
            for step in (0..steps).rev() {
                let (row, mut grows) = (row(step), false);
                for (word, found) in self.found.iter_mut().enumerate() {
                    grows |= row[word] & !*found != 0;
                    *found |= row[word];
                }
                if grows && !self.is_enough(&self.found, demand) {
                    start = self.round_up(self.times[step + 1]);
                    continue 'starts;
                }
                if self.times[step] <= start {
                    break;
                }
            }
            return Some(start);
        }
        None
    }

    pub fn book(&mut self, span: Range<Time>, nodes: &NodeBits) {
        let (first, end, words) = (self.split(span.start), self.split(span.end), nodes.len());
        for row in 2 * first..2 * end {
            unite(&mut self.rows[row * words..][..words], nodes);
        }
    }

    /// Returns the last step that begins at `time`.
    fn split(&mut self, time: Time) -> usize {
        let step = self.times.partition_point(|&at| at <= time) - 1;
        if self.times[step] == time {
            return step;
        }
        let (width, length) = (2 * self.found.len(), self.rows.len());
        self.times.insert(step + 1, time);
        self.rows.resize(length + width, 0);
        self.rows.copy_within(step * width..length, (step + 1) * width);
        step + 1
    }
}
