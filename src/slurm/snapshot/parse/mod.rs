//! The syntax of a snapshot: finds the records in a document, and the fields in a record.

mod json;
mod json_keys;
mod scenario;
mod scontrol;
mod split;

use super::document::Document;
use super::raw::{Chunk, Contents, Layout};
use super::record::Record;
use crate::problem::Result;

/// Finds the records in a document. One that is no part of a snapshot yields no list at all.
pub fn split<'a>(document: &'a Document<'a>) -> Result<Contents<'a>> {
    match json::body(&document.text) {
        Some(body) => json::split(document, body),
        None => split::split(document),
    }
}

/// Reads each chunk in turn, and hands its record to `visit`.
pub fn for_each<'a>(
    chunks: impl IntoIterator<Item = Chunk<'a>>,
    mut visit: impl FnMut(&mut Record<'a>) -> Result<()>,
) -> Result<()> {
    let mut reused = None;
    for chunk in chunks {
        let record = reused.get_or_insert_with(|| Record::empty(chunk));
        record.reset(chunk);
        match chunk.layout {
            Layout::Json => json::fill(record)?,
            Layout::Printed => scontrol::fill(record),
            Layout::Written => scenario::fill(record)?,
            Layout::Row(header) => {
                for (key, value) in header.split('|').zip(chunk.text.split('|')) {
                    record.fields.add(key.trim_ascii(), value.trim_ascii());
                }
            }
        }
        visit(record)?;
    }
    Ok(())
}
