//! Keeps the records of jobs until the listing shows a change, or they are too old.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::listing::ListedJob;
use super::records::{ANY_STATE, WAITING, fetch_in};
use super::squeue::Squeue;
use crate::model::{JobId, JobState, Seconds, Time};
use crate::problem::{Problem, Result};
use crate::slurm::release;
use crate::slurm::snapshot::document::Reply;
use crate::slurm::snapshot::parsed::ParsedJob;

/// How many jobs that are not essential are fetched at once: new or changed ones, and those that have aged.
const MOST_CHANGED: usize = 1000;
const MOST_AGED: usize = 100;
/// Where every fetch prints the whole queue and the queue is longer than this, age counts only after so long.
const SHORT_QUEUE: usize = 500;
const AGE_IN_A_LONG_QUEUE: Seconds = 120;

/// A job whose records are asked for.
#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    /// That of `listed`, or of one of its waiting tasks.
    pub id: JobId,
    pub listed: &'a ListedJob,
    /// It is read now, however many such jobs there are.
    pub is_essential: bool,
    /// How old its records may be. Some changes, as to a comment or a constraint, show in no column.
    pub max_age: Seconds,
}

struct CachedJob {
    /// `None` once a command may have changed the job.
    digest: Option<u64>,
    was_pending: bool,
    read_at: Time,
    records: Vec<Arc<ParsedJob>>,
}

#[derive(Default)]
pub struct JobCache {
    jobs: FxHashMap<JobId, CachedJob>,
}

/// A job list, with the options that its records hide.
#[derive(Clone, Debug, Default)]
pub struct JobRecords {
    pub records: Vec<Arc<ParsedJob>>,
    /// `OptionsOf` records.
    pub options: String,
}

impl JobRecords {
    pub fn options_reply(&self) -> Option<Reply> {
        (!self.options.is_empty()).then(|| Reply::new("options.txt", self.options.clone()))
    }

    /// The files of a snapshot that hold the same.
    pub fn to_replies(&self) -> Vec<Reply> {
        let origin = self.records.first().map(|record| record.origin).unwrap_or_default();
        let parser = origin.parser.map_or(String::new(), |parser| format!("v0.0.{parser}"));
        let jobs = Vec::from_iter(self.records.iter().map(|record| &*record.json)).join(",\n");
        let json = format!(
            "{{\"meta\": {{\"plugin\": {{\"data_parser\": \"{parser}\"}}}}, \"jobs\": [\n{jobs}\n]}}\n"
        );
        [Reply::new("jobs.json", json)].into_iter().chain(self.options_reply()).collect()
    }
}

impl JobCache {
    /// Whether the job had started when it was last read, and has changed since.
    pub fn has_moved_on(&self, listed: &ListedJob) -> bool {
        self.jobs
            .get(&listed.job.id)
            .is_some_and(|cached| !cached.was_pending && cached.digest != Some(listed.digest))
    }

    /// Makes the next `read` fetch each job for which `is_named` holds, given its id or a record's number.
    pub fn mark_changed(&mut self, is_named: impl Fn(JobId) -> bool) {
        for (&id, cached) in &mut self.jobs {
            if is_named(id) || cached.records.iter().any(|record| is_named(record.number.into())) {
                cached.digest = None;
            }
        }
    }

    /// The same for each job whose record differs from one of `records`, which were fetched apart.
    pub fn mark_different(&mut self, records: &[Arc<ParsedJob>]) {
        let fresh = FxHashMap::from_iter(records.iter().map(|record| (record.number, record)));
        let differs =
            |old: &Arc<ParsedJob>| fresh.get(&old.number).is_some_and(|new| new.fields != old.fields);
        self.jobs
            .values_mut()
            .filter(|cached| cached.records.iter().any(differs))
            .for_each(|it| it.digest = None);
    }

    /// Returns the records of the essential jobs, and of the others in their order, up to the first that
    /// could not be read this time. `queue` is the whole listing, and any other job is forgotten.
    pub fn read(
        &mut self,
        squeue: Squeue,
        queue: &[ListedJob],
        wanted: &[Wanted],
        now: Time,
    ) -> Result<JobRecords> {
        self.read_with(squeue, queue, wanted, now, |ids, states| fetch_in(squeue, ids, states))
    }

