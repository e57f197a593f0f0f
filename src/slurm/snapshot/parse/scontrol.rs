//! Splits a record that scontrol printed into fields, without trusting the text of its owner.

use std::sync::LazyLock;

use memchr::memmem::{self, Finder};

use crate::slurm::key_value::{PrintedPairs, find_blank_or};
use crate::slurm::snapshot::keys::FREE_TEXT;
use crate::slurm::snapshot::raw::RecordKind;
use crate::slurm::snapshot::record::{NodeDetail, Record};
use crate::slurm::units;

static USER: LazyLock<Finder> = LazyLock::new(|| Finder::new("UserId="));
static COMMAND: LazyLock<Finder> = LazyLock::new(|| Finder::new(" Command="));

/// The fields of a request that scontrol prints after the owner's text. 22.05 prints the first two before
/// `Power`.
const LATE_FIELDS: [&str; 15] = [
    "Switches",
    "BurstBuffer",
    "SegmentSize",
    "SpreadSegments",
    "ConsolidateSegments",
    "GresEnforceBind",
    "KillOnInvalidDependent",
    "SpreadJob",
    "CpusPerTres",
    "MemPerTres",
    "TresPerJob",
    "TresPerNode",
    "TresPerSocket",
    "TresPerTask",
    "NtasksPerTRES",
];

pub fn fill(record: &mut Record) {
    let text = record.raw.text;
    match record.raw.kind {
        RecordKind::Job => printed_job(record),
        RecordKind::Timestamp => record.fields.set("Now", text),
        kind => {
            // A node's Reason and what follows it are free text.
            let is_data = |(key, _): &(&str, _)| {
                kind != RecordKind::Node || !matches!(*key, "Reason" | "Comment" | "Extra")
            };
            for (key, value) in PrintedPairs(text).take_while(is_data) {
                add(record, key, value);
            }
        }
    }
}

/// Adds a field, or a value of the detail line for some nodes. Returns false if the field is repeated.
#[inline(always)]
pub fn add<'a>(record: &mut Record<'a>, key: &'a str, value: &'a str) -> bool {
    let is = |name: &str| key.eq_ignore_ascii_case(name);
    let kind = record.raw.kind;
    if kind == RecordKind::Job && is("Nodes") || kind == RecordKind::Reservation && is("NodeName") {
        record.details.push(NodeDetail { nodes: value.into(), ..NodeDetail::default() });
        return true;
    }
    match record.details.last_mut() {
        Some(detail) if is("CPU_IDs") || is("CoreIDs") => detail.ids = value.into(),
        Some(detail) if is("Mem") => match units::megabytes(value) {
            Ok(size) => detail.memory_mb = size,
            Err(_) => return record.fields.add(key, value),
        },
        Some(detail) if is("GRES") => detail.gres = value.into(),
        _ => return record.fields.add(key, value),
    }
    true
}

/// Finds the `UserId=… GroupId=` that follows the name of a job that scontrol printed.
pub fn job_header(text: &str) -> Option<usize> {
    headers(text).next()
}

fn headers(text: &str) -> impl Iterator<Item = usize> {
    USER.find_iter(text.as_bytes()).filter(|&at| {
        let is_word = text[..at].ends_with([' ', '\t']);
        is_word && PrintedPairs(window(&text[at..])).nth(1).is_some_and(|(key, _)| key == "GroupId")
    })
}

/// Returns just enough text for two fields, so that a file of nothing but `UserId=` takes linear time.
fn window(text: &str) -> &str {
    (400..404).find_map(|length| text.get(..length)).unwrap_or(text)
}

/// scontrol quotes nothing, so only the order of fields tells them from a user's text that imitates them.
/// The name ends at the last header, and nothing after `Command` can change an earlier field.
fn printed_job(record: &mut Record) {
    let text = record.raw.text;
    let mut candidates = headers(text);
    let mut header = candidates.next().unwrap_or(0);
    let command_after =
        |start: usize| COMMAND.find(&text.as_bytes()[start..]).map_or(text.len(), |at| start + at);
    let mut command = command_after(header);
    for later in candidates {
        record.may_be_forged = true;
        if later < command {
            header = later;
        }
    }
    command = command.max(header);
    let one_line = !text[header..command].contains('\n');
    job_ids_and_name(record, &text[..header]);
    job_fields(record, &text[header..command]);
    match one_line {
        true => job_tail(record, text[command..].split_ascii_whitespace()),
        false => job_tail(record, text[command..].lines().map(str::trim_ascii)),
    }
}

