//! What a job needs in a play: so many nodes out of some pools.

use std::ops::RangeInclusive;

use crate::model::{ReservationIdx, Seconds, Time};
use crate::planner::{NodeAmounts, QuotaClaim};

/// CPUs, memory, GPUs and idle nodes, summed over the nodes of a pool.
pub type Amounts = [i64; 4];
pub const CPUS: usize = 0;
pub const IDLE: usize = 3;

/// One job's needs and rights.
#[derive(Default)]
pub struct Need {
    /// The preferred first.
    pub alternatives: Vec<Alternative>,
    /// An index into `Site::ranks`.
    pub rank: usize,
}

/// One way to run a job.
pub struct Alternative {
    /// Empty for a job of which only the present allocation is known.
    pub components: Vec<ComponentNeed>,
    pub claims: Vec<QuotaClaim>,
    pub limit: Seconds,
    pub starts: RangeInclusive<Time>,
}

/// A number of nodes, each of which may come from any of some pools.
pub struct ComponentNeed {
    pub nodes: i64,
    pub choices: Vec<Choice>,
    /// The reservations whose nodes it may use.
    pub reservations: Vec<ReservationIdx>,
}

/// What a component takes on one node of a pool.
pub struct Choice {
    pub pool: usize,
    /// With an idle node, if it leaves no CPU to other jobs.
    pub each: Amounts,
    /// What a backfill reservation sets aside for it: an idle node, if it needs most of one.
    pub reserved: Amounts,
}

impl Alternative {
    /// The pool and the number of nodes, if it has no choice. Most jobs have none, and take shortcuts.
    pub fn only_choice(&self) -> Option<(&Choice, i64)> {
        match &self.components[..] {
            [ComponentNeed { nodes, choices, .. }] if choices.len() == 1 => Some((&choices[0], *nodes)),
            _ => None,
        }
    }
}

impl Choice {
    pub fn new(pool: usize, each: NodeAmounts, capacity: NodeAmounts) -> Self {
        let each = on_one_node(each, capacity);
        let needs_most = (0..IDLE).any(|dim| 2 * each[dim] > capacity[dim]);
        Self { pool, each, reserved: [each[0], each[1], each[2], needs_most.into()] }
    }
}

/// A job that has all CPUs of a node has the whole node.
pub fn on_one_node(each: NodeAmounts, capacity: NodeAmounts) -> Amounts {
    let is_whole = each[CPUS] >= capacity[CPUS];
    let [cpus, memory, gpus] = if is_whole { capacity } else { each };
    [cpus, memory, gpus, is_whole.into()]
}

pub fn add(sum: &mut Amounts, each: &Amounts, times: i64) {
    sum.iter_mut().zip(each).for_each(|(sum, each)| *sum += each * times);
}

pub fn covers(free: &Amounts, each: &Amounts, times: i64) -> bool {
    free.iter().zip(each).all(|(&free, &each)| free >= each * times || each == 0)
}

/// How many times, up to `wanted`, `each` fits into `free`.
pub fn times_within(free: &Amounts, each: &Amounts, wanted: i64) -> i64 {
    let mut times = wanted;
    for (&free, &each) in free.iter().zip(each) {
        if each > 0 && free < each * times {
            if free < each {
                return 0;
            }
            times = free / each;
        }
    }
    times
}
