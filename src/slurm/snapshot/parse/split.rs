//! Recognises a text document by its content, and splits it into records.

use memchr::memmem;

use super::scontrol::job_header;
use super::table::{is_padded_table, is_summary_table, other_separator, table_kind};
use crate::problem::{Problem, Result};
use crate::slurm::key_value;
use crate::slurm::snapshot::document::InputDocument;
use crate::slurm::snapshot::raw::{DocumentContents, Format, RawRecord, RecordKind};

/// How many lines of prompt and banner may precede the first record.
pub const MAX_PREAMBLE: usize = 20;

/// The key that begins each kind of record, and a later key that only scontrol prints.
const FIRST_KEYS: [(&str, RecordKind, &str); 14] = [
    ("JobId", RecordKind::Job, ""),
    ("OptionsOf", RecordKind::JobOptions, "\0"),
    ("NodeName", RecordKind::Node, "CPULoad="),
    ("PartitionName", RecordKind::Partition, "TotalNodes="),
    ("ReservationName", RecordKind::Reservation, "BurstBuffer="),
    ("LicenseName", RecordKind::License, "Remote="),
    ("QOS", RecordKind::Qos, "UsageRaw="),
    ("Account", RecordKind::Association, "UsageRaw/"),
    ("ClusterName", RecordKind::Association, "UsageRaw/"),
    ("SwitchName", RecordKind::Switch, "Level="),
    ("BlockName", RecordKind::Block, "BlockIndex="),
    ("AggregatedBlock", RecordKind::Block, "BlockIndex="),
    ("Now", RecordKind::Timestamp, "\0"),
    ("TimeZone", RecordKind::Timestamp, "\0"),
];

/// How Slurm says that a list is empty.
const EMPTY_LISTS: [(&str, RecordKind); 6] = [
    ("No jobs in the system", RecordKind::Job),
    ("No nodes in the system", RecordKind::Node),
    ("No partitions in the system", RecordKind::Partition),
    ("No reservations in the system", RecordKind::Reservation),
    ("No licenses configured", RecordKind::License),
    ("Current Association Manager state", RecordKind::Association),
];

/// The kind of output that the current line belongs to.
#[derive(Clone, Copy, PartialEq)]
enum TextSection<'a> {
    Records,
    Config,
    /// The plugins' settings at the end of `scontrol show config`.
    PluginConfig,
    Table(RecordKind, &'a str),
}

/// The state of splitting one document.
struct Splitter<'a> {
    document: &'a InputDocument<'a>,
    contents: DocumentContents<'a>,
    section: TextSection<'a>,
    /// Slurm printed some of the document, so an unknown line is a prompt or a user's text.
    printed: bool,
    skipped: usize,
}

/// Finds no list at all in a document that is not part of a snapshot.
pub fn split<'a>(document: &'a InputDocument<'a>) -> Result<DocumentContents<'a>> {
    let contents = DocumentContents::default();
    let mut splitter =
        Splitter { document, contents, section: TextSection::Records, printed: false, skipped: 0 };
    let mut rest: &str = &document.text;
    if !rest.trim_ascii().is_empty() && rest.trim_ascii().bytes().all(|byte| byte.is_ascii_digit()) {
        splitter.push(RecordKind::Timestamp, Format::Scontrol, rest.trim_ascii());
        rest = "";
    }
    while !rest.is_empty() && splitter.skipped <= MAX_PREAMBLE {
        rest = &rest[splitter.take(rest)?..];
    }
    match splitter.contents.records.last() {
        Some(last) if is_cut_off(last, &splitter.contents.records) => {
            Err(last.place(Problem::error("this record is cut off").hint("take the snapshot again")))
        }
        _ => Ok(splitter.contents),
    }
}

/// Whether Slurm's last record stops before a field that it always prints.
fn is_cut_off(last: &RawRecord, all: &[RawRecord]) -> bool {
    // `late` is that field, and `early` is the last one on the record's first line.
    let (late, early) = match last.kind {
        RecordKind::Job => ("WorkDir=", "JobName="),
        RecordKind::Node => ("CfgTRES=", "CoresPerSocket="),
        RecordKind::Partition => ("MaxMemPer", "PartitionName="),
        RecordKind::Reservation => ("BurstBuffer=", "Duration="),
        _ => return false,
    };
    let first = all.iter().find(|raw| raw.kind == last.kind).unwrap_or(last);
    let is_from_slurm = match last.format {
        // A record that is cut off early looks hand-written, so the first record decides.
        Format::Scenario if first.format == Format::Scontrol => {
            let ends_early = last.text.rsplit(' ').next().is_some_and(|word| word.starts_with(early));
            ends_early || last.text.contains("\n   ") || !last.document.text.ends_with('\n')
        }
        Format::Scontrol => first.text.contains(late) || last.text.contains(" AllocNode:Sid="),
        _ => false,
    };
    is_from_slurm && !last.text.contains(late)
}

impl<'a> Splitter<'a> {
    fn push(&mut self, kind: RecordKind, format: Format<'a>, text: &'a str) {
        self.printed |= format == Format::Scontrol;
        self.contents.push(RawRecord { kind, format, text, document: self.document });
    }

