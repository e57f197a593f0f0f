//! From job records to jobs: each id once, and each hetjob whole.

use std::borrow::Cow;
use std::collections::hash_map::Entry as Slot;
use std::{panic, thread};

use rustc_hash::FxHashMap;

use super::entry::{Entry, INHERITED, Reader, split_id};
use crate::model::{Job, JobId, JobState, PendingReason};
use crate::problem::{Problem, Result};
use crate::slurm::snapshot::notes::Remarks;
use crate::slurm::snapshot::parse;
use crate::slurm::snapshot::raw::{Chunk, Layout};
use crate::slurm::snapshot::record::Record;

const FORGED_CURE: &str = "a job's name, comment or path may hold line feeds; take the job list as JSON";

/// Fewer records than this are not worth a thread.
const MIN_BATCH: usize = 400;
const MAX_THREADS: usize = 8;

#[derive(Default)]
pub struct Queue<'a> {
    pub entries: Vec<Entry>,
    /// Each id's place in `entries`, and its record.
    seen: FxHashMap<JobId, (usize, &'a Chunk<'a>)>,
    /// Whole records may be a user's invention.
    pub forged: bool,
}

impl<'a> Queue<'a> {
    /// A long list of Slurm's is read on several threads, to the same result as on one.
    pub fn read(&mut self, chunks: &'a [Chunk<'a>], reader: &mut Reader) -> Result<()> {
        // A written record may lean on the one before it.
        let is_worth_threads = chunks.len() >= 2 * MIN_BATCH && chunks[0].layout != Layout::Written;
        let cores = is_worth_threads.then(|| thread::available_parallelism().ok()).flatten();
        let threads = cores.map_or(1, |cores| cores.get().min(MAX_THREADS).min(chunks.len() / MIN_BATCH));
        let batches = read_batches(chunks, threads, reader)?;
        self.entries.reserve_exact(chunks.len());
        self.seen.reserve(chunks.len());
        for (entry, chunk) in batches.into_iter().flatten().zip(chunks) {
            if entry.doubtful {
                let id = entry.job.id;
                let cause = format!("some text of job {id} imitates Slurm's fields, so nobody is evicted");
                self.suspect(*chunk, cause, reader.remarks);
            }
            self.add(entry, chunk, reader.remarks)?;
        }
        Ok(())
    }

    pub fn suspect(&mut self, chunk: Chunk, cause: String, remarks: &mut Remarks) {
        self.forged = true;
        remarks.warn(|| chunk.place(Problem::warning(cause).hint(FORGED_CURE)));
    }

    fn add(&mut self, entry: Entry, chunk: &'a Chunk<'a>, remarks: &mut Remarks) -> Result<()> {
        let id = entry.job.id;
        let (index, earlier) = match self.seen.entry(id) {
            Slot::Occupied(slot) => *slot.get(),
            Slot::Vacant(slot) => {
                slot.insert((self.entries.len(), chunk));
                self.entries.push(entry);
                return Ok(());
            }
        };
        let is_same_file = std::ptr::eq(earlier.document, chunk.document);
        if is_same_file && chunk.layout == Layout::Written && earlier.layout == Layout::Written {
            let problem = Problem::error(format!("job {id} is written twice"));
            return Err(chunk.place(problem.hint("give each job an id of its own; 42+1 takes the id 43")));
        } else if is_same_file && chunk.layout != Layout::Json && chunk.text != earlier.text {
            self.suspect(*chunk, format!("job {id} is listed twice, so nobody is evicted"), remarks);
        } else {
            remarks.about("Some jobs are listed twice, and the last record counts", id);
            self.entries[index] = entry;
        }
        Ok(())
    }

    pub fn into_jobs(self, remarks: &mut Remarks) -> Vec<Job> {
        let mut groups: FxHashMap<u32, Vec<Entry>> = FxHashMap::default();
        self.entries
            .iter()
            .filter_map(|entry| entry.hetjob)
            .for_each(|member| _ = groups.entry(member.leader).or_default());
        let mut jobs = Vec::with_capacity(self.entries.len());
        for entry in self.entries {
            // A written leader may leave out its `+0`.
            let own = Some(entry.job.id.number).filter(|_| entry.job.id.task.is_none());
            match entry.hetjob.map(|member| member.leader).or(own).and_then(|leader| groups.get_mut(&leader))
            {
                Some(group) => group.push(entry),
                None => jobs.push(entry.job),
            }
        }
        let mut groups: Vec<_> = groups.into_iter().collect();
        groups.sort_unstable_by_key(|(leader, _)| *leader);
        jobs.extend(groups.into_iter().filter_map(|(leader, group)| join(leader, group, remarks)));
        if !jobs.is_sorted_by_key(|job| job.id) {
            jobs.sort_unstable_by_key(|job| job.id);
        }
        jobs
    }
}

