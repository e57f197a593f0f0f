//! The state file: a format number, a checksum and the state, replaced whole.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

use super::file::replace_if;
use super::state::StoredState;
use crate::input;
use crate::problem::{Problem, Result};

const FORMAT: u64 = 1;
const MAX_BYTES: u64 = 64 << 20;

/// `None` when there is no such file.
pub fn read(path: &Path) -> Result<Option<StoredState>> {
    match File::open(path).and_then(|file| input::read_bounded(file, 0, MAX_BYTES)) {
        Ok(bytes) => decode(&bytes).map(Some).map_err(|problem| problem.in_file(path.display())),
        Err(error) if error.kind() == ErrorKind::FileTooLarge => Err(damaged(error).in_file(path.display())),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Problem::io("read", path, &error)),
    }
}

/// `may_write` is asked just before the file is replaced.
pub fn write(path: &Path, state: &StoredState, may_write: impl Fn() -> Result<()>) -> Result<()> {
    let may_write = || may_write().map_err(|problem| io::Error::other(problem.cause));
    let written = encode(state).and_then(|bytes| replace_if(path, &bytes, may_write));
    written.map_err(|error| Problem::io("write", path, &error))
}

pub fn decode(bytes: &[u8]) -> Result<StoredState> {
    let text = input::decode(bytes);
    let document: Value =
        serde_json::from_str(&text).map_err(|error| damaged(&error).at_line(error.line()))?;
    match document["format"].as_u64() {
        Some(FORMAT) => {}
        Some(newer) if newer > FORMAT => {
            return Err(Problem::error(format!(
                "the state file has format {newer}, newer than this hetplan's {FORMAT}"
            ))
            .hint("use the newer hetplan that wrote it, or name another directory with --state"));
        }
        _ => return Err(damaged("it has no format number")),
    }
    if document["crc32"].as_u64() != Some(checksum(&document["state"]).into()) {
        return Err(damaged("its checksum does not match"));
    }
    let mut state = StoredState::deserialize(&document["state"]).map_err(damaged)?;
    state.clamp_times();
    Ok(state)
}

pub fn encode(state: &StoredState) -> io::Result<Vec<u8>> {
    let state = serde_json::to_value(state)?;
    let mut bytes =
        serde_json::to_vec(&json!({"format": FORMAT, "crc32": checksum(&state), "state": state}))?;
    bytes.push(b'\n');
    match bytes.len() as u64 > MAX_BYTES {
        true => Err(ErrorKind::FileTooLarge.into()),
        false => Ok(bytes),
    }
}

/// Sums the compact JSON, so that a file still opens after a change of indentation or line ends.
fn checksum(state: &Value) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(state.to_string().as_bytes());
    crc.sum()
}

fn damaged(how: impl std::fmt::Display) -> Problem {
    Problem::error(format!("the state file is damaged: {how}")).hint(
        "move the file aside to start afresh; if `hetplan run` used it, do `hetplan release --all` first",
    )
}
