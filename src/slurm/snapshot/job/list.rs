//! Joins job records into jobs, so that each id appears once and each hetjob is whole.

use std::borrow::Cow;
use std::collections::hash_map::Entry;
use std::{panic, thread};

use rustc_hash::FxHashMap;

use super::entry::{INHERITED, JobEntry, JobReader, split_id};
use crate::model::{Job, JobId, JobState, PendingReason};
use crate::problem::{Problem, Result};
use crate::slurm::snapshot::notes::SnapshotNotes;
use crate::slurm::snapshot::parse;
use crate::slurm::snapshot::raw::{Format, RawRecord};
use crate::slurm::snapshot::record::Record;

const FORGED_HINT: &str = "a job's name, comment or path may hold line feeds; take the job list as JSON";

/// Fewer records than this are not worth a thread.
const MIN_BATCH: usize = 400;
const MAX_THREADS: usize = 8;

/// The job records read so far.
#[derive(Default)]
pub struct JobList<'a> {
    pub entries: Vec<JobEntry>,
    /// For each id, its index in `entries` and its record.
    seen: FxHashMap<JobId, (usize, &'a RawRecord<'a>)>,
    /// Some records may have been forged through a job's name, comment or path.
    pub forged: bool,
}

impl<'a> JobList<'a> {
    /// Reads `records`. A long list from Slurm is shared among threads, which does not change the result.
    pub fn read(&mut self, records: &'a [RawRecord<'a>], reader: &mut JobReader) -> Result<()> {
        // A scenario's record may inherit from the previous one, so those are read in order.
        let is_worth_threads = records.len() >= 2 * MIN_BATCH && records[0].format != Format::Scenario;
        let cores = is_worth_threads.then(|| thread::available_parallelism().ok()).flatten();
        let threads = cores.map_or(1, |cores| cores.get().min(MAX_THREADS).min(records.len() / MIN_BATCH));
        let batches = read_batches(records, threads, reader)?;
        self.entries.reserve_exact(records.len());
        self.seen.reserve(records.len());
        for (entry, raw) in batches.into_iter().flatten().zip(records) {
            if entry.may_be_forged {
                let id = entry.job.id;
                let cause = format!("some text of job {id} imitates Slurm's fields, so nobody is preempted");
                self.mark_forged(*raw, cause, reader.notes);
            }
            self.add(entry, raw, reader.notes)?;
        }
        Ok(())
    }

    pub fn mark_forged(&mut self, raw: RawRecord, cause: String, notes: &mut SnapshotNotes) {
        self.forged = true;
        notes.warn(|| raw.place(Problem::warning(cause).hint(FORGED_HINT)));
    }

    fn add(&mut self, entry: JobEntry, raw: &'a RawRecord<'a>, notes: &mut SnapshotNotes) -> Result<()> {
        let id = entry.job.id;
        let (index, earlier) = match self.seen.entry(id) {
            Entry::Occupied(slot) => *slot.get(),
            Entry::Vacant(slot) => {
                slot.insert((self.entries.len(), raw));
                self.entries.push(entry);
                return Ok(());
            }
        };
        let is_same_file = std::ptr::eq(earlier.document, raw.document);
        if is_same_file && raw.format == Format::Scenario && earlier.format == Format::Scenario {
            let problem = Problem::error(format!("job {id} is written twice"));
            return Err(raw.place(problem.hint("give each job an id of its own; 42+1 takes the id 43")));
        } else if is_same_file
            && matches!(raw.format, Format::Scontrol | Format::Scenario)
            && raw.text != earlier.text
        {
            self.mark_forged(*raw, format!("job {id} is listed twice, so nobody is preempted"), notes);
        } else {
            notes.note_for("Some jobs are listed twice, and the last record counts", id);
            self.entries[index] = entry;
        }
        Ok(())
    }

    pub fn into_jobs(self, notes: &mut SnapshotNotes) -> Vec<Job> {
        let members = self.entries.iter().filter_map(|entry| entry.hetjob);
        let mut groups: FxHashMap<u32, Vec<JobEntry>> =
            members.map(|member| (member.leader, Vec::new())).collect();
        let mut jobs = Vec::with_capacity(self.entries.len());
        for entry in self.entries {
            // In a scenario, the leader may leave out its `+0`.
            let own = Some(entry.job.id.number).filter(|_| entry.job.id.task.is_none());
            match entry.hetjob.map(|member| member.leader).or(own).and_then(|leader| groups.get_mut(&leader))
            {
                Some(group) => group.push(entry),
                None => jobs.push(entry.job),
            }
        }
        let mut groups: Vec<_> = groups.into_iter().collect();
        groups.sort_unstable_by_key(|(leader, _)| *leader);
        jobs.extend(groups.into_iter().filter_map(|(leader, group)| join(leader, group, notes)));
        if !jobs.is_sorted_by_key(|job| job.id) {
            jobs.sort_unstable_by_key(|job| job.id);
        }
        jobs
    }
}

