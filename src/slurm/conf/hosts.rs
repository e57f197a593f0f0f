//! Reads the host lists of a conf, within a limit on their total size.

use super::limits::MAX_NAMES;
use super::line::Pair;
use crate::hostlist::{self, HostlistError};
use crate::problem::{Level, Problem, Result};

/// Counts the names in a conf's host lists, because a short list can expand to very many.
#[derive(Default)]
pub struct HostCounter(u64);

impl HostCounter {
    pub fn add(&mut self, names: u64, pair: &Pair) -> Result<()> {
        self.0 += names;
        match self.0 <= MAX_NAMES {
            true => Ok(()),
            false => Err(pair.error(format!("the host lists stand for more than {MAX_NAMES} names in all"))),
        }
    }

    /// Counts a node set that already exists, which is far cheaper to copy than names are to expand.
    pub fn add_set(&mut self, nodes: u64, pair: &Pair) -> Result<()> {
        self.add(nodes / 16, pair)
    }

    /// Checks a pair's host list, and returns how many names it adds.
    pub fn add_list(&mut self, pair: &Pair) -> Result<u64> {
        let names = hostlist::count(pair.value()).map_err(|error| placed(&error, pair))?;
        self.add(names, pair).map(|()| names)
    }
}

/// Visits the names of a pair's host list.
pub fn each_host(pair: &Pair, visit: impl FnMut(&str)) -> Result<()> {
    hostlist::for_each(pair.value(), visit).map_err(|error| placed(&error, pair))
}

fn placed(error: &HostlistError, pair: &Pair) -> Problem {
    pair.problem(Level::Error, &pair.value()[error.span.clone()], error.to_string())
}
