//! The interface through which the enforcer reads and writes its state.

use super::directory::Store;
use super::state::StoredState;
use crate::problem::Result;

/// Where the state is kept.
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
