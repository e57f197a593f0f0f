//! Records that have been found in a document, but not yet split into fields.

use std::borrow::Cow;

use super::document::Document;
use crate::problem::Problem;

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
