//! Reads the files, directories and standard input that were named as a snapshot.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::document::Reply;
use crate::input;
use crate::problem::{Problem, Result};

/// Any gzipped file may unpack to this size.
const GZIP_ALLOWANCE: u64 = 64 << 20;

pub fn read_paths(paths: &[PathBuf]) -> Result<Vec<Reply>> {
    let mut inputs = Vec::new();
    for path in paths {
        if path == Path::new("-") {
            inputs.push(reply(Path::new("standard input"), io::stdin().lock(), 0)?);
        } else if path.is_dir() {
            read_directory(path, &mut inputs)?;
        } else {
            inputs.push(read_file(path)?);
        }
    }
    Ok(inputs)
}

fn read_directory(directory: &Path, inputs: &mut Vec<Reply>) -> Result<()> {
    let entries =
        fs::read_dir(directory).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.map_err(|error| Problem::io("read", directory, &error))?;
    paths.sort();
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        // These are skipped by name, because a conf or a README can look like a scenario.
        let is_other = name.starts_with('.')
            || name.starts_with("readme")
            || name.contains(".conf.")
            || [".conf", ".md", "~"].iter().any(|end| name.ends_with(end));
        // A dangling link is reported, but a subdirectory or a pipe is not opened.
        if !is_other && (path.is_file() || !path.exists()) {
            inputs.push(Reply { is_optional: true, ..read_file(&path)? });
        }
    }
    Ok(())
}

pub fn read_file(path: &Path) -> Result<Reply> {
    let file = File::open(path).map_err(|error| Problem::io("read", path, &error))?;
    let length = file.metadata().map_or(0, |metadata| metadata.len());
    reply(path, file, length)
}

fn reply(path: &Path, mut source: impl Read, length: u64) -> Result<Reply> {
    let failed = |doing| move |error| Problem::io(doing, path, &error);
    // Eight zero bytes are enough to refuse /dev/zero, without reading up to the size limit.
    let mut start = Vec::new();
    source.by_ref().take(8).read_to_end(&mut start).map_err(failed("read"))?;
    let limit = if start == [0; 8] { 8 } else { u64::MAX };
    let bytes = input::read_bounded(start.chain(source).take(limit), length.min(limit), input::MAX_BYTES);
    let bytes = input::unpack(bytes.map_err(failed("read"))?, GZIP_ALLOWANCE).map_err(failed("unpack"))?;
    Ok(Reply::new(path.display().to_string(), bytes))
}
