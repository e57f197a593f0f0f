//! Records that have been found in a document, but not yet split into fields.

use std::borrow::Cow;

use super::document::InputDocument;
use super::parsed::ParsedJob;
use crate::problem::Problem;

/// What a record describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordKind {
    Job,
    Node,
    Partition,
    Reservation,
    License,
    Qos,
    Association,
    Switch,
    Block,
    /// A whole topology.yaml.
    Topologies,
    /// Options of one job that its own record hides.
    JobOptions,
    /// One key of the configuration.
    Setting,
    /// When the snapshot was taken, and in which zone.
    Timestamp,
}

/// The syntax of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format<'a> {
    /// `Key=Value` as scontrol prints it: nothing is quoted, and unknown keys are normal.
    Scontrol,
    /// `Key=Value` as people write it: with quotes, comments and typing errors.
    Scenario,
    /// A row of `sacctmgr -P`, under this header.
    Sacctmgr(&'a str),
    Json,
    /// JSON that was split into fields when it was fetched.
    Parsed(&'a ParsedJob),
}

/// The text of one record, and where it came from.
#[derive(Clone, Copy)]
pub struct RawRecord<'a> {
    pub kind: RecordKind,
    pub format: Format<'a>,
    pub text: &'a str,
    pub document: &'a InputDocument<'a>,
}

impl RawRecord<'_> {
    pub fn place(&self, problem: Problem) -> Problem {
        self.document.point_at(self.text.split_ascii_whitespace().next().unwrap_or(self.text), problem)
    }
}

/// The records and lists that were found in one document.
#[derive(Default)]
pub struct DocumentContents<'a> {
    pub records: Vec<RawRecord<'a>>,
    /// The kinds of record that the document lists. A list may be empty.
    pub lists: Vec<RecordKind>,
    /// A timestamp in its heading, as text. The document was printed no earlier.
    pub printed_after: Option<Cow<'a, str>>,
    /// In a hand-written file, the first line that belongs to no record.
    pub unrecognised_line: Option<&'a str>,
    /// The heading of a table such as squeue or sinfo prints, which holds too little to plan with.
    pub summary_table: Option<&'a str>,
}

impl<'a> DocumentContents<'a> {
    pub fn list(&mut self, kind: RecordKind) {
        if !self.lists.contains(&kind) {
            self.lists.push(kind);
        }
    }

    pub fn push(&mut self, raw: RawRecord<'a>) {
        self.list(raw.kind);
        self.records.push(raw);
    }
}
