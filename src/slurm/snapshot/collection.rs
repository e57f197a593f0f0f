//! Collects the records of several documents, and answers what is needed before a conf is chosen.

use std::sync::Arc;

use super::clock::SnapshotClock;
use super::document::InputDocument;
use super::parse;
use super::parsed::ParsedJob;
use super::raw::{DocumentContents, Format, RawRecord, RecordKind};
use crate::hostlist;
use crate::model::Time;
use crate::problem::{Level, Problem, Result};
use crate::slurm::conf::Conf;
use crate::slurm::key_value;
use crate::slurm::zone::Zone;

pub const HOW_TO_SAVE: &str =
    "run `hetplan snapshot DIR` on the cluster, or save `scontrol -d show job` and `scontrol -d show node`";

/// The records of all documents of a snapshot, found but not yet split into fields.
#[derive(Default)]
pub struct RawSnapshot<'a> {
    pub(super) documents: Vec<DocumentContents<'a>>,
}

impl<'a> RawSnapshot<'a> {
    /// Collects the records of one document, and drops any warnings.
    pub fn of(document: &'a InputDocument<'a>) -> Result<Self> {
        let mut snapshot = Self::default();
        snapshot.add(document, &mut Vec::new()).map(|()| snapshot)
    }

    /// Adds the records of one document.
    pub fn add(&mut self, document: &'a InputDocument<'a>, warnings: &mut Vec<Problem>) -> Result<()> {
        let contents = parse::split(document)?;
        if let Some(heading) = contents.summary_table {
            let is_all = contents.lists.is_empty();
            let level = if is_all && !document.is_optional { Level::Error } else { Level::Warning };
            let problem = Problem::new(level, "a table like this holds too little to plan with");
            let problem = document.point_at(heading, problem.hint(HOW_TO_SAVE));
            if level == Level::Error {
                return Err(problem);
            }
            warnings.push(problem);
            if is_all {
                return Ok(());
            }
        }
        if contents.lists.is_empty() || (document.is_optional && only_looks_like_settings(&contents)) {
            let what = if document.text.trim().is_empty() { "empty" } else { "not part of a snapshot" };
            if !document.is_optional {
                let problem = Problem::error(format!("this is {what}")).in_file(document.name);
                return Err(problem.hint(format!("{HOW_TO_SAVE}; hetplan-snapshot(5) lists what is read")));
            }
            warnings.push(
                Problem::new(Level::Note, format!("skipped, since it is {what}")).in_file(document.name),
            );
            return Ok(());
        }
        if let Some(line) = contents.unrecognised_line {
            let hint = "begin a record with a key such as JobId= or NodeName=, and a comment with #";
            if line.starts_with(char::is_alphanumeric) && line.contains('=') {
                return Err(document.point_at(line, Problem::error("this line is no record").hint(hint)));
            }
            warnings.push(document.point_at(line, Problem::warning("this line is skipped").hint(hint)));
        }
        self.documents.push(contents);
        Ok(())
    }

