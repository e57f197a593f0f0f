//! The state directory: its files, its locks, and how a change reaches the disk.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::dry_run_event::DryRunEvent;
use super::event::{Event, EventKind};
use super::lease_token::LeaseToken;
use super::lock;
use super::log::{Log, Reading};
use super::log_file::Query;
use super::state::{Owner, StoredState};
use super::state_file;
use crate::model::Ledger;
use crate::problem::{Problem, Result};

pub const STATE_FILE: &str = "state.json";
pub const RUN_LOCK: &str = "run.lock";
pub const TURN_LOCK: &str = "turn.lock";
pub const UPDATE_LOCK: &str = "update.lock";

/// A state directory, opened for one cluster.
#[derive(Clone, Debug)]
pub struct Store {
    directory: PathBuf,
    cluster: Option<String>,
    /// The lease of `hetplan run`, without which it may not write.
    lease: Option<LeaseToken>,
}

impl Store {
    /// Does not touch the disk. With a `cluster` of `None`, the state of any cluster is accepted.
    pub fn at(directory: &Path, cluster: Option<&str>) -> Self {
        Self { directory: directory.to_owned(), cluster: cluster.map(str::to_owned), lease: None }
    }

    pub fn for_cluster(&self, cluster: Option<&str>) -> Self {
        Self { cluster: cluster.map(str::to_owned), ..self.clone() }
    }

    pub(super) fn with_lease(&self, lease: LeaseToken) -> Self {
        Self { lease: Some(lease), ..self.clone() }
    }

    /// Fails if this store came with a lease, and that is lost.
    pub fn check_lease(&self) -> Result<()> {
        self.lease.as_ref().map_or(Ok(()), LeaseToken::check)
    }

    /// Reads the ledger in `directory` without writing anything. An absent directory has an empty one.
    #[cfg(any(test, fuzzing))]
    pub fn read(directory: &Path, cluster: Option<&str>) -> Result<Ledger> {
        Self::at(directory, cluster).state().map(|state| state.ledger)
    }

    /// Runs one cycle of `plan --state`. The new ledger is discarded if `run` owns the directory.
    pub fn update<T>(
        directory: &Path,
        cluster: Option<&str>,
        cycle: impl FnOnce(&Ledger) -> (T, Ledger),
    ) -> Result<T> {
        let store = Self::at(directory, cluster);
        // This comes before the lock, which a user who may only read the directory cannot take.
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

    pub fn state(&self) -> Result<StoredState> {
        let path = self.directory.join(STATE_FILE);
        let state = state_file::read(&path)?.unwrap_or_default();
        state.check_cluster(self.cluster.as_deref()).map_err(|problem| problem.in_file(path.display()))?;
        Ok(state)
    }

    /// Whether this user is not allowed to read the state.
    pub fn is_private(&self) -> bool {
        let opened = File::open(self.directory.join(STATE_FILE));
        opened.is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied)
    }

    pub fn path(&self) -> &Path {
        &self.directory
    }

    /// Edits the state under the lock. The edit is on disk when this returns `Ok`.
    pub fn change<T>(&self, edit: impl FnOnce(&mut StoredState) -> T) -> Result<T> {
        let _lock = lock::wait(&self.directory, UPDATE_LOCK)?;
        self.check_lease()?;
        let path = self.directory.join(STATE_FILE);
        let before = self.state()?;
        let mut state = before.clone();
        if let Some(since) = state.unlogged.iter().map(|event| event.time).min() {
            // The last writer died, perhaps after it had logged these events.
            self.log().read(Query::since(since), |logged| state.unlogged.retain(|event| *event != logged))?;
        }
        let result = edit(&mut state);
        state.cluster = state.cluster.or_else(|| self.cluster.clone());
        if state != before {
            state_file::write(&path, &state, || self.check_lease())?;
        }
        if !state.unlogged.is_empty() {
            self.log().append(&std::mem::take(&mut state.unlogged))?;
            state_file::write(&path, &state, || self.check_lease())?;
        }
        Ok(result)
    }

    /// Hands the events of the query to `visit`, with those of `state` that have not reached the log.
    pub fn history(
        &self,
        state: &StoredState,
        query: Query,
        mut visit: impl FnMut(Event),
    ) -> Result<Reading> {
        let mut unlogged = state.unlogged.clone();
        let reading = self.log().read(query, |logged| {
            unlogged.retain(|event| *event != logged);
            visit(logged);
        })?;
        unlogged.into_iter().filter(|event| event.time >= query.since).for_each(visit);
        Ok(reading)
    }

    /// Waits for the right to change the cluster. A pass keeps it from its fetch to its last command.
    pub fn lock_cluster(&self) -> Result<File> {
        lock::wait(&self.directory, TURN_LOCK)
    }

    /// Whether `hetplan run` is running. `None` when this user may not find out.
    pub fn is_running(&self) -> Option<bool> {
        lock::is_taken(&self.directory, RUN_LOCK)
    }

    /// The files that a report must not overwrite.
    pub fn files(&self) -> [PathBuf; 3] {
        [self.directory.join(STATE_FILE), self.log().path().into(), self.dry_run_log().path().into()]
    }

    pub fn log(&self) -> Log<EventKind> {
        Log::at(self.directory.join("events.jsonl"))
    }

    /// A dry run has its own log and lock, and touches no other file.
    pub fn dry_run_log(&self) -> Log<DryRunEvent> {
        Log::at(self.directory.join("dry-run.jsonl"))
    }

    /// Makes this process the only writer of the dry run's log.
    pub fn lock_dry_run(&self) -> Result<File> {
        lock::try_take(&self.directory, "dry-run.lock")?.ok_or_else(|| {
            let problem = Problem::error("another dry run is writing to this directory");
            problem.in_file(self.directory.display()).hint("name another with --state")
        })
    }
}

/// Where the enforcer keeps its state.
pub trait StateStore {
    fn read(&self) -> Result<StoredState>;
    /// The edit is safe from a crash when this returns `Ok`.
    fn write<T>(&mut self, edit: impl FnOnce(&mut StoredState) -> T) -> Result<T>;
}

impl StateStore for Store {
    fn read(&self) -> Result<StoredState> {
        self.state()
    }

    fn write<T>(&mut self, edit: impl FnOnce(&mut StoredState) -> T) -> Result<T> {
        self.change(edit)
    }
}

/// Keeps the state in memory, for cleaning up when the state file is damaged.
impl StateStore for StoredState {
    fn read(&self) -> Result<StoredState> {
        Ok(self.clone())
    }

    fn write<T>(&mut self, edit: impl FnOnce(&mut StoredState) -> T) -> Result<T> {
        Ok(edit(self))
    }
}
