//! Locks that the kernel lifts when their holder dies.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use super::Store;
use crate::problem::{Problem, Result};

const RUN_LOCK: &str = "run.lock";

/// Held until it is dropped.
pub struct Lock {
    _file: File,
}

impl Lock {
    pub(super) fn wait(folder: &Path, name: &str) -> Result<Self> {
        let file = open(folder, name)?;
        file.lock().map_err(|error| Problem::io("lock", &folder.join(name), &error))?;
        Ok(Self { _file: file })
    }
}

impl Store {
    /// Waits for the right to change the cluster, which is held from a look to its last command.
    pub fn take_turn(&self) -> Result<Lock> {
        Lock::wait(&self.folder, "turn.lock")
    }

    /// Makes this process the one `hetplan run` of this store.
    pub fn claim(&self) -> Result<Lock> {
        let file = open(&self.folder, RUN_LOCK)?;
        // `is_claimed` holds the lock for an instant.
        for _ in 0..10 {
            match file.try_lock() {
                Ok(()) => return Ok(Lock { _file: file }),
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(20)),
                Err(TryLockError::Error(error)) => return Err(Problem::io("lock", &self.folder, &error)),
            }
        }
        let problem = Problem::error("another `hetplan run` is already running with this store");
        Err(problem.in_file(self.folder.display()).hint("stop it first; a cluster takes one at a time"))
    }

    /// Whether `hetplan run` is running. `None` when this user may not find out.
    pub fn is_claimed(&self) -> Option<bool> {
        match File::open(self.folder.join(RUN_LOCK)) {
            Ok(file) => Some(matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))),
            Err(error) => (error.kind() == ErrorKind::NotFound).then_some(false),
        }
    }
}

fn open(folder: &Path, name: &str) -> Result<File> {
    let hint = "name a folder that this user may write, with --state";
    fs::create_dir_all(folder).map_err(|error| Problem::io("create", folder, &error).hint(hint))?;
    let path = folder.join(name);
    // Whoever can open a file can lock it, and so stall the enforcer.
    super::file::open(&path, 0o600).map_err(|error| Problem::io("open", &path, &error).hint(hint))
}
