//! Recognises what a spreadsheet does to the values of a dump.

use super::header::SacctColumn::{self, *};
use super::header::{SacctRow, is_digits, without_zero_fraction};
use crate::problem::{Problem, Result};
use crate::slurm::Zone;
use crate::slurm::units::{self, quoted};

/// A smaller number is a spreadsheet's count of days, not a Unix time.
const LEAST_TIME: i64 = 100_000;

/// Fails for a value that was rounded or reformatted, since any reading of it would be a guess.
pub fn refuse_altered(row: &SacctRow, zone: &Zone) -> Result<()> {
    let is_time = |text: &str| match text.parse::<i64>() {
        Ok(seconds) => seconds >= LEAST_TIME,
        Err(_) => text.matches(':').count() >= 2 && zone.parse(text).is_some(),
    };
    let is_length =
        |text: &str| text == "0" || (text.matches(':').count() == 2 && units::duration(text).is_ok());
    let is_limit = |text: &str| is_digits(text) || is_length(text);
    let is_count = |text: &str| is_digits(text) || text.ends_with(['K', 'M']);
    let is_id = |text: &str| {
        let is_grouped = text.rsplit_once('.').is_some_and(|(_, last)| last.len() == 3 && is_digits(last));
        let is_rounded = text.contains("E+") || text.contains("e+");
        text.contains('[') || !(is_rounded || text.contains([',', ' ']) || (is_grouped && row.names_owner()))
    };
    type Rule<'a> = (&'a [SacctColumn], &'a dyn Fn(&str) -> bool, &'a str);
    let rules: [Rule; 5] = [
        (&[JobId, JobIdRaw], &is_id, "a job id such as 1234567"),
        (&[Submit, Eligible, Start, End], &is_time, "a time such as 2026-01-31T09:30:00"),
        (&[Elapsed], &is_length, "a length such as 01:30:00"),
        (&[Timelimit], &is_limit, "a length such as 01:30:00"),
        (&[ElapsedRaw, TimelimitRaw, AllocNodes, ReqNodes, AllocCpus, ReqCpus], &is_count, "a whole number"),
    ];
    for (columns, is_intact, form) in rules {
        for &column in columns {
            let value = row.get(column).filter(|text| text.starts_with(|first: char| first.is_ascii_digit()));
            if let Some(text) = value.filter(|text| !is_intact(without_zero_fraction(text))) {
                let cause =
                    format!("{column:?} is {}, not {form}: a spreadsheet may have changed it", quoted(text));
                return Err(
                    Problem::error(cause).hint("give sacct's own output, or import every column as text")
                );
            }
        }
    }
    Ok(())
}