    /// Adds a job list that has been split already. `document` only names it.
    pub fn add_jobs(&mut self, document: &'a InputDocument<'a>, jobs: &'a [Arc<ParsedJob>]) {
        let raw = |job: &'a Arc<ParsedJob>| RawRecord {
            kind: RecordKind::Job,
            format: Format::Parsed(job),
            text: &job.json,
            document,
        };
        let records = jobs.iter().map(raw).collect();
        self.documents.push(DocumentContents { records, lists: vec![RecordKind::Job], ..Default::default() });
    }

    pub fn describes_a_cluster(&self) -> bool {
        self.documents.iter().flat_map(|contents| &contents.lists).any(|kind| *kind != RecordKind::Timestamp)
    }

    pub(super) fn lists(&self, kind: RecordKind) -> bool {
        self.documents.iter().any(|contents| contents.lists.contains(&kind))
    }

    pub(super) fn records(&self, kind: RecordKind) -> impl Iterator<Item = RawRecord<'a>> + Clone {
        let listing = self.documents.iter().filter(move |contents| contents.lists.contains(&kind));
        listing.flat_map(|contents| &contents.records).filter(move |raw| raw.kind == kind).copied()
    }

    pub(super) fn settings(&self, format: Format) -> impl Iterator<Item = (&'a str, &'a str, RawRecord<'a>)> {
        self.records(RecordKind::Setting).filter(move |raw| raw.format == format).filter_map(|raw| {
            let (key, value) = key_value::split_line(raw.text)?;
            Some((key, value, raw))
        })
    }

    /// Returns the first word of a setting in the snapshot. A scenario's value overrides scontrol's.
    pub fn setting(&self, key: &str) -> Option<&'a str> {
        let mut all = self.settings(Format::Scenario).chain(self.settings(Format::Scontrol));
        let (_, value, _) = all.find(|(other, ..)| other.eq_ignore_ascii_case(key))?;
        value.split_ascii_whitespace().next().filter(|value| *value != "(null)")
    }

    /// Reads the output of `scontrol show config`, if the snapshot has it.
    pub fn printed_conf(&self) -> Result<Option<Conf>> {
        let Some((.., first)) = self.settings(Format::Scontrol).next() else { return Ok(None) };
        let pairs = self.settings(Format::Scontrol).map(|(key, value, _)| (key, value));
        Conf::from_pairs(first.document.name, pairs).map(Some)
    }

    /// Applies the settings that a scenario writes, such as `KillWait=10`.
    pub fn apply_settings(&self, conf: &mut Option<Conf>) -> Result<()> {
        for (key, value, raw) in self.settings(Format::Scenario) {
            let value = value.split('#').next().unwrap_or(value).trim();
            let mut outcome = conf.get_or_insert_default().set(&format!("{key}={value}"));
            if value.contains(char::is_whitespace) && !value.starts_with('"') {
                let hint =
                    "begin a record with a key such as JobId=, and give each setting a line of its own";
                outcome = Err(Problem::error(format!("no record begins with {key}")).hint(hint));
            }
            outcome.map_err(|problem| raw.place(Problem { place: None, ..problem }))?;
        }
        Ok(())
    }

    /// Returns the time and the time zone that the snapshot states.
    pub fn recorded(&self) -> Result<(Option<Time>, Option<Zone>)> {
        let (mut time, mut zone) = (None, None);
        let named = |name: &str| {
            Zone::named(name).ok_or(format!("{name:?} is not a zone such as UTC or Europe/Oslo"))
        };
        parse::for_each(self.records(RecordKind::Timestamp), |record| {
            zone = record.parse("TimeZone", named)?.or(zone);
            Ok(())
        })?;
        let clock = SnapshotClock { zone: zone.unwrap_or_else(Zone::local), now: None, latest: None };
        parse::for_each(self.records(RecordKind::Timestamp), |record| {
            time = time.max(clock.time(record, "Now")?);
            Ok(())
        })?;
        Ok((time, zone))
    }

    /// Whether the snapshot describes nodes, but none for which `is_ours` holds.
    pub fn has_other_nodes_than(&self, is_ours: impl Fn(&str) -> bool) -> Result<bool> {
        let mut shared = false;
        for raw in self.records(RecordKind::Node) {
            parse::for_each([raw], |record| {
                // A bad host list is reported later, when the nodes are read.
                _ = hostlist::for_each(record.text("NodeName").unwrap_or(""), |name| shared |= is_ours(name));
                Ok(())
            })?;
            if shared {
                return Ok(false);
            }
        }
        Ok(self.records(RecordKind::Node).next().is_some())
    }
}

/// Detects a script, a note or a copy of slurm.conf, whose `Key=Value` lines resemble a scenario's.
fn only_looks_like_settings(contents: &DocumentContents) -> bool {
    let is_scenario = |raw: &&RawRecord| raw.kind == RecordKind::Setting && raw.format == Format::Scenario;
    let mut lines = contents.records.iter().filter(is_scenario).map(|raw| raw.text);
    let is_conf = |line: &str| ["SlurmctldHost", "ControlMachine"].iter().any(|key| line.starts_with(key));
    let is_foreign = |line: &str| contents.unrecognised_line.is_some() || Conf::default().set(line).is_err();
    match contents.lists[..] {
        [RecordKind::Setting] if lines.clone().next().is_some_and(is_foreign) => true,
        _ => lines.any(is_conf),
    }
}
