//! The limits of size and nesting, which hetplan-slurm(7) states.

use super::line::Pair;
use crate::hostlist::{self, HostlistError};
use crate::problem::{Level, Problem, Result};

/// A conf with all that it includes.
pub const MAX_BYTES: u64 = 64 << 20;
pub const MAX_FILES: usize = 10_000;
pub const MAX_INCLUDE_DEPTH: usize = 16;
/// After continuations are joined.
pub const MAX_LINE: usize = 1 << 20;
/// On one line.
pub const MAX_PAIRS: usize = 100;
/// In hetplan.conf.
pub const MAX_OWN_KEYS: usize = 1000;
pub const MAX_NODES: usize = 500_000;
/// The names, features and GRES of all nodes, as they are held in memory.
pub const MAX_NODE_BYTES: usize = 256 << 20;
/// Of each kind: partitions, node sets and `DownNodes` lines.
pub const MAX_GROUPS: usize = 10_000;
/// Of switches, or of blocks.
pub const MAX_SWITCHES: usize = 100_000;
/// In all the host lists of a conf together.
const MAX_NAMES: u64 = 10_000_000;

/// Counts the names that a conf's host lists stand for, since a short list can cost much.
#[derive(Default)]
pub struct Names(u64);

impl Names {
    pub fn spend(&mut self, names: u64, pair: &Pair) -> Result<()> {
        self.0 += names;
        match self.0 <= MAX_NAMES {
            true => Ok(()),
            false => Err(pair.error(format!("the host lists stand for more than {MAX_NAMES} names in all"))),
        }
    }

    /// A set that is made already is copied many nodes at a time.
    pub fn spend_on_set(&mut self, nodes: u64, pair: &Pair) -> Result<()> {
        self.spend(nodes / 16, pair)
    }

    /// Checks a pair's host list, and counts it.
    pub fn admit(&mut self, pair: &Pair) -> Result<u64> {
        let names = hostlist::count(pair.value()).map_err(|error| placed(&error, pair))?;
        self.spend(names, pair).map(|()| names)
    }
}

/// Visits the names of a pair's host list.
pub fn each_host(pair: &Pair, visit: impl FnMut(&str)) -> Result<()> {
    hostlist::for_each(pair.value(), visit).map_err(|error| placed(&error, pair))
}

fn placed(error: &HostlistError, pair: &Pair) -> Problem {
    pair.problem(Level::Error, &pair.value()[error.span.clone()], error.to_string())
}
