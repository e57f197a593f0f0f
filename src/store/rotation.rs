//! Finds the files into which a log has been rotated, such as `events.jsonl.1` or `events.jsonl-20260131.gz`.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::log_file::{FirstEvent, LogFile, Query};
use crate::problem::{Level, Problem};

/// The compressed forms that logrotate may be told to write, and that hetplan does not read.
const OTHER_COMPRESSIONS: [&str; 5] = [".bz2", ".lz4", ".xz", ".zip", ".zst"];

/// A rotated file. It is not kept open, because there may be thousands.
pub(super) struct Rotated {
    pub path: PathBuf,
    pub first: FirstEvent,
}

impl Rotated {
    pub fn open(&self) -> io::Result<LogFile> {
        let same = LogFile::open(&self.path)?.filter(|file| file.first.as_ref() == Some(&self.first));
        same.ok_or_else(|| io::Error::other("it was rotated just now; ask again"))
    }
}

/// The rotated files of `log` that the query needs, oldest first. Their first events order them, because their
/// names may count up or down, and a copy changes their dates.
pub(super) fn files_before(
    log: &Path,
    current: Option<&LogFile>,
    query: Query,
    warnings: &mut Vec<Problem>,
) -> Vec<Rotated> {
    let newest = current.and_then(|file| file.first.as_ref());
    if newest.is_some_and(|first| query.begins_after(first.time)) {
        return Vec::new();
    }
    let mut files: Vec<Rotated> = Vec::new();
    for path in paths_beside(log) {
        match look_into(path) {
            // While a file is being compressed or copied, it is there twice.
            Ok(Some(file))
                if newest == Some(&file.first) || files.iter().any(|it| it.first == file.first) => {}
            Ok(file) => files.extend(file),
            Err(problem) => warnings.push(Problem { level: Level::Warning, ..problem }),
        }
    }
    files.sort_by_cached_key(|it| (it.first.time, fs::metadata(&it.path).and_then(|it| it.modified()).ok()));
    let oldest_needed = files.iter().rposition(|file| query.begins_after(file.first.time));
    files.split_off(oldest_needed.unwrap_or(0))
}

/// The names that continue that of `log` with a number or a date, each before its compressed form.
fn paths_beside(log: &Path) -> Vec<PathBuf> {
    let is_rotated = |path: &PathBuf| {
        let suffix = path.file_name()?.to_str()?.strip_prefix(log.file_name()?.to_str()?)?;
        let mut compressions = OTHER_COMPRESSIONS.iter().chain(&[".gz"]);
        let stamp = compressions.find_map(|it| suffix.strip_suffix(it)).unwrap_or(suffix);
        Some(!suffix.is_empty() && stamp.chars().all(|it| it.is_ascii_digit() || ".-_T:".contains(it)))
    };
    let entries = log.parent().and_then(|directory| fs::read_dir(directory).ok()).into_iter().flatten();
    let mut paths =
        Vec::from_iter(entries.flatten().map(|it| it.path()).filter(|it| is_rotated(it) == Some(true)));
    paths.sort();
    paths
}

/// Returns `None` for a file that is empty or gone.
fn look_into(path: PathBuf) -> Result<Option<Rotated>, Problem> {
    if OTHER_COMPRESSIONS.iter().any(|it| path.to_string_lossy().ends_with(it)) {
        let problem = Problem::error("its events are left out, because it is not compressed with gzip");
        return Err(problem.in_file(path.display()).hint("unpack it"));
    }
    let file = LogFile::open(&path).map_err(|error| Problem::io("read", &path, &error))?;
    match file.and_then(|file| file.first) {
        None if fs::metadata(&path).is_ok_and(|it| it.len() > 0)
            && path.extension() != Some("gz".as_ref()) =>
        {
            Err(Problem::error("no line of it is an event").in_file(path.display()))
        }
        first => Ok(first.map(|first| Rotated { path, first })),
    }
}
