//! Collects the records of several documents, and answers what is needed before a conf is chosen.

use super::clock::Clock;
use super::document::{Document, IfForeign};
use super::parse;
use super::raw::{Chunk, Contents, Kind, Layout};
use crate::model::Time;
use crate::problem::{Level, Problem, Result};
use crate::slurm::conf::Conf;
use crate::slurm::key_value;
use crate::slurm::zone::Zone;

/// The records of some documents, recognised but not yet read.
#[derive(Default)]
pub struct Snapshot<'a> {
    pub(super) parts: Vec<Contents<'a>>,
}

impl<'a> Snapshot<'a> {
    /// A document that is not part of a snapshot is an error if it is `required`, and else a note.
    pub fn add(
        &mut self,
        document: &'a Document<'a>,
        if_foreign: IfForeign,
        warnings: &mut Vec<Problem>,
    ) -> Result<()> {
        let required = if_foreign == IfForeign::Refuse;
        let contents = parse::split(document)?;
        if contents.lists.is_empty() || (!required && only_looks_like_settings(&contents)) {
            let what = if document.text.trim().is_empty() { "empty" } else { "not part of a snapshot" };
            let problem = match required {
                true => {
                    Problem::error(format!("this is {what}")).hint("hetplan-snapshot(5) lists what is read")
                }
                false => Problem::new(Level::Note, format!("skipped, since it is {what}")),
            };
            let problem = problem.in_file(document.name);
            if required {
                return Err(problem);
            }
            warnings.push(problem);
            return Ok(());
        }
        if let Some(line) = contents.stray {
            let hint = "begin a record with a key such as JobId= or NodeName=, and a comment with #";
            let problem = document.point_at(line, Problem::warning("this line is skipped").hint(hint));
            match line.starts_with(char::is_alphanumeric) && line.contains('=') {
                true => {
                    return Err(Problem {
                        level: Level::Error,
                        cause: "this line is no record".into(),
                        ..problem
                    });
                }
                false => warnings.push(problem),
            }
        }
        self.parts.push(contents);
        Ok(())
    }

    pub fn describes_a_cluster(&self) -> bool {
        self.parts.iter().flat_map(|part| &part.lists).any(|kind| *kind != Kind::Moment)
    }

    pub(super) fn lists(&self, kind: Kind) -> bool {
        self.parts.iter().any(|part| part.lists.contains(&kind))
    }

    pub(super) fn chunks(&self, kind: Kind) -> impl Iterator<Item = Chunk<'a>> + Clone {
        let parts = self.parts.iter().filter(move |part| part.lists.contains(&kind));
        parts.flat_map(|part| &part.chunks).filter(move |chunk| chunk.kind == kind).copied()
    }

    pub(super) fn settings(&self, layout: Layout) -> impl Iterator<Item = (&'a str, &'a str, Chunk<'a>)> {
        self.chunks(Kind::Setting).filter(move |chunk| chunk.layout == layout).filter_map(|chunk| {
            let (key, value) = key_value::split_line(chunk.text)?;
            Some((key, value, chunk))
        })
    }

    /// A key of the snapshot's own configuration, printed or written.
    pub fn setting(&self, key: &str) -> Option<&'a str> {
        let all = self.settings(Layout::Written).chain(self.settings(Layout::Printed));
        let mut values = all.filter(|(other, ..)| other.eq_ignore_ascii_case(key)).map(|(_, value, _)| value);
        values
            .next()
            .and_then(|value| value.split_ascii_whitespace().next())
            .filter(|value| *value != "(null)")
    }

    /// The output of `scontrol show config`, if there is any.
    pub fn printed_conf(&self) -> Result<Option<Conf>> {
        let Some((.., first)) = self.settings(Layout::Printed).next() else { return Ok(None) };
        let pairs = self.settings(Layout::Printed).map(|(key, value, _)| (key, value));
        Conf::from_pairs(first.document.name, pairs).map(Some)
    }

    /// Applies the settings that a scenario writes, such as `KillWait=10`.
    pub fn apply_settings(&self, conf: &mut Option<Conf>) -> Result<()> {
        for (key, value, chunk) in self.settings(Layout::Written) {
            let value = value.split('#').next().unwrap_or(value).trim();
            let mut outcome = conf.get_or_insert_default().set(&format!("{key}={value}"));
            if value.contains(char::is_whitespace) && !value.starts_with('"') {
                let hint =
                    "begin a record with a key such as JobId=, and give each setting a line of its own";
                outcome = Err(Problem::error(format!("no record begins with {key}")).hint(hint));
            }
            outcome.map_err(|problem| chunk.place(Problem { place: None, ..problem }))?;
        }
        Ok(())
    }

    /// The moment and the zone that it records.
    pub fn recorded(&self) -> Result<(Option<Time>, Option<Zone>)> {
        let (mut time, mut zone) = (None, None);
        let named = |name: &str| {
            Zone::named(name).ok_or(format!("{name:?} is not a zone such as UTC or Europe/Oslo"))
        };
        parse::for_each(self.chunks(Kind::Moment), |record| {
            zone = record.parse("TimeZone", named)?.or(zone);
            Ok(())
        })?;
        let clock = Clock { zone: zone.unwrap_or_else(Zone::local), now: None, latest: None };
        parse::for_each(self.chunks(Kind::Moment), |record| {
            time = time.max(clock.time(record, "Now")?);
            Ok(())
        })?;
        Ok((time, zone))
    }

    /// Whether it describes nodes, none of which is ours.
    pub fn has_other_nodes_than(&self, is_ours: impl Fn(&str) -> bool) -> Result<bool> {
        let (mut described, mut shared) = (false, false);
        let mut chunks = self.chunks(Kind::Node);
        while let Some(chunk) = chunks.next().filter(|_| !shared) {
            parse::for_each([chunk], |record| {
                described = true;
                // A list that cannot be read is reported with the nodes.
                _ = crate::hostlist::for_each(record.text("NodeName").unwrap_or(""), |name| {
                    shared |= is_ours(name)
                });
                Ok(())
            })?;
        }
        Ok(described && !shared)
    }
}

/// Scripts, notes and a copy of slurm.conf have `Key=Value` lines too.
fn only_looks_like_settings(contents: &Contents) -> bool {
    let is_written = |chunk: &&Chunk| chunk.kind == Kind::Setting && chunk.layout == Layout::Written;
    let mut lines = contents.chunks.iter().filter(is_written).map(|chunk| chunk.text);
    let is_conf = |line: &str| ["SlurmctldHost", "ControlMachine"].iter().any(|key| line.starts_with(key));
    let is_foreign = |line: &str| contents.stray.is_some() || Conf::default().set(line).is_err();
    match contents.lists[..] {
        [Kind::Setting] if lines.clone().next().is_some_and(is_foreign) => true,
        _ => lines.any(is_conf),
    }
}
