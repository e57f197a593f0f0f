//! Reads the times in a snapshot, and learns from them when it was taken.

use super::record::Record;
use crate::model::{Seconds, Time};
use crate::problem::Result;
use crate::slurm::units::{Parsed, is_among, quoted};
use crate::slurm::zone::Zone;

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
            false => "a full date and time; print it without SLURM_TIME_FORMAT",
        };
        let time = self.now.and_then(|now| self.zone.parse_from(now, text));
        time.ok_or_else(|| format!("{} is not {expected}", quoted(text)))
    }
}
