//! Splits a hand-written record into fields, and refuses likely typing errors.

use super::scontrol::{add, span};
use crate::problem::{Problem, Result};
use crate::slurm::snapshot::fields::MAX_FIELDS;
use crate::slurm::snapshot::keys;
use crate::slurm::snapshot::raw::RecordKind;
use crate::slurm::snapshot::record::Record;
use crate::slurm::snapshot::values::count_ids;
use crate::slurm::spelling::did_you_mean;
use crate::slurm::units::{is_among, quoted};

pub fn fill(record: &mut Record) -> Result<()> {
    let (kind, document) = (record.raw.kind, record.raw.document);
    let refuse =
        |slice, cause: String, hint: &str| document.point_at(slice, Problem::error(cause).hint(hint));
    for line in record.raw.text.lines() {
        let mut prose = None;
        let mut rest = line.trim_ascii();
        while !rest.is_empty() && !rest.starts_with('#') {
            let word = rest.split_ascii_whitespace().next().unwrap_or(rest);
            let pair = word.split_once('=').filter(|(key, _)| prose.is_none() || keys::is_known(kind, key));
            let mut length = word.len();
            match (pair, prose) {
                (Some((key, mut value)), _) if !key.is_empty() => {
                    prose = keys::is_prose(key).then_some((key, value));
                    if let Some(inside) = rest[key.len() + 1..].strip_prefix('"') {
                        let unclosed =
                            || refuse(word, "this quote is not closed".into(), "end it on this line");
                        value = inside.split_once('"').ok_or_else(unclosed)?.0;
                        (length, prose) = (key.len() + value.len() + 3, None);
                    }
                    add_written(record, key, value)?;
                }
                (_, Some((key, start))) => record.fields.set(key, span(record, start, word)),
                _ => {
                    let hint = "write no blanks around = and put a value that has blanks in double quotes";
                    return Err(refuse(word, format!("{} is not Key=Value", quoted(word)), hint));
                }
            }
            rest = rest[length..].trim_ascii_start();
        }
    }
    match record.details.iter().find(|detail| count_ids(&detail.ids).is_none_or(|count| count == 0)) {
        Some(_) if kind == RecordKind::Job => {
            let problem = Problem::error("Nodes describes an allocation, and needs its CPU_IDs");
            Err(record.raw.place(problem.hint("without them, use NodeList or NumNodes")))
        }
        _ => Ok(()),
    }
}

fn add_written<'a>(record: &mut Record<'a>, key: &'a str, value: &'a str) -> Result<()> {
    let (kind, document) = (record.raw.kind, record.raw.document);
    let refuse = |cause: String, hint: String| Err(document.point_at(key, Problem::error(cause).hint(hint)));
    if !keys::is_known(kind, key) {
        if let Some(meant) = keys::nearest(kind, key) {
            return refuse(format!("{} is not a key here", quoted(key)), did_you_mean(meant));
        }
        record.unknown = record.unknown.or(Some(key));
    }
    if kind == RecordKind::Job && record.details.is_empty() && is_among(key, &["Mem", "GRES", "CPU_IDs"]) {
        let hint = "ask with NumCPUs, MinMemoryNode or TresPerNode".into();
        return refuse(format!("{key} describes an allocation, and follows Nodes"), hint);
    }
    if record.fields.pairs().len() == MAX_FIELDS {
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
