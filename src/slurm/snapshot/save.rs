//! Saves replies as a snapshot directory.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use super::document::Reply;
use crate::model::Time;
use crate::problem::{Problem, Result};
use crate::slurm::zone::Zone;

/// Writes `replies` and their time to `directory`, which must be new or empty. It appears whole or not at
/// all, and only its owner may read it, because it shows every user's jobs.
pub fn save(directory: &Path, replies: &[Reply], now: Time, zone: Zone) -> Result<()> {
    let text = format!("Now={}Z TimeZone={}\n", Zone::Utc.format(now), zone.name(now));
    let timestamp = Reply::new("now", text);
    write_directory(directory, replies.iter().chain([&timestamp])).map_err(|error| match error.kind() {
        io::ErrorKind::DirectoryNotEmpty => Problem::error("the directory is not empty")
            .in_file(directory.display())
            .hint("name a new directory"),
        _ => Problem::io("write", directory, &error),
    })
}

fn write_directory<'a>(directory: &Path, replies: impl Iterator<Item = &'a Reply>) -> io::Result<()> {
    let directory = directory.canonicalize().or_else(|_| std::path::absolute(directory))?;
    let parent = directory.parent().ok_or(io::ErrorKind::DirectoryNotEmpty)?;
    fs::create_dir_all(parent)?;
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    let draft = tempfile::Builder::new().prefix(".snapshot").permissions(private).tempdir_in(parent)?;
    for reply in replies {
        let mut file = fs::File::create_new(draft.path().join(&reply.name))?;
        file.write_all(&reply.bytes)?;
        file.sync_all()?;
    }
    fs::rename(draft.path(), &directory)
}
