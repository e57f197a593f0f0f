//! One record's fields under scontrol's names, read as typed values.
//!
//! Every format, text or JSON, fills a [`Record`], so each rule about a field is written once.

use std::str::FromStr;

use super::document::JsonOrigin;
use super::fields::FieldTable;
use super::keys;
pub use super::parsed::NodeDetail;
use super::raw::{Format, RawRecord};
use super::values::{is_given, items, number};
use crate::model::Seconds;
use crate::problem::{Problem, Result};
use crate::slurm::units::{self, Parsed, is_among, quoted};

/// The fields of one record. It is reused for the next one, so reading a field allocates nothing.
pub struct Record<'a> {
    pub raw: RawRecord<'a>,
    pub fields: FieldTable<'a>,
    /// What a job or a reservation has on each node.
    pub details: Vec<NodeDetail<'a>>,
    /// A user's text has imitated Slurm's, so some fields may be forged.
    pub may_be_forged: bool,
    /// The first unknown key in a scenario's record.
    pub unknown: Option<&'a str>,
}

impl<'a> Record<'a> {
    pub fn empty(raw: RawRecord<'a>) -> Self {
        Self { raw, fields: FieldTable::new(), details: Vec::new(), may_be_forged: false, unknown: None }
    }

    /// Empties the record for the next `raw`, and keeps its memory.
    pub fn reset(&mut self, raw: RawRecord<'a>) {
        self.fields.clear();
        self.details.clear();
        (self.raw, self.may_be_forged, self.unknown) = (raw, false, None);
    }

    pub fn is_scenario(&self) -> bool {
        self.raw.format == Format::Scenario
    }

    /// `None` unless the record is JSON.
    pub fn origin(&self) -> Option<JsonOrigin> {
        match self.raw.format {
            Format::Json => Some(self.raw.document.origin.get().copied().unwrap_or_default()),
            Format::Parsed(job) => Some(job.origin),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn value(&self, key: &str) -> Option<&str> {
        debug_assert!(!self.is_scenario() || keys::is_read(self.raw.kind, key), "list {key} in keys");
        self.fields.get(key)
    }

    /// Returns a field's text, unless it is empty or `(null)`.
    #[inline(always)]
    pub fn text(&self, key: &str) -> Option<&str> {
        self.value(key).filter(|value| !matches!(*value, "" | "(null)"))
    }

    #[inline(always)]
    pub fn has(&self, key: &str) -> bool {
        self.text(key).is_some()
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

    /// Reads a field with `read`. Returns `None` if it is absent, or a placeholder such as `N/A`.
    #[inline(always)]
    pub fn parse<T>(&self, key: &str, read: impl FnOnce(&str) -> Parsed<T>) -> Result<Option<T>> {
        match self.value(key).filter(|value| is_given(value)) {
            Some(value) => read(value).map(Some).map_err(|cause| self.error(key, &cause)),
            None => Ok(None),
        }
    }

    /// Reads a whole number. Returns `None` if it is absent or unlimited.
    #[inline(always)]
    pub fn number<T: FromStr>(&self, key: &str) -> Result<Option<T>> {
        Ok(self.parse(key, number)?.flatten())
    }

    /// Reads a count for which 0 means "not set".
    #[inline(always)]
    pub fn positive(&self, key: &str) -> Result<Option<u32>> {
        Ok(self.number(key)?.filter(|&count| count > 0))
    }

    /// Reads a length of time. Returns `None` if it is absent or unlimited.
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

    /// Builds an error that points at a field, or at the record if it lacks that field.
    #[cold]
    pub fn error(&self, key: &str, cause: &str) -> Problem {
        let problem = Problem::error(format!("{key}: {cause}"));
        let document = self.raw.document;
        match self.value(key).filter(|value| document.offset_of(value).is_some()) {
            Some(value) => document.point_at(value, problem),
            None => self.raw.place(problem),
        }
    }
}
