//! The event log: JSON Lines, only ever appended to.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::model::{NEVER, Seconds, Time};

const MAX_LINE: u64 = 16 << 20;

/// Job ids and node lists are spelt as Slurm spells them, for other programs to read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub time: Time,
    #[serde(flatten)]
    pub what: Happening,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Happening {
    Committed(Decision),
    Repaired(Decision),
    Started {
        job: String,
        nodes: String,
        waited_s: Seconds,
    },
    Released {
        job: String,
        cause: String,
    },
    Signalled(Victim),
    /// Slurm had begun to preempt it.
    Adopted(Victim),
    Evicted {
        #[serde(flatten)]
        victim: Victim,
        fate: Fate,
        ran_s: Seconds,
    },
    /// It was chosen, and runs on after all.
    Spared(Victim),
    Paused {
        by: String,
    },
    Resumed {
        by: String,
        job: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub job: String,
    pub user: String,
    pub nodes: String,
    pub victims: Vec<String>,
    pub deadline: Time,
    /// What the planner saw: a folder inside the store.
    pub snapshot: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Victim {
    pub job: String,
    /// Each component's own numeric job id.
    pub records: Vec<u32>,
    pub user: String,
    pub nodes: String,
    pub cpus: u64,
    pub gpus: u64,
    pub for_job: Option<String>,
    pub asked_by: String,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    Requeued,
    Ended,
}

impl Happening {
    pub const KINDS: [&str; 10] = [
        "committed",
        "repaired",
        "started",
        "released",
        "signalled",
        "adopted",
        "evicted",
        "spared",
        "paused",
        "resumed",
    ];

    pub fn kind(&self) -> &'static str {
        Self::KINDS[match self {
            Self::Committed(_) => 0,
            Self::Repaired(_) => 1,
            Self::Started { .. } => 2,
            Self::Released { .. } => 3,
            Self::Signalled(_) => 4,
            Self::Adopted(_) => 5,
            Self::Evicted { .. } => 6,
            Self::Spared(_) => 7,
            Self::Paused { .. } => 8,
            Self::Resumed { .. } => 9,
        }]
    }
}

/// The events of a log, oldest first.
#[derive(Debug, Default)]
pub struct History {
    pub events: Vec<Event>,
    /// The numbers of the lines that are not events, such as one that a crash cut short.
    pub unreadable_lines: Vec<usize>,
}

impl History {
    /// Those of `events` that it does not hold.
    pub(super) fn lacks(&self, events: &[Event]) -> Vec<Event> {
        events.iter().filter(|event| !self.events.iter().rev().any(|held| held == *event)).cloned().collect()
    }
}

pub(super) fn read(path: &Path) -> io::Result<History> {
    let mut history = History::default();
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
        let text = super::file::without_bom(&line).trim_ascii();
        match serde_json::from_slice::<Event>(text) {
            Ok(event) if (0..NEVER).contains(&event.time) => history.events.push(event),
            _ if text.is_empty() => {}
            _ => history.unreadable_lines.push(number),
        }
    }
    Ok(history)
}

pub(super) fn append(path: &Path, events: &[Event]) -> io::Result<()> {
    let mut file = super::file::open(path, 0o666)?;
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
