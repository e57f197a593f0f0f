//! Reads and appends to the event log, a file of JSON Lines.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::event::Event;
use super::file;
use crate::input;
use crate::model::NEVER;

const MAX_LINE: u64 = 16 << 20;

/// The events of a log, oldest first.
#[derive(Debug, Default)]
pub struct EventLog {
    pub events: Vec<Event>,
    /// The numbers of the lines that are not events, such as one that a crash cut short.
    pub unreadable_lines: Vec<usize>,
}

impl EventLog {
    /// Those of `events` that the log does not contain.
    pub(super) fn lacks(&self, events: &[Event]) -> Vec<Event> {
        let is_logged = |event: &Event| self.events.iter().rev().any(|logged| logged == event);
        events.iter().filter(|event| !is_logged(event)).cloned().collect()
    }
}

pub(super) fn read(path: &Path) -> io::Result<EventLog> {
    let mut history = EventLog::default();
    let mut reader = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(history),
        opened => BufReader::new(opened?),
    };
    let mut line = Vec::new();
    for number in 1.. {
        line.clear();
        if reader.by_ref().take(MAX_LINE).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        if !line.ends_with(b"\n") {
            reader.skip_until(b'\n')?;
        }
        let text = input::decode(&line);
        match serde_json::from_str::<Event>(text.trim_ascii()) {
            Ok(event) if (0..NEVER).contains(&event.time) => history.events.push(event),
            _ if text.trim_ascii().is_empty() => {}
            _ => history.unreadable_lines.push(number),
        }
    }
    Ok(history)
}

pub(super) fn append(path: &Path, events: &[Event]) -> io::Result<()> {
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
