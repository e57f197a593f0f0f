//! Where a dump is kept, and whether a file there can be trusted.

use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::NamedTempFile;

use super::dump::Dump;
use crate::input;
use crate::problem::{Problem, Result};

const SHARED_DIRECTORY: &str = "/var/cache/hetplan/history";
const WRITABLE_BY_OTHERS: u32 = 0o022;
const STICKY: u32 = 0o1000;

/// One cluster's file, in a directory that only `owner` can write.
pub struct Cache {
    pub path: PathBuf,
    owner: u32,
    mode: u32,
}

impl Cache {
    /// The caller's own. Its directory is made if need be.
    pub fn own(cluster: &str) -> Result<Self> {
        let unfit =
            |cause: String| Problem::error(cause).hint("set XDG_CACHE_HOME to a directory of your own");
        let caches = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
        let directory = caches.ok_or_else(|| unfit("HOME is not set".into()))?.join("hetplan");
        // Under sudo the home may be another user's, who must get no file of root's.
        let existing = directory.ancestors().find_map(|path| path.metadata().ok());
        if existing.is_some_and(|about| Some(about.uid()) == caller()) {
            let made = DirBuilder::new().recursive(true).mode(0o700).create(&directory);
            made.map_err(|error| Problem::io("create", &directory, &error))?;
        }
        let about = directory.metadata().ok().filter(|it| is_closed(it) && Some(it.uid()) == caller());
        let about = about.ok_or_else(|| unfit(format!("{} is not yours alone", directory.display())))?;
        Ok(Self { path: directory.join(file_name(cluster)), owner: about.uid(), mode: 0o600 })
    }

    /// The site's. No other user may be able to write its directory, or to have put another in its place.
    pub fn shared(cluster: &str) -> Result<Self> {
        let directory = variable("HETPLAN_HISTORY_CACHE").unwrap_or_else(|| SHARED_DIRECTORY.into());
        let hint = format!("create it with: install -d -m 755 {}", directory.display());
        let about =
            |path: &Path| path.metadata().map_err(|error| Problem::io("open", path, &error).hint(&hint));
        let own = about(&directory)?;
        for (inner, outer) in directory.ancestors().zip(directory.ancestors().skip(1)) {
            // In a directory like /tmp anybody may have made the name, so its owner counts.
            let is_ours =
                inner.symlink_metadata().is_ok_and(|it| it.uid() == 0 || Some(it.uid()) == caller());
            let around = about(outer)?;
            if !is_closed(&own) || !(is_closed(&around) || (is_ours && around.mode() & STICKY != 0)) {
                let open = if is_closed(&own) { outer } else { &directory };
                let problem = Problem::error(format!("other users can write {}", open.display()));
                return Err(
                    problem.hint("the shared history needs directories that only their owners can write")
                );
            }
        }
        Ok(Self { path: directory.join(file_name(cluster)), owner: own.uid(), mode: 0o644 })
    }

    /// The dump and the time since it was stored, if only root or the owner can have written it.
    pub fn read(&self) -> Option<(Dump, Duration)> {
        // This follows no link, and opens no pipe.
        self.path.symlink_metadata().ok().filter(Metadata::is_file)?;
        let file = File::open(&self.path).ok()?;
        let about = file.metadata().ok().filter(|it| is_closed(it) && [0, self.owner].contains(&it.uid()))?;
        // A file server's clock may be a little ahead.
        let age = about.modified().ok()?.elapsed().unwrap_or_else(|ahead| ahead.duration());
        Some((Dump::from_file(input::read_bounded(file, about.len(), input::MAX_BYTES).ok()?)?, age))
    }

    /// Readers see the old file or the new one, whole.
    pub fn write(&self, dump: &Dump) -> Result<()> {
        let write = || {
            let mut draft = NamedTempFile::new_in(self.path.parent().unwrap_or(&self.path))?;
            draft.write_all(dump.first_line().as_bytes())?;
            draft.write_all(&dump.text)?;
            draft.as_file().set_permissions(Permissions::from_mode(self.mode))?;
            draft.persist(&self.path).map(drop).map_err(io::Error::from)
        };
        write().map_err(|error| Problem::io("write", &self.path, &error))
    }

    pub fn remove(&self) -> Result<()> {
        match fs::remove_file(&self.path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(Problem::io("remove", &self.path, &error))
            }
            _ => Ok(()),
        }
    }
}

fn file_name(cluster: &str) -> String {
    cluster.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_") + ".sacct"
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute())
}

fn caller() -> Option<u32> {
    fs::metadata("/proc/self").ok().map(|it| it.uid())
}

fn is_closed(about: &Metadata) -> bool {
    about.mode() & WRITABLE_BY_OTHERS == 0
}
