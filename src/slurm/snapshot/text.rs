//! Splits a text record into its fields.

use std::sync::LazyLock;

use memchr::memmem::{self, Finder};

use super::chunk::{Kind, Layout};
use super::record::{Detail, MAX_FIELDS, Record, count_ids, is_among};
use super::vocabulary::{self, FREE_TEXT};
use crate::problem::{Problem, Result};
use crate::slurm::units::{self, quoted};

static USER: LazyLock<Finder> = LazyLock::new(|| Finder::new("UserId="));
static COMMAND: LazyLock<Finder> = LazyLock::new(|| Finder::new(" Command="));

/// The parts of a request that Slurm prints after that text. 22.05 prints the first two before `Power`.
const LATE_FIELDS: [&str; 13] = [
    "Switches",
    "BurstBuffer",
    "SegmentSize",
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

pub fn fill(record: &mut Record) -> Result<()> {
    let text = record.chunk.text;
    match (record.chunk.layout, record.chunk.kind) {
        (Layout::Row(header), _) => {
            for (key, value) in header.split('|').zip(text.split('|')) {
                record.add(key.trim_ascii(), value.trim_ascii());
            }
        }
        (Layout::Written, _) => written(record)?,
        (_, Kind::Job) => printed_job(record),
        (_, Kind::Moment) => record.set("Now", text),
        (_, kind) => {
            // A node's Reason and what follows it are free text.
            let is_data =
                |(key, _): &(&str, _)| kind != Kind::Node || !matches!(*key, "Reason" | "Comment" | "Extra");
            for (key, value) in Pairs(text).take_while(is_data) {
                add(record, key, value);
            }
        }
    }
    Ok(())
}

/// The blank-separated words that have a `=`, split at the first.
struct Pairs<'a>(&'a str);

impl<'a> Iterator for Pairs<'a> {
    type Item = (&'a str, &'a str);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let text = self.0.trim_ascii_start();
            let key_end = find_blank_or(text.as_bytes(), b'=');
            let (key, rest) = text.split_at(key_end);
            self.0 = rest;
            if *rest.as_bytes().first()? == b'=' {
                let value;
                (value, self.0) = rest[1..].split_at(find_blank_or(&rest.as_bytes()[1..], b' '));
                return Some((key, value));
            }
            self.0 = &rest[1..];
        }
    }
}

/// The position of the first blank, control character or `mark`, else the length. Words are too
/// short for memchr's set-up to pay, so this tests eight bytes at a time in a register.
#[inline(always)]
fn find_blank_or(bytes: &[u8], mark: u8) -> usize {
    const ONES: u64 = u64::MAX / 255;
    let below = |word: u64, bound: u8| word.wrapping_sub(ONES * u64::from(bound)) & !word & (ONES << 7);
    let (words, tail) = bytes.as_chunks();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let hits = below(word, b' ' + 1) | below(word ^ (ONES * u64::from(mark)), 1);
        if hits != 0 {
            return index * 8 + hits.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + tail.iter().take_while(|&&byte| byte > b' ' && byte != mark).count()
}

/// Adds a field, or a part of a line that repeats for each node. False for a repeat of another.
#[inline(always)]
fn add<'a>(record: &mut Record<'a>, key: &'a str, value: &'a str) -> bool {
    let is = |name: &str| key.eq_ignore_ascii_case(name);
    let kind = record.chunk.kind;
    if kind == Kind::Job && is("Nodes") || kind == Kind::Reservation && is("NodeName") {
        record.details.push(Detail { nodes: value.into(), ..Detail::default() });
        return true;
    }
    match record.details.last_mut() {
        Some(detail) if is("CPU_IDs") || is("CoreIDs") => detail.ids = value.into(),
        Some(detail) if is("Mem") => match units::megabytes(value) {
            Ok(size) => detail.memory_mb = size,
            Err(_) => return record.add(key, value),
        },
        Some(detail) if is("GRES") => detail.gres = value.into(),
        _ => return record.add(key, value),
    }
    true
}

/// Where Slurm's `UserId=… GroupId=` follows the job's name, if Slurm printed this job.
pub fn job_header(text: &str) -> Option<usize> {
    headers(text).next()
}