    /// Takes a record or a line from the front of `rest`, and returns its length.
    fn take(&mut self, rest: &'a str) -> Result<usize> {
        let whole_line = first_line(rest);
        let line = whole_line.trim_ascii();
        if line.is_empty() || line.starts_with('#') {
            return Ok(whole_line.len());
        }
        let Some(&(_, kind, mark)) = first_key(line) else {
            return self.take_line(line).map(|()| whole_line.len());
        };
        let mut length = record_length(rest);
        let printed = match kind {
            RecordKind::Job => job_header(&rest[..length]).is_some(),
            _ => memmem::find(&rest.as_bytes()[..length], mark.as_bytes()).is_some(),
        };
        if printed && kind == RecordKind::Job && rest[..length].trim_ascii_end().len() > whole_line.len() {
            length += overflow_length(&rest[..length], &rest[length..]);
        } else if !printed && kind == RecordKind::Job {
            length += broken_name_length(rest, length);
        }
        let printed = printed || (kind == RecordKind::Job && job_header(&rest[..length]).is_some());
        self.section = TextSection::Records;
        let format = if printed { Format::Scontrol } else { Format::Scenario };
        self.push(kind, format, rest[..length].trim_ascii());
        Ok(length)
    }

    fn take_line(&mut self, line: &'a str) -> Result<()> {
        if let Some(time) = after(line, "Configuration data as of ") {
            (self.section, self.printed) = (TextSection::Config, true);
            self.contents.printed_after = Some(time.into());
            self.contents.list(RecordKind::Setting);
        } else if let Some(&(_, kind)) = EMPTY_LISTS.iter().find(|(words, _)| after(line, words).is_some()) {
            self.printed |= kind == RecordKind::Association;
            self.contents.list(kind);
        } else if let Some(kind) = table_kind(line) {
            self.section = TextSection::Table(kind, line);
            self.contents.list(kind);
        } else if is_padded_table(line) {
            let problem = Problem::error("sacctmgr cuts values short in this layout");
            return Err(self.document.point_at(line, problem.hint("save the output of sacctmgr -P")));
        } else if let Some(separator) = other_separator(line) {
            let problem =
                Problem::error(format!("this table of sacctmgr's is separated by {separator:?}, not by '|'"));
            return Err(self
                .document
                .point_at(line, problem.hint("save the output of sacctmgr -P unchanged")));
        } else {
            if is_summary_table(line) {
                self.contents.summary_table.get_or_insert(line);
            }
            return self.take_member(line);
        }
        Ok(())
    }

    fn take_member(&mut self, line: &'a str) -> Result<()> {
        match self.section {
            TextSection::Table(..) if line.bytes().all(|byte| byte == b'|') => {}
            TextSection::Table(kind, header) if line.contains('|') => {
                let columns = |row: &str| row.split('|').count();
                if columns(line) != columns(header) {
                    let cause = format!("this row has {} of {} columns", columns(line), columns(header));
                    let problem = Problem::error(cause).hint("if the output was cut off, save it again");
                    return Err(self.document.point_at(line, problem));
                }
                self.push(kind, Format::Sacctmgr(header), line);
            }
            TextSection::Config if line.ends_with(':') => self.section = TextSection::PluginConfig,
            TextSection::Config if is_setting(line) => self.push(RecordKind::Setting, Format::Scontrol, line),
            _ if self.printed => {}
            _ if is_setting(line) => self.push(RecordKind::Setting, Format::Scenario, line),
            _ if self.contents.lists.is_empty() => self.skipped += 1,
            _ => self.contents.unrecognised_line = self.contents.unrecognised_line.or(Some(line)),
        }
        Ok(())
    }
}

/// Returns the first line with its line feed.
fn first_line(text: &str) -> &str {
    memchr::memchr(b'\n', text.as_bytes()).map_or(text, |end| &text[..=end])
}

fn after<'a>(line: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = line.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}

fn first_key(line: &str) -> Option<&'static (&'static str, RecordKind, &'static str)> {
    let first_key =
        FIRST_KEYS.iter().find(|(key, ..)| after(line, key).is_some_and(|rest| rest.starts_with('=')))?;
    // On its own, ClusterName is a setting.
    (first_key.0 != "ClusterName" || line.contains(" Account=")).then_some(first_key)
}

/// A record continues while its lines are blank or indented deeper than the first.
fn record_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let depth = bytes.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
    let ends_record = |line: &[u8]| {
        let mut margin = line.iter().take(depth + 1);
        margin.find(|byte| !matches!(byte, b' ' | b'\t')).is_some_and(|byte| !matches!(byte, b'\r' | b'\n'))
    };
    let mut starts = memchr::memchr_iter(b'\n', bytes).map(|end| end + 1);
    starts.find(|&start| ends_record(&bytes[start..])).unwrap_or(text.len())
}

/// Measures the rest of a job whose comment or path contains a line feed. It reaches to the blank line with
/// which scontrol ends a job, or to the next job.
fn overflow_length(record: &str, rest: &str) -> usize {
    let is_closed = |text: &str| text[text.trim_ascii_end().len()..].matches('\n').count() > 1;
    let (mut last, mut length) = (record, 0);
    while length < rest.len() && !is_closed(last) && !begins_a_job(&rest[length..]) {
        last = &rest[length..length + record_length(&rest[length..])];
        length += last.len();
    }
    length
}

/// Measures the rest of a job whose name contains a line feed, up to and including its header.
fn broken_name_length(text: &str, length: usize) -> usize {
    /// Slurm refuses a longer name.
    const LONGEST_NAME: usize = 1024;
    let mut end = length;
    while end < text.len().min(length + LONGEST_NAME) && !begins_a_job(&text[end..]) {
        let piece = &text[end..end + record_length(&text[end..])];
        end += piece.len();
        if job_header(piece).is_some() {
            return end - length;
        }
    }
    0
}

fn begins_a_job(text: &str) -> bool {
    after(text.trim_ascii_start(), "JobId=").is_some()
}

fn is_setting(line: &str) -> bool {
    let key = key_value::split_line(line).map_or("", |(key, _)| key);
    !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_[]".contains(&byte))
}
