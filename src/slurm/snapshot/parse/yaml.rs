//! Recognises topology.yaml, and the output of `scontrol show topoconf`.

use super::split::MAX_PREAMBLE;
use crate::slurm::snapshot::document::InputDocument;
use crate::slurm::snapshot::raw::{DocumentContents, Format, RawRecord, RecordKind};

/// The document as one record, if it is a list of topologies after any prompt or banner.
pub fn split<'a>(document: &'a InputDocument<'a>) -> Option<DocumentContents<'a>> {
    let lines = document.text.lines().filter(|line| !line.trim().is_empty() && !line.trim().starts_with('#'));
    // After a record has begun, a dash may come from a job's name or comment.
    let mut preamble = lines
        .take(MAX_PREAMBLE)
        .take_while(|line| !line.contains(['=', '|']) && !line.trim().starts_with('{'));
    let first =
        preamble.find(|line| ["- ", "---", "%YAML"].iter().any(|start| line.trim().starts_with(start)))?;
    let mut text = &document.text[document.offset_of(first)?..];
    if let Some(end) = text.find("\n...") {
        text = &text[..=end];
    }
    let mut contents = DocumentContents::default();
    contents.push(RawRecord { kind: RecordKind::Topologies, format: Format::Scontrol, text, document });
    let names_one = |line: &str| line.trim_start_matches([' ', '-', '{']).starts_with("topology:");
    text.lines().any(names_one).then_some(contents)
}
