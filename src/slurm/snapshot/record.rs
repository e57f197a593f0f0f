//! One record's fields under scontrol's names. Every layout, text or JSON, fills a `Record`, so
//! that each rule about a field is written once.

use std::borrow::Cow;
use std::str::FromStr;

use super::chunk::{Chunk, Layout};
pub use super::vocabulary::is_among;
use super::{json, text, vocabulary};
use crate::model::Seconds;
use crate::problem::{Problem, Result};
use crate::slurm::units::{self, quoted};

const SLOTS: usize = 512;
/// Twice what Slurm prints for a job, and few enough for a slot to hold the position in a byte.
pub const MAX_FIELDS: usize = 250;

/// Reused from one record to the next, so that reading a field allocates nothing.
pub struct Record<'a> {
    pub chunk: Chunk<'a>,
    fields: Vec<(&'a str, Cow<'a, str>)>,
    /// An open-addressed index of `fields`, counting from 1.
    slots: [u8; SLOTS],
    /// What a job or a reservation holds on each node.
    pub details: Vec<Detail<'a>>,
    /// A user's text has imitated Slurm's, so some fields may be forged.
    pub doubtful: bool,
    /// The first written key that means nothing to us.
    pub unknown: Option<&'a str>,
}

#[derive(Clone, Default)]
pub struct Detail<'a> {
    pub nodes: Cow<'a, str>,
    /// `CPU_IDs`, which lists every thread; for a reservation, `CoreIDs`.
    pub ids: Cow<'a, str>,
    /// What JSON gives in place of `ids`.
    pub cores: u32,
    pub cpus: u32,
    pub memory_mb: u64,
    pub gres: Cow<'a, str>,
}

/// Reads each chunk in turn, and hands its record to `visit`.
pub fn for_each<'a>(
    chunks: impl IntoIterator<Item = Chunk<'a>>,
    mut visit: impl FnMut(&mut Record<'a>) -> Result<()>,
) -> Result<()> {
    let mut reused = None;
    for chunk in chunks {
        let record = reused.get_or_insert_with(|| Record::empty(chunk));
        record.read(chunk)?;
        visit(record)?;
    }
    Ok(())
}

impl<'a> Record<'a> {
    fn empty(chunk: Chunk<'a>) -> Self {
        let (fields, details) = (Vec::new(), Vec::new());
        Self { chunk, fields, slots: [0; SLOTS], details, doubtful: false, unknown: None }
    }

    fn read(&mut self, chunk: Chunk<'a>) -> Result<()> {
        self.fields.clear();
        self.details.clear();
        (self.chunk, self.slots, self.doubtful, self.unknown) = (chunk, [0; SLOTS], false, None);
        match chunk.layout {
            Layout::Json => json::fill(self),
            _ => text::fill(self),
        }
    }

    /// The slot that holds `key`, or the free one that would.
    #[inline(always)]
    fn slot(&self, key: &str) -> usize {
        let bytes = key.as_bytes();
        let letter = |at: usize| u32::from(bytes.get(at).map_or(0, |byte| byte | 0x20));
        let length = bytes.len();
        let sample = letter(0) | letter(length / 2) << 8 | letter(length.wrapping_sub(1)) << 16;
        let mut slot = ((sample | (length as u32) << 24).wrapping_mul(0x9e37_79b1) >> 23) as usize;
        while let Some(index) = self.slots[slot].checked_sub(1) {
            let other = self.fields[usize::from(index)].0;
            if other == key || other.eq_ignore_ascii_case(key) {
                break;
            }
            slot = (slot + 1) % SLOTS;
        }
        slot
    }

    /// Adds a field, unless the record has it already or is full.
    #[inline(always)]
    pub fn add(&mut self, key: &'a str, value: impl Into<Cow<'a, str>>) -> bool {
        let slot = self.slot(key);
        let is_new = self.slots[slot] == 0 && self.fields.len() < MAX_FIELDS;
        if is_new {
            self.fields.push((key, value.into()));
            self.slots[slot] = self.fields.len() as u8;
        }
        is_new
    }

    /// Adds a field, or replaces its value.
    pub fn set(&mut self, key: &'a str, value: impl Into<Cow<'a, str>>) {
        match self.slots[self.slot(key)].checked_sub(1) {
            Some(index) => self.fields[usize::from(index)].1 = value.into(),
            None => drop(self.add(key, value)),
        }
    }

    pub fn fields(&self) -> &[(&'a str, Cow<'a, str>)] {
        &self.fields
    }

    pub fn is_written(&self) -> bool {
        self.chunk.layout == Layout::Written
    }

    #[inline(always)]
    pub fn raw(&self, key: &str) -> Option<&str> {
        debug_assert!(
            !self.is_written() || vocabulary::is_read(self.chunk.kind, key),
            "{key} is not in the vocabulary"
        );
        let index = self.slots[self.slot(key)].checked_sub(1)?;
        Some(&self.fields[usize::from(index)].1)
    }

