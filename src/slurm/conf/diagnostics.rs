//! Collects the errors and warnings of a conf.

use super::keys::KeyTable;
use super::line::Pair;
use crate::problem::{Level, Problem, Result};
use crate::slurm::spelling::{closest, did_you_mean};
use crate::slurm::units::quoted;

/// After this many errors, reading stops.
const MAX_ERRORS: usize = 20;
/// Further warnings are left out.
const MAX_WARNINGS: usize = 500;

/// The problems in a conf, divided by which commands show them.
#[derive(Clone, Debug, Default)]
pub struct Diagnostics {
    /// Errors, and warnings that a value is not taken as it was written. Every command shows these.
    pub reported: Vec<Problem>,
    /// Warnings that only `check` shows.
    pub advice: Vec<Problem>,
    errors: usize,
}

impl Diagnostics {
    pub fn report(&mut self, problem: Problem) {
        if problem.level != Level::Error {
            return add_warning(&mut self.reported, problem);
        }
        if !self.has_too_many_errors() {
            self.errors += 1;
            self.reported.push(problem);
        }
    }

    pub fn advise(&mut self, problem: Problem) {
        add_warning(&mut self.advice, problem);
    }

    /// Returns the value, or reports the error and returns `None`.
    pub fn ok_or_report<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|problem| self.report(problem)).ok()
    }

    /// Returns the value of a key. It is `None` if the key is absent, or after its error is reported.
    pub fn given<T>(&mut self, result: Result<Option<T>>) -> Option<T> {
        self.ok_or_report(result).flatten()
    }

    pub fn has_errors(&self) -> bool {
        self.errors > 0
    }

    pub fn has_too_many_errors(&self) -> bool {
        self.errors >= MAX_ERRORS
    }

    /// Warns that `name`, a slice of `pair`, is not in `keys`. Only `check` shows the warning, unless the
    /// name looks like a misspelling of a key that affects the plan.
    pub fn report_unknown(&mut self, pair: &Pair, name: &str, keys: &KeyTable) {
        if self.advice.len().max(self.reported.len()) > MAX_WARNINGS {
            return;
        }
        let problem = pair.warning(name, format!("{} is not {}, and is ignored", quoted(name), keys.what));
        match closest(name, keys.all()) {
            Some(meant) if keys.honoured.contains(&meant) => self.report(problem.hint(did_you_mean(meant))),
            Some(meant) => self.advise(problem.hint(did_you_mean(meant))),
            None => self.advise(problem),
        }
    }

    pub fn report_repeated(&mut self, earlier: &Pair, later: &Pair) {
        let place = earlier.place();
        let (file, line) = (place.file, place.line.unwrap_or_default());
        let cause = format!("{} is set again, so its value at {file}:{line} is dropped", later.key());
        self.advise(later.warning(later.key(), cause).hint("keep one; lists do not merge"));
    }
}

fn add_warning(list: &mut Vec<Problem>, problem: Problem) {
    match list.len() {
        ..MAX_WARNINGS => list.push(problem),
        MAX_WARNINGS => list.push(Problem::new(Level::Note, "further warnings are left out")),
        _ => {}
    }
}

/// Returns the names whose condition holds.
pub fn those_present<const N: usize>(items: [(bool, &str); N]) -> impl Iterator<Item = String> {
    items.into_iter().filter(|(present, _)| *present).map(|(_, name)| name.to_owned())
}