    pub(super) fn read_with(
        &mut self,
        squeue: Squeue,
        queue: &[ListedJob],
        wanted: &[Wanted],
        now: Time,
        mut fetch: impl FnMut(&[JobId], &str) -> Result<Vec<Arc<ParsedJob>>>,
    ) -> Result<JobRecords> {
        let ids = queue.iter().map(|listed| listed.job.id).chain(wanted.iter().map(|it| it.id));
        let ids = rustc_hash::FxHashSet::from_iter(ids);
        self.jobs.retain(|id, _| ids.contains(id));
        if release::filters_json(squeue.release) {
            let is_waiting_array = |it: &Wanted| it.id.task.is_none() && it.listed.is_array();
            let (arrays, others): (Vec<_>, Vec<_>) =
                self.due(wanted, now, 0).into_iter().partition(is_waiting_array);
            for (jobs, states) in [(arrays, WAITING), (others, ANY_STATE)] {
                self.store(&jobs, fetch(&Vec::from_iter(jobs.iter().map(|it| it.id)), states)?, now)?;
            }
        } else {
            let least_age = if queue.len() > SHORT_QUEUE { AGE_IN_A_LONG_QUEUE } else { 0 };
            if let Some(first) = self.due(wanted, now, least_age).first() {
                self.store(wanted, fetch(&[first.id], ANY_STATE)?, now)?;
            }
        }
        Ok(self.collect(wanted))
    }

    fn due<'a>(&self, wanted: &[Wanted<'a>], now: Time, least_age: Seconds) -> Vec<Wanted<'a>> {
        let (mut essential, mut new, mut changed, mut aged) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for &job in wanted {
            let cached = self.jobs.get(&job.id);
            let is_current = cached.is_some_and(|cached| cached.digest == Some(job.listed.digest));
            let read_at = cached.map_or(0, |cached| cached.read_at);
            match () {
                () if is_current && (0..job.max_age.max(least_age)).contains(&(now - read_at)) => {}
                () if job.is_essential && (!is_current || job.max_age == 0) => essential.push(job),
                () if is_current => aged.push((read_at + job.max_age, job)),
                // Whoever changes many waiting jobs over and over must not keep new ones from being read.
                () if self.usable(&job).is_some() => changed.push((read_at, job)),
                () => new.push(job),
            }
        }
        let oldest = |mut jobs: Vec<(Time, Wanted<'a>)>| {
            jobs.sort_by_key(|(time, _)| *time);
            jobs.into_iter().map(|(_, job)| job)
        };
        essential.extend(new.into_iter().chain(oldest(changed)).take(MOST_CHANGED));
        essential.extend(oldest(aged).take(MOST_AGED));
        essential
    }

    /// An old record of a job that still waits is better than none.
    fn usable(&self, job: &Wanted) -> Option<&CachedJob> {
        let still_waits =
            |cached: &CachedJob| cached.was_pending && job.listed.job.all_are(JobState::Pending);
        self.jobs
            .get(&job.id)
            .filter(|cached| cached.digest == Some(job.listed.digest) || still_waits(cached))
    }

    fn store(&mut self, jobs: &[Wanted], records: Vec<Arc<ParsedJob>>, now: Time) -> Result<()> {
        let mut by_id = FxHashMap::<JobId, Vec<Arc<ParsedJob>>>::default();
        for record in records {
            let array = record.id_in("ArrayJobId");
            let number = array.or(record.id_in("HetJobId")).unwrap_or(record.number);
            let task = array.and(record.field("ArrayTaskId")).and_then(|task| task.parse().ok());
            let waits = record
                .field("JobState")
                .is_some_and(|it| it.contains("PENDING") && !it.contains("COMPLETING"));
            if task.is_some() && waits {
                by_id.entry(number.into()).or_default().push(record.clone());
            }
            by_id.entry(JobId { number, task }).or_default().push(record);
        }
        for &Wanted { id, listed, .. } in jobs {
            let records = by_id.remove(&id).unwrap_or_default();
            let was_pending = listed.job.all_are(JobState::Pending);
            // Slurm keeps a job for a while after its end, so this one cannot be gone.
            if records.is_empty() && (listed.holds_resources() || (was_pending && !listed.is_array())) {
                return Err(Problem::error(format!("`squeue --json` did not list job {id}")));
            }
            self.jobs
                .insert(id, CachedJob { digest: Some(listed.digest), was_pending, read_at: now, records });
        }
        Ok(())
    }

    fn collect(&self, wanted: &[Wanted]) -> JobRecords {
        let (mut newest, mut has_gap) = (BTreeMap::new(), false);
        for job in wanted {
            let cached = self.usable(job);
            has_gap |= cached.is_none();
            let Some(cached) = cached.filter(|_| job.is_essential || !has_gap) else { continue };
            // An array task that has just started or been requeued may be there twice.
            for record in &cached.records {
                let entry = ((cached.read_at, job.id.task), record, job.listed);
                let known = newest.entry(record.number).or_insert(entry);
                *known = std::cmp::max_by_key(*known, entry, |(age, ..)| *age);
            }
        }
        let mut all = JobRecords::default();
        for (number, (_, record, listed)) in newest {
            // 26.05 may fold the rows of an array's tasks into one.
            let row = listed.rows.iter().find(|row| row.number == number).unwrap_or(&listed.rows[0]);
            if !row.options.is_empty() {
                _ = writeln!(all.options, "OptionsOf={number} {}", row.options);
            }
            all.records.push(record.clone());
        }
        all
    }
}
