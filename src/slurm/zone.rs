//! Reads and prints times as Slurm does: in local time, without naming the zone.

use chrono::{DateTime, FixedOffset, Local, MappedLocalTime, NaiveDate, NaiveDateTime, Offset, TimeZone};
use chrono_tz::Tz;

use crate::model::{Seconds, Time};

const DAY: Seconds = 86_400;
/// The last second of the year 9999, past which no time can be written down.
pub const LAST_TIME: Time = 253_402_300_799;

/// The time zone in which Slurm's times are read and printed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Zone {
    #[default]
    Utc,
    Named(Tz),
    Fixed(FixedOffset),
    /// This machine's rules, where they have no name: a POSIX `$TZ`, or a copied /etc/localtime.
    Unnamed,
}

impl Zone {
    /// The zone of `$TZ`, else the system's.
    pub fn local() -> Self {
        match std::env::var("TZ").ok().or_else(|| iana_time_zone::get_timezone().ok()) {
            Some(name) if name.is_empty() => Self::Utc,
            // A bare offset means nothing in `$TZ`.
            Some(name) if !name.starts_with(['+', '-']) => Self::named(&name).unwrap_or(Self::Unnamed),
            _ => Self::Unnamed,
        }
    }

    /// Reads `UTC`, `Europe/Oslo` or `+01:00`.
    pub fn named(name: &str) -> Option<Self> {
        match name.trim_start_matches(':') {
            "UTC" | "UTC0" | "Etc/UTC" | "utc" => Some(Self::Utc),
            offset if offset.starts_with(['+', '-']) => offset.parse().ok().map(Self::Fixed),
            name => name.parse().ok().map(Self::Named).or_else(|| {
                let same = |zone: &&Tz| zone.name().eq_ignore_ascii_case(name);
                chrono_tz::TZ_VARIANTS.iter().find(same).copied().map(Self::Named)
            }),
        }
    }

    /// A name that [`Zone::named`] reads. A zone without one gives its offset at `time`.
    pub fn name(&self, time: Time) -> String {
        match self {
            Self::Utc => "UTC".into(),
            Self::Named(zone) => zone.name().into(),
            Self::Fixed(_) | Self::Unnamed => self.offset(time).to_string(),
        }
    }

    /// How far the zone is ahead of UTC at `time`.
    pub fn utc_offset(&self, time: Time) -> Seconds {
        self.offset(time).local_minus_utc().into()
    }

    /// Lists the daylight saving changes in the `days` after `start`. Each is the first `start + n days`
    /// that it affects, with the seconds to add from then on to keep the local time of `start`.
    pub fn changes(&self, start: Time, days: i64) -> Vec<(Time, Seconds)> {
        let shift = |time: Time| (time, self.times_at(naive(time + self.utc_offset(start))).0 - time);
        let mut changes: Vec<_> = (1..=days).map(|day| shift(start + day * DAY)).collect();
        changes.dedup_by_key(|&mut (_, shift)| shift);
        changes
    }

    fn offset(&self, time: Time) -> FixedOffset {
        let utc = naive(time);
        match self {
            Self::Utc => chrono::Utc.fix(),
            Self::Named(zone) => zone.offset_from_utc_datetime(&utc).fix(),
            Self::Fixed(offset) => *offset,
            Self::Unnamed => Local.offset_from_utc_datetime(&utc),
        }
    }

    /// `2026-01-01T09:30:00`, or `Unknown` for a time that never comes.
    pub fn format(&self, time: Time) -> String {
        if !(0..=LAST_TIME - DAY).contains(&time) {
            return "Unknown".into();
        }
        // A table has a time in every row, and this is several times as fast as a pattern.
        let mut text = naive(time).and_utc().with_timezone(&self.offset(time)).to_rfc3339();
        text.truncate("YYYY-MM-DDTHH:MM:SS".len());
        text
    }

