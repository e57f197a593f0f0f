//! Joins the rows of job steps, requeued runs and hetjob components into jobs.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::dialect::Rewriter;
use super::header::{COMMAND, SacctColumn, SacctHeader};
use super::row::{self, KnownTres, RowIdentity, RunOutcome};
use super::spreadsheet::refuse_altered;
use crate::model::{JobId, Time};
use crate::problem::{Problem, Result};
use crate::simulate::trace::capacity::reserve_next_job;
use crate::simulate::trace::lines::{TraceLine, TraceLines};
use crate::simulate::workload::{Name, Names, TraceJob, Workload};
use crate::slurm::Zone;
use crate::slurm::units::Parsed;

/// A user's text may contain line breaks. A row that spans more lines than this is unreadable.
const MAX_PIECES: usize = 100;
pub const UNREADABLE: &str = "unreadable";

/// Identifies a component by its cluster, its job and its hetjob offset.
type ComponentKey = (Name, JobId, usize);

/// A component with all its runs so far.
struct ComponentRuns {
    key: ComponentKey,
    record: TraceJob,
    outcome: RunOutcome,
    /// The job has no row of its own, and is pieced together from its steps.
    from_steps: bool,
}

/// The components read so far.
#[derive(Default)]
struct SacctReader {
    workload: Workload,
    names: Names,
    known_tres: KnownTres,
    entries: Vec<ComponentRuns>,
    /// The last entry with each key. Ids wrap around, so a key can come again.
    latest: FxHashMap<ComponentKey, usize>,
    first_unreadable: Option<(usize, String)>,
}

pub fn read(lines: &mut TraceLines, mut header: SacctHeader, zone: &Zone) -> Result<Workload> {
    let mut reader = SacctReader::default();
    // The pieces of a row with line breaks in it, and the line where it began.
    let mut broken: Option<(usize, String)> = None;
    let mut rewriter = Rewriter::new(header.dialect);
    while let Some(TraceLine { number, untrimmed, .. }) = lines.next()? {
        let text = rewriter.rewrite(untrimmed, header.width());
        if !header.dialect.is_plain
            && let Some(row) = header.row(text)
        {
            refuse_altered(&row, zone).map_err(|problem| problem.at_line(number))?;
        }
        let goes_on = |(first, _): &(usize, String)| header.is_short(text) && number - first < MAX_PIECES;
        if let Some((first, _)) = broken.take_if(|row| !goes_on(row)) {
            reader.drop_unreadable(first, "it has too few columns".into());
        }
        let is_users_list = broken.is_some() && header.dialect.is_plain && !text.contains('|');
        if !header.is_short(text) && reader.line(&header, text, number, zone).is_ok() {
            reserve_next_job(&mut reader.entries)?;
        } else if let Some(next) = SacctHeader::recognise(untrimmed).filter(|_| !is_users_list) {
            // Dumps of several periods may stand one after the other.
            header = next.map_err(|problem| problem.at_line(number))?;
            rewriter = Rewriter::new(header.dialect);
        } else if broken.is_some() || text.contains(char::is_alphanumeric) {
            let (first, mut joined) = broken.take().unwrap_or((number, String::new()));
            joined.push_str(text);
            if header.is_short(&joined) {
                broken = Some((first, joined));
            } else if let Err(cause) = reader.line(&header, &joined, first, zone) {
                reader.drop_unreadable(first, cause);
            }
        }
    }
    if let Some((first, _)) = broken {
        reader.drop_unreadable(first, "it has too few columns".into());
    }
    reader.finish(&header)
}

impl SacctReader {
    fn drop_unreadable(&mut self, line: usize, cause: String) {
        self.workload.drop_one(UNREADABLE);
        self.first_unreadable.get_or_insert((line, cause));
    }

    /// Adds one row, and changes nothing if it fails.
    fn line(&mut self, header: &SacctHeader, text: &str, number: usize, zone: &Zone) -> Parsed<()> {
        let row = header.row(text).ok_or(match header.dialect.delimiter {
            ',' => "it has too many columns, as a field with commas is not in quotes",
            _ => "it has too many columns",
        })?;
        let Some(RowIdentity { id, offset, is_step }) = row::identity(&row, number)? else {
            self.workload.drop_one("never started");
            return Ok(());
        };
        let key = (self.names.get(row.get(SacctColumn::Cluster).unwrap_or("")), id, offset);
        let earlier = self.latest.get(&key).copied();
        let has_ids = header.has(SacctColumn::JobId) || header.has(SacctColumn::JobIdRaw);
        // A spreadsheet writes the id of step 7.0 as 7.
        let of_jobs = [SacctColumn::Timelimit, SacctColumn::TimelimitRaw, SacctColumn::Partition];
        let is_step = is_step || (earlier.is_some() && row.leaves_empty(&of_jobs));
        if is_step && (!has_ids || earlier.is_some_and(|index| !self.entries[index].from_steps)) {
            return Ok(());
        }
        let (record, outcome) = row::run(&row, id, zone, &mut self.names, &mut self.known_tres)?;
        let entry = ComponentRuns { key, record, outcome, from_steps: is_step };
        match earlier {
            Some(index) => self.merge(index, entry),
            None => self.add(entry),
        }
        Ok(())
    }