fn headers(text: &str) -> impl Iterator<Item = usize> {
    USER.find_iter(text.as_bytes()).filter(|&at| {
        let is_word = text[..at].ends_with([' ', '\t']);
        is_word && Pairs(window(&text[at..])).nth(1).is_some_and(|(key, _)| key == "GroupId")
    })
}

/// Enough text for two fields, so that a file of nothing but `UserId=` takes linear time.
fn window(text: &str) -> &str {
    (400..404).find_map(|length| text.get(..length)).unwrap_or(text)
}

/// Slurm quotes nothing, so only its order tells a field from a user's text that looks like one.
/// The name ends at the header, and nothing after `Command` can change what came before.
fn printed_job(record: &mut Record) {
    let text = record.chunk.text;
    let mut candidates = headers(text);
    let mut header = candidates.next().unwrap_or(0);
    let command_after =
        |start: usize| COMMAND.find(&text.as_bytes()[start..]).map_or(text.len(), |at| start + at);
    let mut command = command_after(header);
    for later in candidates {
        record.doubtful = true;
        if later < command {
            header = later;
        }
    }
    command = command.max(header);
    let one_line = !text[header..command].contains('\n');
    job_ids_and_name(record, &text[..header]);
    job_fields(record, &text[header..command]);
    match one_line {
        true => job_tail(record, words(&text[command..])),
        false => job_tail(record, text[command..].lines().map(str::trim_ascii)),
    }
}

fn job_ids_and_name<'a>(record: &mut Record<'a>, text: &'a str) {
    let mut ids = Pairs(text);
    while let Some((key, value)) = ids.next() {
        if key != "JobName" {
            record.add(key, value);
            continue;
        }
        let mut name = text[text.len() - ids.0.len() - value.len()..].trim_ascii_end();
        for key in ["HetJobIdSet=", "SLUID="] {
            let Some((before, last)) = name.rsplit_once(' ') else { break };
            if let Some(value) = last.strip_prefix(key) {
                record.add(key.trim_end_matches('='), value);
                name = before.trim_ascii_end();
            }
        }
        record.add(key, name);
        break;
    }
}

fn job_fields<'a>(record: &mut Record<'a>, text: &'a str) {
    let mut pairs = Pairs(text);
    while let Some((key, value)) = pairs.next() {
        record.doubtful |= !add(record, key, value);
        match key {
            // Both are free text.
            "WCKey" => {
                pairs.0 =
                    memmem::rfind(pairs.0.as_bytes(), b" JobState=").map_or(pairs.0, |at| &pairs.0[at..])
            }
            "Network" => break,
            _ => {}
        }
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split_ascii_whitespace()
}

/// `parts` are the lines from `Command` on, or the words where there is only one line.
fn job_tail<'a>(record: &mut Record<'a>, parts: impl Iterator<Item = &'a str>) {
    let (mut comment, mut previous) = (None, "");
    let mut late = [None; LATE_FIELDS.len()];
    for part in parts.filter(|part| !part.is_empty()) {
        let (key, value) = part.split_at(find_blank_or(part.as_bytes(), b'='));
        let (key, value) = value.strip_prefix('=').map_or(("", ""), |value| (key, value));
        if FREE_TEXT.contains(&key) {
            // What seemed a field before this was part of some user's text.
            late.fill(None);
            comment.into_iter().for_each(|(key, start)| record.set(key, span(record, start, previous)));
            comment = key.ends_with("Comment").then_some((key, value));
        } else if key == "Power" {
            late[2..].fill(None);
            comment = None;
        } else {
            add_late(&mut late, key, part);
        }
        if let Some((key, start)) = comment.filter(|_| late.iter().all(Option::is_none)) {
            record.set(key, span(record, start, part));
        }
        previous = part;
    }
    for (key, value) in LATE_FIELDS.into_iter().zip(late) {
        value.into_iter().for_each(|value| record.set(key, value));
    }
}

