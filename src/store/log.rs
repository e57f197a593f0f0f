//! Reads and appends to a log of events, a file of JSON Lines.

use std::io::{self, Write};
use std::marker::PhantomData;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::event::Event;
use super::file;
use super::log_file::{LogFile, Query};
use super::rotation;
use crate::model::Time;
use crate::problem::{Level, Problem, Result};

/// A log whose events are of the kinds `K`, with the files into which it has been rotated.
#[derive(Debug)]
pub struct Log<K> {
    path: PathBuf,
    kinds: PhantomData<K>,
}

/// What a reading of the log has found besides events.
#[derive(Debug, Default)]
pub struct Reading {
    /// The time of the first event of the oldest file that was looked at.
    pub begins_at: Option<Time>,
    /// The lines and files that could not be read.
    pub warnings: Vec<Problem>,
}

impl<K: Serialize + DeserializeOwned> Log<K> {
    pub(super) fn at(path: PathBuf) -> Self {
        Self { path, kinds: PhantomData }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file is opened for each call, so that it can be renamed at any time.
    pub fn append(&self, events: &[Event<K>]) -> Result<()> {
        append(&self.path, events).map_err(|error| Problem::io("append to", &self.path, &error))
    }

    /// Hands the events of the query to `visit`, oldest first. Only the current file must be readable.
    pub fn read(&self, query: Query, mut visit: impl FnMut(Event<K>)) -> Result<Reading> {
        let unreadable = |error| Problem::io("read", &self.path, &error);
        // It is opened first and stays open, so that a rotation meanwhile hides nothing.
        let current = LogFile::open(&self.path).map_err(unreadable)?;
        let mut warnings = Vec::new();
        let rotated = rotation::files_before(&self.path, current.as_ref(), query, &mut warnings);
        let mut begins_at = rotated.first().map(|oldest| oldest.first.time);
        for rotated in rotated {
            match rotated.open().and_then(|file| file.read(query, &mut visit)) {
                Ok(skipped) => warnings.extend(skipped),
                Err(error) => {
                    warnings.push(Problem {
                        level: Level::Warning,
                        ..Problem::io("read", &rotated.path, &error)
                    });
                }
            }
        }
        if let Some(current) = current {
            begins_at = begins_at.or(current.first.as_ref().map(|first| first.time));
            warnings.extend(current.read(query, &mut visit).map_err(unreadable)?);
        }
        Ok(Reading { begins_at, warnings })
    }
}

fn append<K: Serialize>(path: &Path, events: &[Event<K>]) -> io::Result<()> {
    let mut file = file::open(path, 0o666)?;
    let mut last = [b'\n'];
    if let Some(end) = file.metadata()?.len().checked_sub(1) {
        file.read_exact_at(&mut last, end)?;
    }
    // A line that a crash cut short must not swallow the next.
    let mut lines = if last == [b'\n'] { Vec::new() } else { vec![b'\n'] };
    for event in events {
        serde_json::to_writer(&mut lines, event)?;
        lines.push(b'\n');
    }
    file.write_all(&lines)?;
    file.sync_data()
}