    fn add(&mut self, entry: ComponentRuns) {
        self.latest.insert(entry.key.clone(), self.entries.len());
        self.entries.push(entry);
    }

    fn merge(&mut self, index: usize, mut new: ComponentRuns) {
        let old = &mut self.entries[index];
        if new.from_steps {
            return old.add_step(new.record);
        }
        let same_run = old.record.recorded_start == new.record.recorded_start;
        match (old.outcome, new.outcome) {
            _ if old.from_steps => *old = new,
            (RunOutcome::Final, _) if same_run || new.record.arrival <= old.record.arrival => {
                self.workload.drop_one("listed twice");
            }
            (RunOutcome::Final, _) => self.add(new),
            // It was requeued and has not run again, so the run that was cut short is all that is known.
            (RunOutcome::Interrupted | RunOutcome::StillRunning, RunOutcome::NeverStarted) => {}
            _ => {
                new.record.arrival = new.record.arrival.min(old.record.arrival);
                *old = new;
            }
        }
    }

    fn finish(mut self, header: &SacctHeader) -> Result<Workload> {
        let has_limits = header.has(SacctColumn::Timelimit) || header.has(SacctColumn::TimelimitRaw);
        self.add_notes(has_limits);
        self.workload.lacks_limits = !has_limits;
        let mut leaders: FxHashMap<(Name, JobId), usize> = FxHashMap::default();
        let mut others = BTreeMap::new();
        for (index, ComponentRuns { key: (cluster, id, offset), mut record, outcome, from_steps }) in
            self.entries.into_iter().enumerate()
        {
            if from_steps || !has_limits {
                record.time_limit = Some(record.run_time);
            }
            record.recorded_start = record.recorded_start.filter(|_| !from_steps);
            match (outcome, offset) {
                (RunOutcome::NeverStarted, _) => self.workload.drop_one("never started"),
                (_, 0) => {
                    leaders.insert((cluster, id), self.workload.records.len());
                    self.workload.records.push(record);
                }
                _ => drop(others.insert((offset, index), (cluster, record))),
            }
        }
        for (cluster, component) in others.into_values() {
            match leaders.get(&(cluster, component.id)) {
                Some(&leader) => join(&mut self.workload.records[leader], component),
                None => self.workload.drop_one("part of a hetjob whose leader is missing"),
            }
        }
        match self.first_unreadable {
            Some((line, cause)) if self.workload.records.is_empty() => {
                Err(Problem::error(format!("no row can be replayed, and this one cannot be read: {cause}"))
                    .at_line(line)
                    .hint(COMMAND))
            }
            _ => Ok(self.workload),
        }
    }

    fn add_notes(&mut self, has_limits: bool) {
        let count =
            |test: fn(&ComponentRuns) -> bool| self.entries.iter().filter(|entry| test(entry)).count();
        let running = count(|entry| entry.outcome == RunOutcome::StillRunning);
        let from_steps = count(|entry| entry.from_steps);
        let notes = &mut self.workload.notes;
        if let Some((line, cause)) = &self.first_unreadable {
            notes.push(format!("The first unreadable row is line {line}: {cause}."));
        }
        if running > 0 {
            notes.push(format!("Jobs that were still running ({running}) run as long as they had by then."));
        }
        if from_steps > 0 {
            notes.push(format!(
                "Jobs with no row of their own ({from_steps}) are pieced together from their steps."
            ));
        }
        if !has_limits {
            notes.push("There is no Timelimit column, so each job's limit is its exact run time.".into());
        }
        if self.entries.iter().any(|entry| entry.key.0 != self.entries[0].key.0) {
            notes.push("The dump holds several clusters, which are replayed as one.".into());
        }
    }
}

impl ComponentRuns {
    /// The job lasts from its first step's start to its last step's end, and is as wide as its widest.
    fn add_step(&mut self, step: TraceJob) {
        let span = |record: &TraceJob| -> (Time, Time) {
            let start = record.recorded_start.unwrap_or(record.arrival);
            (start, start + record.run_time)
        };
        let ((start, end), (step_start, step_end)) = (span(&self.record), span(&step));
        let start = start.min(step_start);
        if step.cpus() > self.record.cpus() {
            self.record.components = step.components;
        }
        self.record.arrival = self.record.arrival.min(step.arrival);
        self.record.recorded_start = Some(start);
        self.record.run_time = end.max(step_end) - start;
    }
}

/// A hetjob arrives with its first component, and lasts as long as its longest.
fn join(hetjob: &mut TraceJob, component: TraceJob) {
    hetjob.arrival = hetjob.arrival.min(component.arrival);
    hetjob.run_time = hetjob.run_time.max(component.run_time);
    hetjob.time_limit = hetjob.time_limit.zip(component.time_limit).map(|(one, other)| one.max(other));
    hetjob.components.extend(component.components);
}
