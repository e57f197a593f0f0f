//! A file, cut into records that are recognised but not yet read.

use std::borrow::Cow;

use super::Reply;
use crate::problem::Problem;

/// Longer lines are not shown in a message.
const LONGEST_EXCERPT: usize = 2000;

pub struct Document<'a> {
    pub name: &'a str,
    pub text: Cow<'a, str>,
}

impl<'a> Document<'a> {
    /// Slurm passes on whatever bytes a user gave it, so bad UTF-8 is replaced, not refused.
    pub fn new(reply: &'a Reply) -> Self {
        let bytes = reply.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&reply.bytes);
        let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
            let units: Vec<u16> = rest.chunks_exact(2).map(|pair| unit([pair[0], pair[1]])).collect();
            String::from_utf16_lossy(&units).into()
        };
        let text = match bytes {
            [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
            [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
            _ => str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed),
        };
        let has_only_returns = !text.contains('\n') && text.contains('\r');
        Self {
            name: &reply.name,
            text: if has_only_returns { text.replace('\r', "\n").into() } else { text },
        }
    }

    /// Where `part` begins, if it is a slice of this document.
    pub fn offset_of(&self, part: &str) -> Option<usize> {
        let offset = (part.as_ptr() as usize).checked_sub(self.text.as_ptr() as usize)?;
        (offset + part.len() <= self.text.len()).then_some(offset)
    }

    /// Places a problem at `part`, a slice of this document. This counts lines, so use it sparingly.
    pub fn point_at(&self, part: &str, problem: Problem) -> Problem {
        let problem = problem.in_file(self.name);
        let Some(offset) = self.offset_of(part) else { return problem };
        let before = &self.text[..offset];
        let problem = problem.at_line(memchr::memchr_iter(b'\n', before.as_bytes()).count() + 1);
        let line_start = before.rfind('\n').map_or(0, |end| end + 1);
        let line = self.text[line_start..].lines().next().unwrap_or("");
        let start = (offset - line_start).min(line.len());
        match line.len() <= LONGEST_EXCERPT {
            true => problem.showing(line, start..line.len().min(start + part.len())),
            false => problem,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Job,
    Node,
    Partition,
    Reservation,
    License,
    Qos,
    Association,
    Switch,
    Block,
    /// One key of the configuration.
    Setting,
    /// When the snapshot was taken, and in which zone.
    Moment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout<'a> {
    /// `Key=Value` as scontrol prints it: nothing is quoted, and unknown keys are normal.
    Printed,
    /// `Key=Value` as people write it: with quotes, comments and typing errors.
    Written,
    /// A row of `sacctmgr -P`, under this header.
    Row(&'a str),
    Json,
}

#[derive(Clone, Copy)]
pub struct Chunk<'a> {
    pub kind: Kind,
    pub layout: Layout<'a>,
    pub text: &'a str,
    pub document: &'a Document<'a>,
}

impl Chunk<'_> {
    pub fn place(&self, problem: Problem) -> Problem {
        self.document.point_at(self.text.split_ascii_whitespace().next().unwrap_or(self.text), problem)
    }
}

/// What one document holds.
#[derive(Default)]
pub struct Contents<'a> {
    pub chunks: Vec<Chunk<'a>>,
    /// The kinds of which it has a list, even an empty one.
    pub lists: Vec<Kind>,
    /// A moment that had passed when it was printed, as it spells it.
    pub printed_after: Option<Cow<'a, str>>,
    /// The first line that belongs to no record, where a person wrote the file.
    pub stray: Option<&'a str>,
}

impl<'a> Contents<'a> {
    pub fn list(&mut self, kind: Kind) {
        if !self.lists.contains(&kind) {
            self.lists.push(kind);
        }
    }

    pub fn push(&mut self, chunk: Chunk<'a>) {
        self.list(chunk.kind);
        self.chunks.push(chunk);
    }
}
