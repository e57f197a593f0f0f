//! Exclusive file locks. Each lasts until its `File` is dropped or its process dies.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use super::file;
use crate::problem::{Problem, Result};

/// The file is opened anew for each try, because a standby deletes the locks of an instance that hangs.
pub fn wait(directory: &Path, name: &str) -> Result<File> {
    loop {
        if let Some(file) = try_take(directory, name)? {
            return Ok(file);
        }
    }
}

/// Returns `None` if another process holds it.
pub fn try_take(directory: &Path, name: &str) -> Result<Option<File>> {
    // A few tries are needed, because `is_taken` holds the lock for an instant.
    for _ in 0..20 {
        let file = open(directory, name)?;
        match file.try_lock() {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
            Err(TryLockError::Error(error)) => {
                return Err(Problem::io("lock", &directory.join(name), &error));
            }
        }
    }
    Ok(None)
}

/// Returns `None` when this user may not find out.
pub fn is_taken(directory: &Path, name: &str) -> Option<bool> {
    match File::open(directory.join(name)) {
        Ok(file) => Some(matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))),
        Err(error) => (error.kind() == ErrorKind::NotFound).then_some(false),
    }
}

fn open(directory: &Path, name: &str) -> Result<File> {
    let hint = "name a directory that this user may write, with --state";
    fs::create_dir_all(directory).map_err(|error| Problem::io("create", directory, &error).hint(hint))?;
    let path = directory.join(name);
    // The file is private, because whoever can open it can lock it and so stall the enforcer.
    file::open(&path, 0o600).map_err(|error| Problem::io("open", &path, &error).hint(hint))
}
