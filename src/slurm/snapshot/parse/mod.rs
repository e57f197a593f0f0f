//! The syntax of a snapshot: finds the records in a document, and the fields in a record.

mod json;
pub(super) mod json_keys;
mod scenario;
mod scontrol;
mod split;
mod table;
mod yaml;

use super::document::InputDocument;
use super::raw::{DocumentContents, Format, RawRecord};
use super::record::Record;
use crate::problem::Result;

/// Finds the records in a document. One that is no part of a snapshot yields no list at all.
pub fn split<'a>(document: &'a InputDocument<'a>) -> Result<DocumentContents<'a>> {
    if let Some(contents) = yaml::split(document) {
        return Ok(contents);
    }
    match json::body(&document.text) {
        Some(body) => json::split(document, body),
        None => split::split(document),
    }
}

/// Splits each of `records` into fields, and passes the result to `visit`.
pub fn for_each<'a>(
    records: impl IntoIterator<Item = RawRecord<'a>>,
    mut visit: impl FnMut(&mut Record<'a>) -> Result<()>,
) -> Result<()> {
    let mut reused = None;
    for raw in records {
        let record = reused.get_or_insert_with(|| Record::empty(raw));
        record.reset(raw);
        match raw.format {
            Format::Json => json::fill(record)?,
            Format::Parsed(job) => {
                job.fields.iter().for_each(|(key, value)| _ = record.fields.add(key, &**value));
                record.details.clone_from(&job.details);
            }
            Format::Scontrol => scontrol::fill(record),
            Format::Scenario => scenario::fill(record)?,
            Format::Sacctmgr(header) => {
                for (key, value) in table::cells(header).zip(table::cells(raw.text)) {
                    record.fields.add(key, value);
                }
            }
        }
        visit(record)?;
    }
    Ok(())
}