    /// A name or a list, if it is set.
    #[inline(always)]
    pub fn text(&self, key: &str) -> Option<&str> {
        self.raw(key).filter(|value| !matches!(*value, "" | "(null)"))
    }

    #[inline(always)]
    pub fn string(&self, key: &str) -> String {
        self.text(key).unwrap_or("").to_owned()
    }

    #[inline(always)]
    pub fn list(&self, key: &str) -> impl Iterator<Item = &str> {
        self.text(key).into_iter().flat_map(items)
    }

    /// Whether a list has one of `words`, in any case.
    #[inline(always)]
    pub fn lists(&self, key: &str, words: &[&str]) -> bool {
        self.text(key).is_some_and(|list| items(list).any(|item| is_among(item, words)))
    }

    /// Reads a value that Slurm leaves out with a word such as `N/A`.
    #[inline(always)]
    pub fn parse<T>(
        &self,
        key: &str,
        read: impl FnOnce(&str) -> std::result::Result<T, String>,
    ) -> Result<Option<T>> {
        match self.raw(key).filter(|value| is_given(value)) {
            Some(value) => read(value).map(Some).map_err(|cause| self.error(key, &cause)),
            None => Ok(None),
        }
    }

    /// A whole number; `None` also when it is unlimited.
    #[inline(always)]
    pub fn number<T: FromStr>(&self, key: &str) -> Result<Option<T>> {
        Ok(self.parse(key, number)?.flatten())
    }

    /// A count for which 0 means "not set".
    #[inline(always)]
    pub fn positive(&self, key: &str) -> Result<Option<u32>> {
        Ok(self.number(key)?.filter(|&count| count > 0))
    }

    /// A length of time; `None` also when it is unlimited.
    #[inline(always)]
    pub fn duration(&self, key: &str) -> Result<Option<Seconds>> {
        Ok(self.parse(key, units::duration)?.flatten())
    }

    #[inline(always)]
    pub fn flag(&self, key: &str) -> Result<Option<bool>> {
        self.parse(key, |value| match value {
            // BatchFlag counts the launches that failed.
            _ if value.bytes().all(|byte| byte.is_ascii_digit()) => Ok(value != "0"),
            _ if is_among(value, &["yes", "true"]) => Ok(true),
            _ if is_among(value, &["no", "false"]) => Ok(false),
            _ => Err(format!("{} is neither yes nor no", quoted(value))),
        })
    }

    /// An error that points at a field, or at the record where it lacks that field.
    #[cold]
    pub fn error(&self, key: &str, cause: &str) -> Problem {
        let problem = Problem::error(format!("{key}: {cause}"));
        let document = self.chunk.document;
        match self.raw(key).filter(|value| document.offset_of(value).is_some()) {
            Some(value) => document.point_at(value, problem),
            None => self.chunk.place(problem),
        }
    }
}

/// The items of a comma list. They are too short for `split`'s set-up to pay.
pub fn items(list: &str) -> impl Iterator<Item = &str> {
    let mut rest = list;
    let items = std::iter::from_fn(move || {
        let (item, later) = rest.split_at(rest.bytes().position(|byte| byte == b',').unwrap_or(rest.len()));
        let is_done = rest.is_empty();
        rest = later.get(1..).unwrap_or("");
        (!is_done).then(|| item.trim_ascii())
    });
    items.filter(|item| !item.is_empty())
}

#[inline]
pub fn is_given(value: &str) -> bool {
    match value.as_bytes() {
        [] | [b'*'] => false,
        [b'(' | b'N' | b'n' | b'U' | b'u', ..] => !is_among(value, &["(null)", "N/A", "None", "Unknown"]),
        _ => true,
    }
}

/// Reads `4`, and assoc_mgr's `4(2)`, which is a limit and its usage.
pub fn number<T: FromStr>(value: &str) -> std::result::Result<Option<T>, String> {
    if let Ok(number) = value.parse() {
        return Ok(Some(number));
    }
    match before_bracket(value) {
        limit if !is_given(limit) || is_among(limit, &["N", "UNLIMITED", "INFINITE", "-1"]) => Ok(None),
        limit => match limit.parse() {
            Ok(number) => Ok(Some(number)),
            Err(_) if limit.bytes().all(|byte| byte.is_ascii_digit()) => {
                Err(format!("{} is too large", quoted(value)))
            }
            Err(_) => Err(format!("{} is not a whole number", quoted(value))),
        },
    }
}

/// The name in `name(id)`, or the limit in `limit(usage)`.
pub fn before_bracket(value: &str) -> &str {
    value.bytes().position(|byte| byte == b'(').map_or(value, |at| &value[..at])
}

/// How many ids there are in `0-3,8`.
pub fn count_ids(list: &str) -> Option<u32> {
    list.split(',').filter(|range| !range.is_empty()).try_fold(0_u32, |sum, range| {
        let (low, high) = range.split_once('-').unwrap_or((range, range));
        sum.checked_add(high.parse::<u32>().ok()?.checked_sub(low.parse().ok()?)?)?.checked_add(1)
    })
}
