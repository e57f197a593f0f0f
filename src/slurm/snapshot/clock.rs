//! Reads the times in a snapshot, and learns from them when it was taken.

use super::raw::{Format, RecordKind};
use super::record::Record;
use crate::model::{Seconds, Time};
use crate::problem::Result;
use crate::slurm::key_value::find_blank_or;
use crate::slurm::units::{Parsed, is_among, quoted};
use crate::slurm::zone::Zone;

const AS_PRINTED: &str = "a full date and time; print it without SLURM_TIME_FORMAT";

/// Parses timestamps, and remembers the latest one that lies in the past.
#[derive(Clone, Copy)]
pub struct SnapshotClock {
    pub zone: Zone,
    /// The time that `now` stands for in a scenario, once it is known.
    pub now: Option<Time>,
    /// The snapshot was taken no earlier than this.
    pub latest: Option<Time>,
}

impl SnapshotClock {
    #[inline(always)]
    pub fn time(&self, record: &Record, key: &str) -> Result<Option<Time>> {
        Ok(self.readings(record, key)?.map(|(first, _)| first))
    }

    /// Reads a time that lies in the past, and so helps to date the snapshot.
    #[inline(always)]
    pub fn past(&mut self, record: &Record, key: &str) -> Result<Option<Time>> {
        let time = self.time(record, key)?;
        self.has_passed(time);
        Ok(time)
    }

    pub fn has_passed(&mut self, time: Option<Time>) {
        self.latest = self.latest.max(time);
    }

    /// Reads `StartTime` and `EndTime`. A time is ambiguous in the hour when clocks go back, so this picks
    /// the two readings that lie `length` apart, or else the longest span, which is the safe one.
    pub fn span(&self, record: &Record, length: Option<Seconds>) -> Result<(Option<Time>, Option<Time>)> {
        let (starts, ends) = (self.readings(record, "StartTime")?, self.readings(record, "EndTime")?);
        let exact = starts.zip(ends).zip(length).and_then(|((starts, ends), length)| {
            let fits = |start: &Time| [ends.0, ends.1].contains(&(start + length));
            let start = [starts.0, starts.1].into_iter().find(fits)?;
            Some((Some(start), Some(start + length)))
        });
        Ok(exact.unwrap_or((starts.map(|starts| starts.0), ends.map(|ends| ends.1))))
    }

    #[inline(always)]
    fn readings(&self, record: &Record, key: &str) -> Result<Option<(Time, Time)>> {
        let readings = record.parse(key, |text| match self.zone.readings(text) {
            _ if record.raw.format == Format::Scontrol && is_part_of_a_time(text, record) => {
                Err(format!("{} is not {AS_PRINTED}", quoted(text)))
            }
            Some(readings) => Ok(readings),
            None => self.relative(text, record.is_scenario()).map(|time| (time, time)),
        })?;
        // JSON has 0 for a time that is not set.
        Ok(readings.filter(|(first, _)| *first > 0))
    }

    #[cold]
    fn relative(&self, text: &str, is_scenario: bool) -> Parsed<Time> {
        if is_among(text, &["UNLIMITED", "INFINITE"]) {
            return Ok(0);
        }
        let expected = match is_scenario {
            true => "a time such as 2026-01-31T09:00:00 or now-1hour",
            false => AS_PRINTED,
        };
        let time = self.now.and_then(|now| self.zone.parse_from(now, text));
        time.ok_or_else(|| format!("{} is not {expected}", quoted(text)))
    }
}

/// Detects what a site's `SLURM_TIME_FORMAT` leaves in a field and would pass for a time: a date alone, a
/// number that is not Unix seconds, or the first word of several.
#[inline(always)]
fn is_part_of_a_time(text: &str, record: &Record) -> bool {
    if record.raw.kind == RecordKind::Timestamp || !text.starts_with(|next: char| next.is_ascii_digit()) {
        return false;
    }
    let document = record.raw.document;
    let rest = document.offset_of(text).and_then(|at| document.text[at + text.len()..].strip_prefix(' '));
    let goes_on = rest.is_some_and(|rest| {
        let end = find_blank_or(rest.as_bytes(), b'=');
        end > 0 && !rest[end..].starts_with('=')
    });
    // These lengths are those of a day of the month, and of dates without separators.
    let is_unix_time =
        || !matches!(text.len(), 1 | 2 | 6 | 8 | 11..) && text.bytes().all(|byte| byte.is_ascii_digit());
    goes_on || !(text.as_bytes().get(13) == Some(&b':') || is_unix_time() || text == "0")
}
