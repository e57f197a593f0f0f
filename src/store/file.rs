//! The state file: a format number, a checksum and the state, replaced whole.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

use super::Stored;
use crate::problem::{Problem, Result};

const FORMAT: u64 = 1;
const MAX_BYTES: u64 = 64 << 20;

/// `None` when there is no such file.
pub fn read(path: &Path) -> Result<Option<Stored>> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)) {
        Ok(_) => decode(&bytes).map(Some).map_err(|problem| problem.in_file(path.display())),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Problem::io("read", path, &error)),
    }
}

pub fn write(path: &Path, state: &Stored) -> Result<()> {
    encode(state).and_then(|bytes| replace(path, &bytes)).map_err(|error| Problem::io("write", path, &error))
}

pub fn decode(bytes: &[u8]) -> Result<Stored> {
    if bytes.len() as u64 > MAX_BYTES {
        return Err(damaged(format_args!("it is larger than {} MiB", MAX_BYTES >> 20)));
    }
    let text = without_bom(bytes);
    let document: Value =
        serde_json::from_slice(text).map_err(|error| damaged(&error).at_line(error.line()))?;
    match document["format"].as_u64() {
        Some(FORMAT) => {}
        Some(newer) if newer > FORMAT => {
            return Err(Problem::error(format!(
                "the store has format {newer}, newer than this hetplan's {FORMAT}"
            ))
            .hint("use the newer hetplan that wrote it, or name another folder with --state"));
        }
        _ => return Err(damaged("it has no format number")),
    }
    if document["crc32"].as_u64() != Some(checksum(&document["state"]).into()) {
        return Err(damaged("its checksum does not match"));
    }
    Stored::deserialize(&document["state"]).map_err(damaged)
}

pub fn encode(state: &Stored) -> io::Result<Vec<u8>> {
    let state = serde_json::to_value(state)?;
    let mut bytes =
        serde_json::to_vec(&json!({"format": FORMAT, "crc32": checksum(&state), "state": state}))?;
    bytes.push(b'\n');
    match bytes.len() as u64 > MAX_BYTES {
        true => Err(ErrorKind::FileTooLarge.into()),
        false => Ok(bytes),
    }
}

pub fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

/// Over the compact form, so that a file still opens after a change of layout or line ends.
fn checksum(state: &Value) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(state.to_string().as_bytes());
    crc.sum()
}

fn damaged(how: impl std::fmt::Display) -> Problem {
    Problem::error(format!("the store is damaged: {how}")).hint(
        "move the file aside to start afresh; if `hetplan run` used it, do `hetplan release --all` first",
    )
}

/// Replaces a file so that a reader, even after a crash, finds the old content or the new.
/// One process at a time may do so: the draft has a fixed name, so that crashes leave no litter.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut draft = path.as_os_str().to_owned();
    draft.push(".new");
    let _ = fs::remove_file(&draft);
    let written = create(Path::new(&draft), 0o666).and_then(|mut file| {
        file.write_all(content)?;
        file.sync_all()
    });
    if let Err(error) = written.and_then(|()| fs::rename(&draft, path)) {
        let _ = fs::remove_file(&draft);
        return Err(error);
    }
    File::open(folder_of(path))?.sync_all()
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

/// What root makes goes to the folder's owner, or `sudo hetplan pause` would lock the service out.
fn create(path: &Path, mode: u32) -> io::Result<File> {
    let file = File::options().read(true).append(true).create_new(true).mode(mode).open(path)?;
    let folder = fs::metadata(folder_of(path))?;
    // Nobody else may give a file away.
    let _ = fchown(&file, Some(folder.uid()), Some(folder.gid()));
    Ok(file)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
