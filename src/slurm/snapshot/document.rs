//! One file or command output, as bytes and as text.

use std::borrow::Cow;
use std::sync::OnceLock;

use crate::input;
use crate::problem::Problem;
use crate::slurm::release::Release;

/// Longer lines are not shown in a message.
const LONGEST_EXCERPT: usize = 2000;

/// The content of one file, or the output of one command.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply {
    /// A path, or the name to save it under.
    pub name: String,
    pub bytes: Vec<u8>,
    /// The file was only found in a directory, so it is skipped if it is not part of a snapshot.
    pub is_optional: bool,
}

impl Reply {
    /// Makes a reply that must be part of a snapshot.
    pub fn new(name: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Self {
        Self { name: name.into(), bytes: bytes.into(), is_optional: false }
    }
}

/// The text of a [`Reply`]. Records and fields are slices of it, so an error can show their line.
pub struct InputDocument<'a> {
    pub name: &'a str,
    pub text: Cow<'a, str>,
    pub is_optional: bool,
    /// Set when a job list in JSON is found in it.
    pub origin: OnceLock<JsonOrigin>,
}

/// What wrote a reply in JSON, as far as its `meta` says.
#[derive(Clone, Copy, Default)]
pub struct JsonOrigin {
    /// 45 for the data parser v0.0.45.
    pub parser: Option<u32>,
    pub release: Option<Release>,
}

impl<'a> InputDocument<'a> {
    pub fn new(reply: &'a Reply) -> Self {
        let text = input::decode(&reply.bytes);
        let has_only_returns = !text.contains('\n') && text.contains('\r');
        let text = if has_only_returns { text.replace('\r', "\n").into() } else { text };
        Self { name: &reply.name, text, is_optional: reply.is_optional, origin: OnceLock::new() }
    }

    /// Returns where `slice` begins, if it lies within this document.
    pub fn offset_of(&self, slice: &str) -> Option<usize> {
        let offset = (slice.as_ptr() as usize).checked_sub(self.text.as_ptr() as usize)?;
        (offset + slice.len() <= self.text.len()).then_some(offset)
    }

    /// Points a problem at `slice` of this document. This counts lines, so it is slow on a large file.
    pub fn point_at(&self, slice: &str, problem: Problem) -> Problem {
        let problem = problem.in_file(self.name);
        let Some(offset) = self.offset_of(slice) else { return problem };
        let before = &self.text[..offset];
        let problem = problem.at_line(memchr::memchr_iter(b'\n', before.as_bytes()).count() + 1);
        let line_start = before.rfind('\n').map_or(0, |end| end + 1);
        let line = self.text[line_start..].lines().next().unwrap_or("");
        let start = (offset - line_start).min(line.len());
        match line.len() <= LONGEST_EXCERPT {
            true => problem.showing(line, start..line.len().min(start + slice.len())),
            false => problem,
        }
    }
}