    /// Formats by a valid strftime pattern.
    pub fn format_as(&self, time: Time, pattern: &str) -> String {
        naive(time).and_utc().with_timezone(&self.offset(time)).format(pattern).to_string()
    }

    /// Reads Unix seconds, RFC 3339, or Slurm's `YYYY-MM-DD[THH:MM[:SS]]`. In the hour that
    /// repeats when clocks go back, it gives the first.
    pub fn parse(&self, text: &str) -> Option<Time> {
        self.readings(text).map(|(first, _)| first)
    }

    /// Returns the earlier and the later time that `text` may mean. They differ only when clocks go back.
    pub fn readings(&self, text: &str) -> Option<(Time, Time)> {
        let readings = match parse_local_time(text.as_bytes()) {
            Some((wall, [])) => self.times_at(wall),
            Some((wall, [b'Z' | b'z'])) => Self::Utc.times_at(wall),
            Some(_) => {
                let with_offset = DateTime::parse_from_rfc3339(text)
                    .or_else(|_| DateTime::parse_from_str(text, "%Y-%m-%dT%H:%M:%S%#z"));
                with_offset.ok().map(|time| (time.timestamp(), time.timestamp()))?
            }
            None => text.strip_prefix("uts").unwrap_or(text).parse().ok().map(|time| (time, time))?,
        };
        (0..=LAST_TIME).contains(&readings.0).then_some(readings)
    }

    /// Also reads `now`, `now-1hour`, `now+90`, and `14:30` on the day of `now`.
    pub fn parse_from(&self, now: Time, text: &str) -> Option<Time> {
        match from_now(text) {
            Some(shift) => now.checked_add(shift).filter(|time| (0..=LAST_TIME).contains(time)),
            None => self.parse(text).or_else(|| self.parse(&(self.format_as(now, "%Y-%m-%dT") + text))),
        }
    }

    fn times_at(&self, wall: NaiveDateTime) -> (Time, Time) {
        let as_utc = wall.and_utc().timestamp();
        let offsets = match self {
            Self::Utc => return (as_utc, as_utc),
            Self::Named(zone) => zone.offset_from_local_datetime(&wall).map(|offset| offset.fix()),
            Self::Fixed(offset) => MappedLocalTime::Single(*offset),
            Self::Unnamed => Local.offset_from_local_datetime(&wall),
        };
        let to_time = |offset: FixedOffset| as_utc - Seconds::from(offset.local_minus_utc());
        let (one, other) = match offsets {
            MappedLocalTime::Single(offset) => (offset, offset),
            MappedLocalTime::Ambiguous(one, other) => (one, other),
            // The clocks skipped this time: read it as if they had not, as mktime does.
            MappedLocalTime::None => (self.offset(as_utc - DAY), self.offset(as_utc - DAY)),
        };
        (to_time(one).min(to_time(other)), to_time(one).max(to_time(other)))
    }
}

fn naive(time: Time) -> NaiveDateTime {
    DateTime::from_timestamp(time.clamp(0, LAST_TIME), 0).unwrap_or_default().naive_utc()
}

/// Reads a leading `YYYY-MM-DD[THH:MM[:SS]]`, and returns what follows it.
fn parse_local_time(text: &[u8]) -> Option<(NaiveDateTime, &[u8])> {
    let pair = |at: usize| match text.get(at..at + 2)? {
        [tens @ b'0'..=b'9', units @ b'0'..=b'9'] => Some(u32::from((tens - b'0') * 10 + (units - b'0'))),
        _ => None,
    };
    let after = |mark: u8, at: usize| (text.get(at) == Some(&mark)).then(|| pair(at + 1)).flatten();
    let year = pair(0)? * 100 + pair(2)?;
    let date = NaiveDate::from_ymd_opt(year as i32, after(b'-', 4)?, after(b'-', 7)?)?;
    if !matches!(text.get(10), Some(b'T' | b't' | b' ')) {
        return Some((date.and_hms_opt(0, 0, 0)?, &text[10..]));
    }
    let (second, length) = after(b':', 16).map_or((0, 16), |second| (second, 19));
    Some((date.and_hms_opt(pair(11)?, after(b':', 13)?, second)?, &text[length..]))
}

