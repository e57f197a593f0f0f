//! The rows of sacct for a span of time, which grows by one query after another.

use std::ops::Range;
use std::time::{Duration, Instant};

use crate::input;
use crate::model::{Seconds, Time};
use crate::slurm::Zone;
use crate::slurm::client::{Client, Failure};

const DAY: Seconds = 86_400;
/// `End` comes first, so that rows sort by it.
const COLUMNS: &str =
    "End,JobID,User,Account,QOS,Partition,Submit,Eligible,Start,ElapsedRaw,TimelimitRaw,State,AllocTRES";
const LONGEST_SPAN: Seconds = 60 * DAY;
const MOST_ROWS: usize = 200_000;
/// Sites often set `MaxQueryTimeRange` to a week.
const LONGEST_QUERY: Seconds = 6 * DAY;
/// The database may hear of an end this late.
const LAG: Seconds = 3600;

/// What sacct has said so far.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Dump {
    /// The jobs that ended in this time are there.
    pub span: Range<Time>,
    /// Why it was not brought up to date, or does not reach back as far as it should.
    pub failure: Option<String>,
    /// A header and the rows, the oldest first, as `sacct -P` prints them in UTC.
    pub text: Vec<u8>,
}

impl Dump {
    /// A line with the span and the failure goes before the text.
    pub(super) fn first_line(&self) -> String {
        format!("{} {} {}\n", self.span.start, self.span.end, self.failure.as_deref().unwrap_or_default())
    }

    pub(super) fn from_file(mut text: Vec<u8>) -> Option<Self> {
        let first: Vec<u8> = text.drain(..=memchr::memchr(b'\n', &text)?).collect();
        let first = input::decode(&first);
        let mut words = first.splitn(3, ' ').map(str::trim);
        let mut time = || words.next()?.parse::<u32>().ok().map(Time::from);
        let span = time()?..time()?;
        let failure = words.next().filter(|cause| !cause.is_empty()).map(String::from);
        (text.is_empty() || text.starts_with(header().as_bytes())).then_some(Self { span, failure, text })
    }

    pub fn jobs(&self) -> usize {
        memchr::memchr_iter(b'\n', &self.text).count().saturating_sub(1)
    }

    pub fn days(&self) -> Seconds {
        (self.span.end - self.span.start) / DAY
    }

    /// Adds the jobs that have ended since, and then older ones, for as long as `patience` lasts.
    pub(super) fn extend(&mut self, now: Time, patience: Duration) {
        let began = Instant::now();
        let continues = !self.text.is_empty() && (0..LONGEST_QUERY - LAG).contains(&(now - self.span.end));
        let mut next = if continues { self.span.end - LAG..now } else { now - DAY..now };
        let mut span = if continues { self.span.start..now } else { next.clone() };
        let mut replies = Vec::new();
        let mut jobs = if continues { self.jobs() } else { 0 };
        self.failure = loop {
            let asked = began.elapsed();
            match ask(&Client { timeout: patience.saturating_sub(asked) }, &next) {
                Ok(reply) => {
                    jobs += ended(&reply).count();
                    replies.push(reply);
                }
                Err(Failure::TimedOut(_)) => break Some(too_slow(patience)),
                Err(failure) => {
                    break Some(format!("sacct: {}", failure.to_string().trim_start_matches("sacct: ")));
                }
            }
            span.start = span.start.min(next.start);
            if now - span.start >= LONGEST_SPAN || jobs >= MOST_ROWS {
                break None;
            }
            // A query that is cut off still burdens the database, so none begins that is likely to be.
            if began.elapsed() + 2 * (began.elapsed() - asked) > patience {
                break Some(too_slow(patience));
            }
            let length = (now - span.start).min(LONGEST_QUERY);
            next = (span.start - length).max(now - LONGEST_SPAN)..span.start;
        };
        if !replies.is_empty() {
            let old = Some(&self.text).filter(|_| continues);
            (self.text, self.span) = merge(old.into_iter().chain(&replies), span);
        }
    }
}

fn too_slow(patience: Duration) -> String {
    format!("sacct needs more than {} s; `hetplan history` fetches more", patience.as_secs())
}

fn header() -> String {
    COLUMNS.replace(',', "|") + "\n"
}

/// The jobs that waited or ran at some time in `span`.
fn ask(client: &Client, span: &Range<Time>) -> Result<Vec<u8>, Failure> {
    let [start, end] = [span.start, span.end].map(|time| Zone::Utc.format(time));
    let arguments = ["-aXDnP", "--local", "-S", &start, "-E", &end, "-o", COLUMNS];
    client.run("sacct", &arguments).map_err(|error| error.failure)
}

/// The rows of the others begin with `Unknown`. The cluster itself says what runs.
fn ended(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n').filter(|row| row.first().is_some_and(u8::is_ascii_digit))
}

/// The latest rows, each once, and what is left of the span.
fn merge<'a>(texts: impl Iterator<Item = &'a Vec<u8>>, mut span: Range<Time>) -> (Vec<u8>, Range<Time>) {
    let mut rows: Vec<&[u8]> = texts.flat_map(|text| ended(text)).collect();
    rows.sort();
    rows.dedup();
    let end_of = |row: &[u8]| Zone::Utc.parse(input::decode(row).split('|').next()?);
    let last = rows.last().and_then(|row| end_of(row)).unwrap_or(span.end);
    span.start = span.start.max(last.min(span.end) - LONGEST_SPAN);
    let mut first = rows.partition_point(|row| end_of(row).is_none_or(|end| end < last - LONGEST_SPAN));
    if rows.len() - first > MOST_ROWS {
        first = rows.len() - MOST_ROWS;
        span.start = end_of(rows[first]).unwrap_or(span.start);
    }
    let mut text = header().into_bytes();
    for row in &rows[first..] {
        text.extend_from_slice(row);
        text.push(b'\n');
    }
    (text, span)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(ends: impl Iterator<Item = Time>) -> Vec<u8> {
        ends.flat_map(|end| format!("{}|{end}\n", Zone::Utc.format(end)).into_bytes()).collect()
    }

    #[test]
    fn replies_that_overlap_give_each_ended_job_once_and_old_jobs_go() {
        let replies = [rows((50..=100).map(|day| day * DAY)), rows((0..70).map(|day| day * DAY))];
        let (text, span) = merge(replies.iter().chain([&b"Unknown|7\n".to_vec()]), 0..100 * DAY);
        assert_eq!(text, [header().into_bytes(), rows((40..=100).map(|day| day * DAY))].concat());
        assert_eq!(span, 40 * DAY..100 * DAY);
    }

    #[test]
    fn a_file_is_read_back_and_one_with_other_columns_is_not() {
        let dump = Dump { span: 1..2, failure: Some("sacct: no luck".into()), text: header().into_bytes() };
        let file = |text: &[u8]| Dump::from_file([dump.first_line().as_bytes(), text].concat());
        assert_eq!(file(&dump.text).as_ref(), Some(&dump));
        assert_eq!(file(b"JobID|User\n"), None);
    }
}
