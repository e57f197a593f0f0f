//! Creates and replaces files safely.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

/// Replaces a file so that a reader finds the old content or the new, even after a crash. Only one process
/// at a time may call it: the temporary file has a fixed name, so that crashes leave at most one behind.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    replace_if(path, content, || Ok(()))
}

/// Does the same, unless `may_write` fails at the last moment.
pub fn replace_if(path: &Path, content: &[u8], may_write: impl Fn() -> io::Result<()>) -> io::Result<()> {
    let temporary = draft_of(path);
    may_write()?;
    let _ = fs::remove_file(&temporary);
    let written = create(&temporary, 0o666).and_then(|mut file| {
        file.write_all(content)?;
        file.sync_all()
    });
    may_write()?;
    if let Err(error) = written.and_then(|()| fs::rename(&temporary, path)) {
        let _ = fs::remove_file(&temporary);
        return Err(error);
    }
    File::open(directory_of(path))?.sync_all()
}

pub fn draft_of(path: &Path) -> PathBuf {
    let mut draft = path.as_os_str().to_owned();
    draft.push(".new");
    draft.into()
}

/// Opens a file for reading and appending, and creates it with `mode` if need be.
pub fn open(path: &Path, mode: u32) -> io::Result<File> {
    match create(path, mode) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            File::options().read(true).append(true).open(path)
        }
        created => created,
    }
}

/// Gives the new file to the directory's owner. Otherwise `sudo hetplan pause` would lock the service out.
fn create(path: &Path, mode: u32) -> io::Result<File> {
    let file = File::options().read(true).append(true).create_new(true).mode(mode).open(path)?;
    let directory = fs::metadata(directory_of(path))?;
    // This fails for anybody but root, which does no harm.
    let _ = fchown(&file, Some(directory.uid()), Some(directory.gid()));
    Ok(file)
}

fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|directory| !directory.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
