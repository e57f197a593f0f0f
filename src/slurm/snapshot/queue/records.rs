//! Fetches the records of chosen jobs as JSON, in batches that bound squeue's memory.

use std::sync::Arc;

use super::squeue::Squeue;
use crate::model::JobId;
use crate::problem::{Problem, Result};
use crate::slurm::client::Failure;
use crate::slurm::release;
use crate::slurm::snapshot::document::{InputDocument, Reply};
use crate::slurm::snapshot::parse;
use crate::slurm::snapshot::parsed::{NodeDetail, ParsedJob};
use crate::slurm::snapshot::raw::{Format, RecordKind};

/// squeue needs 150 kB for each job.
const BATCH: usize = 400;
pub const ANY_STATE: &str = "--states=all";
/// An array's id stands for all its tasks, so those that wait are picked by their state.
pub const WAITING: &str = "--states=PENDING,REQUEUED,REQUEUE_HOLD,SPECIAL_EXIT,RESV_DEL_HOLD";

/// The records of `ids`, a hetjob whole. A job that Slurm has forgotten is left out.
pub fn fetch(squeue: Squeue, ids: &[JobId]) -> Result<Vec<Arc<ParsedJob>>> {
    let mut records = fetch_in(squeue, ids, ANY_STATE)?;
    let numbers = rustc_hash::FxHashSet::from_iter(ids.iter().map(|id| id.number));
    let is_asked = |record: &ParsedJob, key| record.id_in(key).is_some_and(|id| numbers.contains(&id));
    records.retain(|record| ["JobId", "HetJobId", "ArrayJobId"].iter().any(|key| is_asked(record, key)));
    Ok(records)
}

/// As `OptionsOf` records, the flags of these pending jobs, which text does not show.
pub fn fetch_flags(squeue: Squeue, ids: &[JobId]) -> Result<String> {
    let line = |record: &Arc<ParsedJob>| {
        Some(format!("OptionsOf={} Flags={}\n", record.number, record.field("Flags")?))
    };
    Ok(fetch_in(squeue, ids, WAITING)?.iter().filter_map(line).collect())
}

/// A release that cannot filter gives every record.
pub fn fetch_in(squeue: Squeue, ids: &[JobId], states: &str) -> Result<Vec<Arc<ParsedJob>>> {
    let json = release::json_option(squeue.release);
    if !release::filters_json(squeue.release) && !ids.is_empty() {
        return parse_records(squeue.run(&[ANY_STATE, &json])?);
    }
    let mut records = Vec::new();
    for batch in ids.chunks(BATCH) {
        let list = Vec::from_iter(batch.iter().map(JobId::to_string)).join(",");
        match squeue.run(&[states, &json, &format!("--jobs={list}")]) {
            // It says this only if it was asked for one job.
            Err(error) if matches!(&error.failure, Failure::Refused(words) if words.contains("Invalid job id specified")) =>
                {}
            reply => records.extend(parse_records(reply?)?),
        }
    }
    Ok(records)
}

pub fn parse_records(json: Vec<u8>) -> Result<Vec<Arc<ParsedJob>>> {
    let reply = Reply::new("squeue --json", json);
    let document = InputDocument::new(&reply);
    let contents = parse::split(&document)?;
    if contents.lists != [RecordKind::Job] || contents.records.iter().any(|raw| raw.format != Format::Json) {
        return Err(Problem::error("`squeue --json` did not list the jobs"));
    }
    let mut records = Vec::new();
    parse::for_each(contents.records, |record| {
        let fields = record.fields.pairs().iter().filter(|(_, value)| !value.is_empty());
        records.push(Arc::new(ParsedJob {
            number: record.positive("JobId")?.ok_or_else(|| record.error("JobId", "a job needs one"))?,
            json: record.raw.text.into(),
            origin: record.origin().unwrap_or_default(),
            fields: fields.map(|(key, value)| ((*key).into(), (**value).into())).collect(),
            details: record.details.drain(..).map(NodeDetail::into_owned).collect(),
        }));
        Ok(())
    })?;
    Ok(records)
}
