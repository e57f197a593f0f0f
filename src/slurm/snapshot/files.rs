//! Reads the files, folders and standard input that were named as a snapshot.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;

use super::Reply;
use crate::problem::{Problem, Result};
use crate::slurm::client::{MAX_REPLY, read_bounded};

/// Slurm's most repetitive output shrinks some 150 times.
const MAX_EXPANSION: u64 = 500;
/// Any gzipped file may expand this far.
const SMALL: u64 = 64 << 20;

/// A file's content, and whether the user named the file itself rather than its folder.
pub struct Input {
    pub reply: Reply,
    pub named: bool,
}

pub fn read(paths: &[PathBuf]) -> Result<Vec<Input>> {
    let mut inputs = Vec::new();
    for path in paths {
        if path == Path::new("-") {
            let reply = reply(Path::new("standard input"), io::stdin().lock(), 0)?;
            inputs.push(Input { reply, named: true });
        } else if path.is_dir() {
            read_folder(path, &mut inputs)?;
        } else {
            inputs.push(Input { reply: file(path)?, named: true });
        }
    }
    Ok(inputs)
}

fn read_folder(folder: &Path, inputs: &mut Vec<Input>) -> Result<()> {
    let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.map_err(|error| Problem::io("read", folder, &error))?;
    paths.sort();
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        // A conf has a scenario's keys and a README may quote records, so content cannot tell these.
        let is_other = name.starts_with('.')
            || name.starts_with("readme")
            || name.contains(".conf.")
            || [".conf", ".md", "~"].iter().any(|end| name.ends_with(end));
        // A dangling link is reported; a folder or a pipe is not ours to open.
        if !is_other && (path.is_file() || !path.exists()) {
            inputs.push(Input { reply: file(&path)?, named: false });
        }
    }
    Ok(())
}

pub fn file(path: &Path) -> Result<Reply> {
    let file = File::open(path).map_err(|error| Problem::io("read", path, &error))?;
    let length = file.metadata().map_or(0, |metadata| metadata.len());
    reply(path, file, length)
}

fn reply(path: &Path, mut source: impl Read, length: u64) -> Result<Reply> {
    let failed = |doing| move |error| Problem::io(doing, path, &error);
    // An endless source of zeros is refused by its start, not by its size.
    let mut start = Vec::new();
    source.by_ref().take(8).read_to_end(&mut start).map_err(failed("read"))?;
    let limit = if start == [0; 8] { 8 } else { u64::MAX };
    let mut bytes = read_bounded(start.chain(source).take(limit), length.min(limit), MAX_REPLY)
        .map_err(failed("read"))?;
    if let [0x1f, 0x8b, .., a, b, c, d] = bytes[..] {
        let limit = (bytes.len() as u64 * MAX_EXPANSION).clamp(SMALL, MAX_REPLY);
        let stated = u64::from(u32::from_le_bytes([a, b, c, d]));
        let expected = if stated <= limit { stated } else { 0 };
        bytes = read_bounded(MultiGzDecoder::new(&bytes[..]), expected, limit).map_err(failed("unpack"))?;
    }
    Ok(Reply { name: path.display().to_string(), bytes })
}
