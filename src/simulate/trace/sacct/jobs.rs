//! The output of `sacct -P`: rows of steps, runs and components, put together as jobs.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::header::{COMMAND, Column, Header};
use super::row::{self, Ending, Identity};
use crate::model::{JobId, Time};
use crate::problem::{Problem, Result};
use crate::simulate::trace::capacity::reserve_next_job;
use crate::simulate::trace::lines::{TraceLine, TraceLines};
use crate::simulate::workload::{Name, Names, Record, Workload};
use crate::slurm::Zone;

/// A row that line breaks in a user's text have cut into more pieces than this is given up.
const MAX_PIECES: usize = 100;
const UNREADABLE: &str = "unreadable";

/// A component: its cluster, its job and its offset.
type Key = (Name, JobId, usize);

/// A component with all its runs so far.
struct Entry {
    key: Key,
    record: Record,
    ending: Ending,
    /// It has no row of its own, and is pieced together from its steps.
    from_steps: bool,
}

#[derive(Default)]
struct Reader {
    workload: Workload,
    names: Names,
    entries: Vec<Entry>,
    /// The last entry with each key. Ids wrap around, so a key can come again.
    latest: FxHashMap<Key, usize>,
    first_fault: Option<(usize, String)>,
}

pub fn read(lines: &mut TraceLines, mut header: Header, zone: &Zone) -> Result<Workload> {
    let mut reader = Reader::default();
    // The pieces of a row with line breaks in it, and the line where it began.
    let mut broken: Option<(usize, String)> = None;
    while let Some(TraceLine { number, text }) = lines.next()? {
        let goes_on = |(first, _): &(usize, String)| header.is_short(text) && number - first < MAX_PIECES;
        if let Some((first, _)) = broken.take_if(|row| !goes_on(row)) {
            reader.fault(first, "it has too few columns".into());
        }
        if !header.is_short(text) && reader.line(&header, text, number, zone).is_ok() {
            reserve_next_job(&mut reader.entries)?;
        } else if let Some(next) = Header::recognise(text) {
            // Dumps of several periods may stand one after the other.
            header = next.map_err(|problem| problem.at_line(number))?;
        } else if broken.is_some() || text.contains(char::is_alphanumeric) {
            let (first, mut joined) = broken.take().unwrap_or((number, String::new()));
            joined.push_str(text);
            if header.is_short(&joined) {
                broken = Some((first, joined));
            } else if let Err(cause) = reader.line(&header, &joined, first, zone) {
                reader.fault(first, cause);
            }
        }
    }
    if let Some((first, _)) = broken {
        reader.fault(first, "it has too few columns".into());
    }
    reader.finish(&header)
}

impl Reader {
    fn fault(&mut self, line: usize, cause: String) {
        self.workload.drop_one(UNREADABLE);
        self.first_fault.get_or_insert((line, cause));
    }

    /// Changes nothing when it fails.
    fn line(
        &mut self,
        header: &Header,
        text: &str,
        number: usize,
        zone: &Zone,
    ) -> std::result::Result<(), String> {
        let row = header.row(text).ok_or("it has too many columns")?;
        let Some(Identity { id, offset, is_step }) = row::identity(&row, number)? else {
            self.workload.drop_one("never started");
            return Ok(());
        };
        let key = (self.names.get(row.get(Column::Cluster).unwrap_or("")), id, offset);
        let earlier = self.latest.get(&key).copied();
        let has_ids = header.has(Column::JobId) || header.has(Column::JobIdRaw);
        if is_step && (!has_ids || earlier.is_some_and(|index| !self.entries[index].from_steps)) {
            return Ok(());
        }
        let (record, ending) = row::run(&row, id, zone, &mut self.names)?;
        let entry = Entry { key, record, ending, from_steps: is_step };
        match earlier {
            Some(index) => self.merge(index, entry),
            None => self.add(entry),
        }
        Ok(())
    }

    fn add(&mut self, entry: Entry) {
        self.latest.insert(entry.key.clone(), self.entries.len());
        self.entries.push(entry);
    }

    fn merge(&mut self, index: usize, mut new: Entry) {
        let old = &mut self.entries[index];
        if new.from_steps {
            return old.add_step(new.record);
        }
        let same_run = old.record.recorded_start == new.record.recorded_start;
        match (old.ending, new.ending) {
            _ if old.from_steps => *old = new,
            (Ending::Final, _) if same_run || new.record.arrival <= old.record.arrival => {
                self.workload.drop_one("listed twice");
            }
            (Ending::Final, _) => self.add(new),
            // It was requeued and has not run again, so the run that was cut short is all that is known.
            (Ending::Interrupted | Ending::StillRunning, Ending::NeverStarted) => {}
            _ => {
                new.record.arrival = new.record.arrival.min(old.record.arrival);
                *old = new;
            }
        }
    }

    fn finish(mut self, header: &Header) -> Result<Workload> {
        self.explain(header);
        let has_limits = header.has(Column::Limit) || header.has(Column::LimitRaw);
        let mut leaders: FxHashMap<(Name, JobId), usize> = FxHashMap::default();
        let mut others = BTreeMap::new();
        for (index, Entry { key: (cluster, id, offset), mut record, ending, from_steps }) in
            self.entries.into_iter().enumerate()
        {
            if from_steps || !has_limits {
                record.time_limit = Some(record.run_time);
            }
            record.recorded_start = record.recorded_start.filter(|_| !from_steps);
            match (ending, offset) {
                (Ending::NeverStarted, _) => self.workload.drop_one("never started"),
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
        match self.first_fault {
            Some((line, cause)) if self.workload.records.is_empty() => {
                Err(Problem::error(format!("no row can be replayed, and this one cannot be read: {cause}"))
                    .at_line(line)
                    .hint(COMMAND))
            }
            _ => Ok(self.workload),
        }
    }

    fn explain(&mut self, header: &Header) {
        let count = |test: fn(&Entry) -> bool| self.entries.iter().filter(|entry| test(entry)).count();
        let running = count(|entry| entry.ending == Ending::StillRunning);
        let from_steps = count(|entry| entry.from_steps);
        let notes = &mut self.workload.notes;
        if let Some((line, cause)) = &self.first_fault {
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
        if !header.has(Column::Limit) && !header.has(Column::LimitRaw) {
            notes.push("There is no Timelimit column, so each job's limit is its exact run time.".into());
        }
        if self.entries.iter().any(|entry| entry.key.0 != self.entries[0].key.0) {
            notes.push("The dump holds several clusters, which are replayed as one.".into());
        }
    }
}

impl Entry {
    /// The job lasts from its first step's start to its last step's end, and is as wide as its widest.
    fn add_step(&mut self, step: Record) {
        let span = |record: &Record| -> (Time, Time) {
            let start = record.recorded_start.unwrap_or(record.arrival);
            (start, start + record.run_time)
        };
        let ((start, end), (step_start, step_end)) = (span(&self.record), span(&step));
        let start = start.min(step_start);
        if step.cpus() > self.record.cpus() {
            self.record.parts = step.parts;
        }
        self.record.arrival = self.record.arrival.min(step.arrival);
        self.record.recorded_start = Some(start);
        self.record.run_time = end.max(step_end) - start;
    }
}

/// A hetjob arrives with its first component, and lasts as long as its longest.
fn join(hetjob: &mut Record, component: Record) {
    hetjob.arrival = hetjob.arrival.min(component.arrival);
    hetjob.run_time = hetjob.run_time.max(component.run_time);
    hetjob.time_limit = hetjob.time_limit.zip(component.time_limit).map(|(one, other)| one.max(other));
    hetjob.parts.extend(component.parts);
}