/// Returns the offset in seconds of `now`, `now-1hour` or `now+90`.
fn from_now(text: &str) -> Option<Seconds> {
    const UNITS: [(&str, Seconds); 5] =
        [("seconds", 1), ("minutes", 60), ("hours", 3600), ("days", DAY), ("weeks", 7 * DAY)];
    let shift = text.get(..3).filter(|word| word.eq_ignore_ascii_case("now")).map(|_| &text[3..])?;
    if shift.is_empty() {
        return Some(0);
    }
    let count = shift.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    let unit = shift[count.len()..].to_ascii_lowercase();
    let (_, length) = UNITS.iter().find(|(name, _)| name.starts_with(&unit))?;
    count.starts_with(['+', '-']).then(|| count.parse::<Seconds>().ok()?.checked_mul(*length)).flatten()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::NEVER;

    const NEW_YEAR: Time = 1_767_225_600;

    fn oslo() -> Zone {
        Zone::named("Europe/Oslo").unwrap()
    }

    #[test]
    fn every_spelling_of_a_time_agrees() {
        let spellings = [
            "1767225600",
            "uts1767225600",
            "2026-01-01T01:00:00",
            "2026-01-01 01:00",
            "2026-01-01T00:00:00Z",
            "2026-01-01T00:00:00.25Z",
            "2025-12-31T19:00:00-05:00",
            "2025-12-31T19:00:00-0500",
        ];
        for text in spellings {
            assert_eq!(oslo().parse(text), Some(NEW_YEAR), "{text}");
        }
        assert_eq!(Zone::Utc.parse("2026-01-01"), Some(NEW_YEAR));
        assert_eq!(oslo().format(NEW_YEAR), "2026-01-01T01:00:00");
    }

    #[test]
    fn nonsense_and_overflow_are_no_times() {
        let texts = ["", "Unknown", "2026-02-30", "2026-01-01T25:00", "2026-01-01T01", "-5", "2026-01-01x"];
        let far = ["9223372036854775807", "now+9223372036854775807", "now+99999999999999weeks", "now5", "né"];
        for text in texts.into_iter().chain(far) {
            assert_eq!(oslo().parse_from(NEW_YEAR, text), None, "{text}");
        }
        assert_eq!(oslo().format(NEVER), "Unknown");
        assert_eq!(oslo().format(Time::MIN), "Unknown");
    }

    #[test]
    fn daylight_saving_repeats_one_hour_and_skips_another() {
        let utc = |text| Zone::Utc.parse(text).unwrap();
        let repeated = oslo().readings("2026-10-25T02:30:00");
        assert_eq!(repeated, Some((utc("2026-10-25T00:30"), utc("2026-10-25T01:30"))));
        assert_eq!(oslo().parse("2026-03-29T02:30:00"), Some(utc("2026-03-29T01:30")));
    }

    #[test]
    fn times_count_from_now() {
        for (text, shift) in [("now", 0), ("NOW-1Hour", -3600), ("now+90", 90), ("now+2min", 120)] {
            assert_eq!(Zone::Utc.parse_from(NEW_YEAR, text), Some(NEW_YEAR + shift), "{text}");
        }
    }

    #[test]
    fn a_zone_is_found_again_by_its_name() {
        for zone in [Zone::Utc, oslo(), Zone::named("-03:30").unwrap()] {
            assert_eq!(Zone::named(&zone.name(NEW_YEAR)), Some(zone));
        }
        assert_eq!(Zone::named("europe/oslo"), Some(oslo()));
        assert_eq!(Zone::named("Europe/Atlantis"), None);
    }
}