fn job_ids_and_name<'a>(record: &mut Record<'a>, text: &'a str) {
    let mut ids = PrintedPairs(text);
    while let Some((key, value)) = ids.next() {
        if key != "JobName" {
            record.fields.add(key, value);
            continue;
        }
        let mut name = text[text.len() - ids.0.len() - value.len()..].trim_ascii_end();
        for key in ["HetJobIdSet=", "SLUID="] {
            let Some((before, last)) = name.rsplit_once(' ') else { break };
            if let Some(value) = last.strip_prefix(key) {
                record.fields.add(key.trim_end_matches('='), value);
                name = before.trim_ascii_end();
            }
        }
        record.fields.add(key, name);
        break;
    }
}

fn job_fields<'a>(record: &mut Record<'a>, text: &'a str) {
    let mut pairs = PrintedPairs(text);
    while let Some((key, value)) = pairs.next() {
        record.may_be_forged |= !add(record, key, value);
        match key {
            // WCKey and Network are free text, which must not be read as fields.
            "WCKey" => {
                pairs.0 =
                    memmem::rfind(pairs.0.as_bytes(), b" JobState=").map_or(pairs.0, |at| &pairs.0[at..])
            }
            "Network" => break,
            _ => {}
        }
    }
}

/// Reads `Command` and all after it. `pieces` are lines, or words if the record is on one line.
fn job_tail<'a>(record: &mut Record<'a>, pieces: impl Iterator<Item = &'a str>) {
    let (mut comment, mut previous) = (None, "");
    let mut late = [None; LATE_FIELDS.len()];
    for piece in pieces.filter(|piece| !piece.is_empty()) {
        let (key, value) = piece.split_at(find_blank_or(piece.as_bytes(), b'='));
        let (key, value) = value.strip_prefix('=').map_or(("", ""), |value| (key, value));
        if FREE_TEXT.contains(&key) {
            // Anything that looked like a field before this key was part of a user's text.
            late.fill(None);
            if let Some((key, start)) = comment {
                record.fields.set(key, span(record, start, previous));
            }
            comment =
                (key.ends_with("Comment") || matches!(key, "Extra" | "SubmitLine")).then_some((key, value));
        } else if key == "Power" {
            late[2..].fill(None);
            comment = None;
        } else {
            add_late(&mut late, key, piece);
        }
        if let Some((key, start)) = comment.filter(|_| late.iter().all(Option::is_none)) {
            record.fields.set(key, span(record, start, piece));
        }
        previous = piece;
    }
    for (key, value) in LATE_FIELDS.into_iter().zip(late) {
        value.into_iter().for_each(|value| record.fields.set(key, value));
    }
}

fn add_late<'a>(late: &mut [Option<&'a str>], key: &str, piece: &'a str) {
    // The flags share one word, as in `GresEnforceBind=Yes,SpreadJob=Yes`.
    let is_flag = ["Gres", "Kill", "Spread"].iter().any(|start| key.starts_with(start));
    // The options for segments share one line.
    let pieces = if is_flag || key == "SegmentSize" { 9 } else { 1 };
    for (key, value) in piece.splitn(pieces, [',', ' ']).filter_map(|item| item.split_once('=')) {
        // 22.05 misspells this key.
        let key = if key == "KillOInInvalidDependent" { "KillOnInvalidDependent" } else { key };
        if let Some(index) = LATE_FIELDS.iter().position(|known| *known == key) {
            late[index] = value.split_ascii_whitespace().next();
        }
    }
}

/// Returns the text from the start of one slice of the document to the end of a later one.
pub fn span<'a>(record: &Record<'a>, first: &'a str, last: &'a str) -> &'a str {
    let document = record.raw.document;
    match document.offset_of(first).zip(document.offset_of(last)) {
        Some((start, end)) => &document.text[start..end + last.len()],
        None => first,
    }
}
