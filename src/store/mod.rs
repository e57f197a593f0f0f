//! The ledger and the event log on disk.
//!
//! The state is one file that is only ever replaced whole, so a reader needs no lock, and a kill or
//! a full disk leaves the old state or the new.

mod file;
mod lock;
mod records;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use file::replace;
use lock::Lock;

use crate::model::Ledger;
use crate::problem::{Problem, Result};

const STATE_FILE: &str = "state.json";
const DEFAULT_FOLDER: &str = "/var/lib/hetplan";

/// The folder of `hetplan run`'s store, given `StateDir` from hetplan.conf.
pub fn default_folder(configured: Option<&str>) -> PathBuf {
    PathBuf::from(configured.unwrap_or(DEFAULT_FOLDER))
}

/// Everything that a store holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stored {
    /// `ClusterName`, from the first update that knew it.
    pub cluster: Option<String>,
    pub owner: Owner,
    #[serde(with = "records::ledger")]
    pub ledger: Ledger,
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
        match (&state.cluster, &self.cluster) {
            (Some(stored), Some(seen)) if !stored.eq_ignore_ascii_case(seen) => {
                Err(Problem::error(format!("this store belongs to the cluster {stored:?}, not to {seen:?}"))
                    .in_file(path.display())
                    .cure("give each cluster a state folder of its own, with --state"))
            }
            _ => Ok(state),
        }
    }

    /// Edits the state under the lock. The edit is on disk when this returns `Ok`.
    pub fn change<T>(&self, edit: impl FnOnce(&mut Stored) -> T) -> Result<T> {
        let _lock = Lock::wait(&self.folder, "update.lock")?;
        let before = self.state()?;
        let mut state = before.clone();
        let result = edit(&mut state);
        state.cluster = state.cluster.or_else(|| self.cluster.clone());
        if state != before {
            file::write(&self.folder.join(STATE_FILE), &state)?;
        }
        Ok(result)
    }
}
