//! Reads one file of a log, and of that as little as it can.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use memchr::memmem::Finder;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::event::Event;
use crate::input;
use crate::model::{NEVER, Seconds, Time};
use crate::problem::Problem;

const MAX_LINE: u64 = 16 << 20;
/// The search for a time ends when it is within this many bytes.
const NEAR: u64 = 16 << 10;
/// How far an event's time may lie before that of an earlier line. A pass dates its events by its own beginning,
/// and a clock may be set back.
const DISORDER: Seconds = 3600;

/// Which events a reader needs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Query<'a> {
    pub since: Time,
    /// Lines without this text may be passed over, which is far quicker than parsing them.
    pub containing: &'a str,
}

impl Query<'_> {
    pub fn since(since: Time) -> Self {
        Self { since, containing: "" }
    }

    /// Whether an event of this time, and so all lines before it, are too old.
    pub(super) fn begins_after(self, time: Time) -> bool {
        time < self.since.saturating_sub(DISORDER)
    }
}

/// The first event of a file. It orders the files of a log, and tells whether two are copies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct FirstEvent {
    pub time: Time,
    line: Vec<u8>,
}

/// An open file of a log. It may be gzipped.
pub(super) struct LogFile {
    path: PathBuf,
    file: File,
    is_packed: bool,
    pub first: Option<FirstEvent>,
}

impl LogFile {
    /// Returns `None` if there is no such file.
    pub fn open(path: &Path) -> io::Result<Option<Self>> {
        let file = match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        let is_packed = path.extension().is_some_and(|extension| extension == "gz");
        let opened = Self { path: path.to_owned(), file, is_packed, first: None };
        let first = first_event(opened.lines_from(0)?)?;
        Ok(Some(Self { first, ..opened }))
    }

    /// Hands the events of the query to `visit`. Returns a warning if it met lines that are not events.
    pub fn read<K: DeserializeOwned>(
        &self,
        query: Query,
        visit: &mut impl FnMut(Event<K>),
    ) -> io::Result<Option<Problem>> {
        let (start, wanted) = (self.start_of(query)?, Finder::new(query.containing));
        let (mut lines, mut line) = (self.lines_from(start)?, Vec::new());
        let (mut number, mut first_skipped, mut skipped) = (0, None, 0);
        while next_line(&mut lines, &mut line)? {
            number += 1;
            let is_unwanted = |time| time < query.since || wanted.find(&line).is_none();
            if time_at_a_glance(&line).is_some_and(is_unwanted) {
                continue;
            }
            let text = input::decode(&line);
            match serde_json::from_str::<Event<K>>(text.trim_ascii()) {
                Ok(event) if (query.since.max(0)..NEVER).contains(&event.time) => visit(event),
                Ok(event) if (0..NEVER).contains(&event.time) => {}
                _ if text.trim_ascii().is_empty() => {}
                _ => (first_skipped, skipped) = (first_skipped.or(Some(number)), skipped + 1),
            }
        }
        let Some(number) = first_skipped else { return Ok(None) };
        let warning = Problem::warning(format!("lines that are not events were skipped: {skipped}"));
        Ok(Some(warning.in_file(self.path.display()).at_line(self.lines_before(start)? + number)))
    }

    /// An offset before the first event of the query, found by bisection.
    fn start_of(&self, query: Query) -> io::Result<u64> {
        let (mut low, mut high) = (0, if self.is_packed { 0 } else { self.file.metadata()?.len() });
        while high - low > NEAR {
            let middle = low.midpoint(high);
            match first_event(self.lines_from(middle)?.take(high - middle))? {
                Some(event) if query.begins_after(event.time) => low = middle,
                _ => high = middle,
            }
        }
        Ok(low)
    }

    /// The lines that begin after `offset`, or all lines for 0.
    fn lines_from(&self, offset: u64) -> io::Result<impl BufRead> {
        (&self.file).seek(SeekFrom::Start(offset))?;
        let source =
            if self.is_packed { input::unpack_stream(&self.file, MAX_LINE)? } else { Box::new(&self.file) };
        let mut lines = BufReader::with_capacity(NEAR as usize, source);
        if offset > 0 {
            lines.skip_until(b'\n')?;
        }
        Ok(lines)
    }

    /// How many lines `lines_from` leaves out.
    fn lines_before(&self, offset: u64) -> io::Result<usize> {
        let (mut before, mut count) = (self.lines_from(0)?.take(offset), usize::from(offset > 0));
        loop {
            let bytes = before.fill_buf()?;
            if bytes.is_empty() {
                return Ok(count);
            }
            let length = bytes.len();
            count += memchr::memchr_iter(b'\n', bytes).count();
            before.consume(length);
        }
    }
}

/// Reads a line, or the beginning of one that is too long. Returns false at the end.
fn next_line(lines: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    line.clear();
    if lines.take(MAX_LINE).read_until(b'\n', line)? as u64 == MAX_LINE && !line.ends_with(b"\n") {
        lines.skip_until(b'\n')?;
    }
    Ok(!line.is_empty())
}

fn first_event(mut lines: impl BufRead) -> io::Result<Option<FirstEvent>> {
    #[derive(Deserialize)]
    struct Dated {
        time: Time,
    }
    let mut line = Vec::new();
    while next_line(&mut lines, &mut line)? {
        if let Ok(Dated { time: time @ 0..NEVER }) = serde_json::from_str(&input::decode(&line)) {
            return Ok(Some(FirstEvent { time, line }));
        }
    }
    Ok(None)
}

/// The time of a line that begins and ends as hetplan writes it.
fn time_at_a_glance(line: &[u8]) -> Option<Time> {
    let rest = line.strip_prefix(br#"{"time":"#)?.strip_suffix(b"}\n")?;
    str::from_utf8(&rest[..memchr::memchr(b',', rest)?]).ok()?.parse().ok()
}