fn read_batches(chunks: &[Chunk], threads: usize, reader: &mut Reader) -> Result<Vec<Vec<Entry>>> {
    let (cluster, directory, clock) = (reader.cluster, reader.directory, *reader.clock);
    let read = |batch: &[Chunk]| {
        let (mut clock, mut remarks) = (clock, Remarks::default());
        let entries =
            read_batch(batch, Reader { cluster, directory, clock: &mut clock, remarks: &mut remarks });
        (entries, clock.latest, remarks)
    };
    let mut batches = chunks.chunks(chunks.len().div_ceil(threads).max(1));
    let outcomes: Vec<_> = thread::scope(|scope| {
        let first = batches.next();
        let spawn = |batch| (batch, thread::Builder::new().spawn_scoped(scope, move || read(batch)));
        let others: Vec<_> = batches.map(spawn).collect();
        let others = others.into_iter().map(|(batch, thread)| match thread {
            Ok(thread) => thread.join().unwrap_or_else(|panic| panic::resume_unwind(panic)),
            // A login node may ration threads.
            Err(_) => read(batch),
        });
        first.map(read).into_iter().chain(others).collect()
    });
    let merged = outcomes.into_iter().map(|(entries, latest, remarks)| {
        reader.clock.has_passed(latest);
        reader.remarks.absorb(remarks);
        entries
    });
    merged.collect()
}

fn read_batch(chunks: &[Chunk], mut reader: Reader) -> Result<Vec<Entry>> {
    let (mut entries, mut elder) = (Vec::with_capacity(chunks.len()), Vec::new());
    parse::for_each(chunks.iter().copied(), |record| {
        if record.is_written() {
            inherit(record, &mut elder);
        }
        let entry = reader.read(record)?;
        reader.remarks.check_keys(record);
        if record.raw("ArrayTaskId").is_some_and(|tasks| tasks.contains("...")) {
            let sentence = "Some task lists are cut short (print them with SLURM_BITSTR_LEN=0), and only \
                            the tasks shown are planned";
            reader.remarks.about(sentence, entry.job.id);
        }
        entries.push(entry);
        Ok(())
    })?;
    Ok(entries)
}

fn join(leader: u32, mut group: Vec<Entry>, remarks: &mut Remarks) -> Option<Job> {
    let offset = |entry: &Entry| entry.hetjob.map_or(0, |member| member.offset);
    group.sort_by_key(offset);
    let size = group.iter().filter_map(|entry| entry.hetjob?.size).max().unwrap_or(0);
    let is_whole = group.len() >= size as usize && group.iter().map(offset).eq(0..group.len() as u32);
    let mut parts = group.into_iter().map(|entry| entry.job);
    let mut job = Job { id: leader.into(), ..parts.next()? };
    job.components.extend(parts.flat_map(|part| part.components));
    for component in job.components.iter_mut().filter(|part| !is_whole && part.state == JobState::Pending) {
        remarks.about("Some hetjobs lack a component, so they are not planned", job.id);
        component.blocked_reason = Some(PendingReason::Unknown("MissingComponent".into()));
    }
    Some(job)
}

/// Gives a written `42+1` the fields that it leaves to the record before it, and remembers its own.
fn inherit<'a>(record: &mut Record<'a>, elder: &mut Vec<(&'a str, Cow<'a, str>)>) {
    let hetjob_of = |id: &str, named: Option<&str>| named.unwrap_or(split_id(id).0).to_owned();
    let field =
        |key: &str| elder.iter().find(|(other, _)| other.eq_ignore_ascii_case(key)).map(|(_, value)| value);
    let own = hetjob_of(record.raw("JobId").unwrap_or(""), record.text("HetJobId"));
    let is_component =
        record.text("HetJobId").is_some() || record.raw("JobId").is_some_and(|id| id.contains('+'));
    if is_component
        && field("JobId").is_some_and(|id| hetjob_of(id, field("HetJobId").map(|id| &**id)) == own)
    {
        for key in INHERITED {
            field(key).into_iter().for_each(|value| _ = record.fields.add(key, value.clone()));
        }
    }
    *elder = record.fields.pairs().to_vec();
}
