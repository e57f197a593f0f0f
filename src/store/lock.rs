//! Locks that the kernel lifts when their holder dies.

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::problem::{Problem, Result};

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

fn open(folder: &Path, name: &str) -> Result<File> {
    let cure = "name a folder that this user may write, with --state";
    fs::create_dir_all(folder).map_err(|error| Problem::io("create", folder, &error).cure(cure))?;
    let path = folder.join(name);
    // Whoever can open a file can lock it, and so stall the enforcer.
    let opened = File::options().create(true).append(true).mode(0o600).open(&path);
    opened.map_err(|error| Problem::io("open", &path, &error).cure(cure))
}