fn add_late<'a>(late: &mut [Option<&'a str>], key: &str, part: &'a str) {
    // The flags share one word, as in `GresEnforceBind=Yes,SpreadJob=Yes`.
    let is_flag = ["Gres", "Kill", "Spread"].iter().any(|start| key.starts_with(start));
    for (key, value) in part.splitn(if is_flag { 9 } else { 1 }, ',').filter_map(|item| item.split_once('='))
    {
        // As 22.05 spells it.
        let key = if key == "KillOInInvalidDependent" { "KillOnInvalidDependent" } else { key };
        if let Some(index) = LATE_FIELDS.iter().position(|known| *known == key) {
            late[index] = words(value).next();
        }
    }
}

/// The text from the start of one slice of the document to the end of a later one.
fn span<'a>(record: &Record<'a>, first: &'a str, last: &'a str) -> &'a str {
    let document = record.chunk.document;
    match document.offset_of(first).zip(document.offset_of(last)) {
        Some((start, end)) => &document.text[start..end + last.len()],
        None => first,
    }
}

fn written(record: &mut Record) -> Result<()> {
    let (kind, document) = (record.chunk.kind, record.chunk.document);
    let refuse = |part, cause: String, hint: &str| document.point_at(part, Problem::error(cause).hint(hint));
    for line in record.chunk.text.lines() {
        let mut prose = None;
        let mut rest = line.trim_ascii();
        while !rest.is_empty() && !rest.starts_with('#') {
            let word = words(rest).next().unwrap_or(rest);
            let pair =
                word.split_once('=').filter(|(key, _)| prose.is_none() || vocabulary::is_known(kind, key));
            let mut length = word.len();
            match (pair, prose) {
                (Some((key, mut value)), _) if !key.is_empty() => {
                    prose = vocabulary::is_prose(key).then_some((key, value));
                    if let Some(inside) = rest[key.len() + 1..].strip_prefix('"') {
                        let unclosed =
                            || refuse(word, "this quote is not closed".into(), "end it on this line");
                        value = inside.split_once('"').ok_or_else(unclosed)?.0;
                        (length, prose) = (key.len() + value.len() + 3, None);
                    }
                    add_written(record, key, value)?;
                }
                (_, Some((key, start))) => record.set(key, span(record, start, word)),
                _ => {
                    let hint = "write no blanks around = and put a value that has blanks in double quotes";
                    return Err(refuse(word, format!("{} is not Key=Value", quoted(word)), hint));
                }
            }
            rest = rest[length..].trim_ascii_start();
        }
    }
    match record.details.iter().find(|detail| count_ids(&detail.ids).is_none_or(|count| count == 0)) {
        Some(_) if kind == Kind::Job => {
            let problem = Problem::error("Nodes describes an allocation, and needs its CPU_IDs");
            Err(record.chunk.place(problem.hint("without them, use NodeList or NumNodes")))
        }
        _ => Ok(()),
    }
}

fn add_written<'a>(record: &mut Record<'a>, key: &'a str, value: &'a str) -> Result<()> {
    let (kind, document) = (record.chunk.kind, record.chunk.document);
    let refuse = |cause: String, hint: String| Err(document.point_at(key, Problem::error(cause).hint(hint)));
    if !vocabulary::is_known(kind, key) {
        if let Some(meant) = vocabulary::nearest(kind, key) {
            return refuse(format!("{} is not a key here", quoted(key)), format!("did you mean {meant}?"));
        }
        record.unknown = record.unknown.or(Some(key));
    }
    if kind == Kind::Job && record.details.is_empty() && is_among(key, &["Mem", "GRES", "CPU_IDs"]) {
        let hint = "ask with NumCPUs, MinMemoryNode or TresPerNode".into();
        return refuse(format!("{key} describes an allocation, and follows Nodes"), hint);
    }
    if record.fields().len() == MAX_FIELDS {
        return refuse(format!("a record has at most {MAX_FIELDS} fields"), "begin a new line".into());
    }
    match add(record, key, value) {
        true => Ok(()),
        false => {
            let hint = "begin each record on a line of its own, not indented, and quote text that holds a =";
            refuse(format!("{key} is given twice"), hint.into())
        }
    }
}