fn read_batches(records: &[RawRecord], threads: usize, reader: &mut JobReader) -> Result<Vec<Vec<JobEntry>>> {
    let (cluster, node_table, hidden, clock) =
        (reader.cluster, reader.node_table, reader.hidden, *reader.clock);
    let read = |batch: &[RawRecord]| {
        let (mut clock, mut notes) = (clock, SnapshotNotes::default());
        let entries = read_batch(
            batch,
            JobReader { cluster, node_table, hidden, clock: &mut clock, notes: &mut notes },
        );
        (entries, clock.latest, notes)
    };
    let mut batches = records.chunks(records.len().div_ceil(threads).max(1));
    let outcomes: Vec<_> = thread::scope(|scope| {
        let first = batches.next();
        let spawn = |batch| (batch, thread::Builder::new().spawn_scoped(scope, move || read(batch)));
        let others: Vec<_> = batches.map(spawn).collect();
        let others = others.into_iter().map(|(batch, thread)| match thread {
            Ok(thread) => thread.join().unwrap_or_else(|panic| panic::resume_unwind(panic)),
            // A login node may limit the number of threads.
            Err(_) => read(batch),
        });
        first.map(read).into_iter().chain(others).collect()
    });
    let merged = outcomes.into_iter().map(|(entries, latest, notes)| {
        reader.clock.has_passed(latest);
        reader.notes.merge(notes);
        entries
    });
    merged.collect()
}

fn read_batch(records: &[RawRecord], mut reader: JobReader) -> Result<Vec<JobEntry>> {
    let (mut entries, mut previous) = (Vec::with_capacity(records.len()), Vec::new());
    parse::for_each(records.iter().copied(), |record| {
        if record.is_scenario() {
            inherit(record, &mut previous);
        }
        reader.hidden.add_to(record);
        let entry = reader.read(record)?;
        reader.notes.check_keys(record);
        if record.value("ArrayTaskId").is_some_and(|tasks| tasks.contains("...")) {
            let sentence = "Some task lists are cut short (print them with SLURM_BITSTR_LEN=0), and only \
                            the tasks shown are planned";
            reader.notes.note_for(sentence, entry.job.id);
        }
        entries.push(entry);
        Ok(())
    })?;
    Ok(entries)
}

fn join(leader: u32, mut group: Vec<JobEntry>, notes: &mut SnapshotNotes) -> Option<Job> {
    let offset = |entry: &JobEntry| entry.hetjob.map_or(0, |member| member.offset);
    group.sort_by_key(offset);
    let size = group.iter().filter_map(|entry| entry.hetjob?.size).max().unwrap_or(0);
    let is_whole = group.len() >= size as usize && group.iter().map(offset).eq(0..group.len() as u32);
    let mut members = group.into_iter().map(|entry| entry.job);
    let mut job = Job { id: leader.into(), ..members.next()? };
    job.components.extend(members.flat_map(|member| member.components));
    let waiting = job.components.iter_mut().filter(|component| component.state == JobState::Pending);
    for component in waiting.filter(|_| !is_whole) {
        notes.note_for("Some hetjobs lack a component, so they are not planned", job.id);
        component.blocked_reason = Some(PendingReason::Unknown("MissingComponent".into()));
    }
    Some(job)
}

/// Fills a scenario's `42+1` with the fields that it inherits, and saves its own for the next record.
fn inherit<'a>(record: &mut Record<'a>, previous: &mut Vec<(&'a str, Cow<'a, str>)>) {
    let hetjob_of = |id: &str, named: Option<&str>| named.unwrap_or(split_id(id).0).to_owned();
    let field = |key: &str| {
        previous.iter().find(|(other, _)| other.eq_ignore_ascii_case(key)).map(|(_, value)| value)
    };
    let own = hetjob_of(record.value("JobId").unwrap_or(""), record.text("HetJobId"));
    let is_component = record.has("HetJobId") || record.value("JobId").is_some_and(|id| id.contains('+'));
    if is_component
        && field("JobId").is_some_and(|id| hetjob_of(id, field("HetJobId").map(|id| &**id)) == own)
    {
        for key in INHERITED.split(' ') {
            field(key).into_iter().for_each(|value| _ = record.fields.add(key, value.clone()));
        }
    }
    *previous = record.fields.pairs().to_vec();
}
