//! The ledger and the event log on disk.
//!
//! The state is one file that is only ever replaced whole, so a reader needs no lock, and a kill or
//! a full disk leaves the old state or the new.

mod enforcer;
mod events;
mod file;
mod lock;
mod pulse;
mod records;
mod snapshots;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use enforcer::{Ending, Enforcer, Gate, Hold};
pub use events::{Decision, Event, Fate, Happening, History, Victim};
pub use file::replace;
pub use lock::Lock;
pub use pulse::Pulse;
pub use snapshots::snapshot_name;

use crate::model::{Ledger, Time};
use crate::problem::{Problem, Result};

const STATE_FILE: &str = "state.json";
const LOG_FILE: &str = "events.jsonl";

/// Everything that a store holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stored {
    /// `ClusterName`, from the first update that knew it.
    pub cluster: Option<String>,
    pub owner: Owner,
    #[serde(with = "records::ledger")]
    pub ledger: Ledger,
    pub enforcer: Enforcer,
    /// Events are stored with the change that they tell of, and then move to the log.
    pub unlogged: Vec<Event>,
}

impl Stored {
    pub fn record(&mut self, time: Time, what: Happening) {
        *self.enforcer.totals.entry(what.kind().to_owned()).or_default() += 1;
        self.unlogged.push(Event { time, what });
    }
}

/// Who makes the commitments in a store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Owner {
    #[default]
    Nobody,
    Plan,
    Run,
}

/// Refuses a store that belongs to another cluster than the one that is seen.
pub fn check_cluster(stored: &str, seen: &str) -> Result<()> {
    match stored.eq_ignore_ascii_case(seen) {
        true => Ok(()),
        false => {
            Err(Problem::error(format!("this store belongs to the cluster {stored:?}, not to {seen:?}"))
                .hint("give each cluster a state folder of its own, with --state"))
        }
    }
}

/// A state folder, as one cluster sees it.
#[derive(Clone, Debug)]
pub struct Store {
    folder: PathBuf,
    cluster: Option<String>,
}

impl Store {
    /// Touches nothing. A `cluster` of `None` fits any store.
    pub fn at(folder: &Path, cluster: Option<&str>) -> Self {
        Self { folder: folder.to_owned(), cluster: cluster.map(str::to_owned) }
    }

    /// The ledger in `folder`. It never writes, and an absent store is empty.
    pub fn read(folder: &Path, cluster: Option<&str>) -> Result<Ledger> {
        Self::at(folder, cluster).state().map(|state| state.ledger)
    }

    /// One cycle of `plan --state`. The new ledger is dropped if `run` owns the store.
    pub fn update<T>(
        folder: &Path,
        cluster: Option<&str>,
        cycle: impl FnOnce(&Ledger) -> (T, Ledger),
    ) -> Result<T> {
        let store = Self::at(folder, cluster);
        // Whoever may only read the store of `run` cannot take its lock either.
        let state = store.state()?;
        if state.owner == Owner::Run {
            return Ok(cycle(&state.ledger).0);
        }
        store.change(|state| {
            let (result, ledger) = cycle(&state.ledger);
            if state.owner != Owner::Run {
                (state.owner, state.ledger) = (Owner::Plan, ledger);
            }
            result
        })
    }

    pub fn state(&self) -> Result<Stored> {
        let path = self.folder.join(STATE_FILE);
        let state = file::read(&path)?.unwrap_or_default();
        if let (Some(stored), Some(seen)) = (&state.cluster, &self.cluster) {
            check_cluster(stored, seen).map_err(|problem| problem.in_file(path.display()))?;
        }
        Ok(state)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Edits the state under the lock. The edit is on disk when this returns `Ok`.
    pub fn change<T>(&self, edit: impl FnOnce(&mut Stored) -> T) -> Result<T> {
        let _lock = Lock::wait(&self.folder, "update.lock")?;
        let path = self.folder.join(STATE_FILE);
        let before = self.state()?;
        let mut state = before.clone();
        if !state.unlogged.is_empty() {
            // The last writer died, either before it logged them or after.
            state.unlogged = self.log()?.lacks(&state.unlogged);
        }
        let result = edit(&mut state);
        state.cluster = state.cluster.or_else(|| self.cluster.clone());
        if state != before {
            file::write(&path, &state)?;
        }
        if !state.unlogged.is_empty() {
            let log = self.log_path();
            let events = std::mem::take(&mut state.unlogged);
            events::append(&log, &events).map_err(|error| Problem::io("append to", &log, &error))?;
            file::write(&path, &state)?;
        }
        Ok(result)
    }

    /// Every event so far, with those of `state` that have not reached the log.
    pub fn history(&self, state: &Stored) -> Result<History> {
        let mut history = self.log()?;
        history.events.extend(history.lacks(&state.unlogged));
        Ok(history)
    }

    pub fn log_path(&self) -> PathBuf {
        self.folder.join(LOG_FILE)
    }

    fn log(&self) -> Result<History> {
        events::read(&self.log_path()).map_err(|error| Problem::io("read", &self.log_path(), &error))
    }
}
