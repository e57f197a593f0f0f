//! Reads and prints lengths of time.

use nom::Parser;
use nom::character::complete::{char, u32 as field};
use nom::combinator::{all_consuming, opt};
use nom::sequence::{preceded, terminated};

use super::text::{is_among, quoted};
use crate::model::Seconds;

/// Slurm keeps a limit in 32 bits of minutes.
const LONGEST: Seconds = u32::MAX as Seconds * 60;

/// Reads `M`, `M:S`, `H:M:S`, `D-H`, `D-H:M` or `D-H:M:S`, to the second. `None` is unlimited.
pub fn duration(text: &str) -> Result<Option<Seconds>, String> {
    let text = text.trim();
    if is_among(text, &["UNLIMITED", "INFINITE", "-1"]) {
        return Ok(None);
    }
    let number = || field::<_, ()>.map(Seconds::from);
    let later = || opt(preceded(char(':'), number()));
    let mut fields = all_consuming((opt(terminated(number(), char('-'))), number(), later(), later()));
    let seconds = match fields.parse(text).map(|(_, fields)| fields) {
        Ok((None, minutes, seconds, None)) => minutes * 60 + seconds.unwrap_or(0),
        Ok((days, hours, minutes, seconds)) => {
            (days.unwrap_or(0) * 24 + hours) * 3600 + minutes.unwrap_or(0) * 60 + seconds.unwrap_or(0)
        }
        Err(_) => {
            let forms = "90 (minutes), 1:30:00, 2-12 (days-hours) or UNLIMITED";
            return Err(format!("{} is not a length of time such as {forms}", quoted(text)));
        }
    };
    match seconds <= LONGEST {
        true => Ok(Some(seconds)),
        false => Err(format!("{} is longer than any time that Slurm can store", quoted(text))),
    }
}

/// As `duration`, rounded up to the minutes in which Slurm keeps a limit.
pub fn time_limit(text: &str) -> Result<Option<Seconds>, String> {
    Ok(duration(text)?.map(|seconds| (seconds + 59) / 60 * 60))
}

/// Prints `[D-]HH:MM:SS`, as Slurm does. A negative length prints as zero.
pub fn format_duration(length: Seconds) -> String {
    let length = length.max(0);
    let (hours, minutes, seconds) = (length / 3600 % 24, length / 60 % 60, length % 60);
    match length / 86_400 {
        0 => format!("{hours:02}:{minutes:02}:{seconds:02}"),
        days => format!("{days}-{hours:02}:{minutes:02}:{seconds:02}"),
    }
}
