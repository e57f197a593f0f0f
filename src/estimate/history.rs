//! The site's past jobs, indexed so that one can ask what was known at any moment.

use rustc_hash::FxHashMap;

use crate::model::{Cluster, Job, JobId, JobState, NEVER, Seconds, Time, UNLIMITED_RUN, preempt_rules};
use crate::simulate::machine::default_partition;
use crate::simulate::{TraceComponent, TraceJob, least_cpus};

pub const DAY: Seconds = 86_400;

/// What makes two jobs alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Traits {
    /// `None` for a user without a history.
    pub user: Option<u32>,
    pub limit: Seconds,
    pub cpus: u64,
}

/// One job of the history.
pub struct PastJob {
    pub id: JobId,
    pub traits: Traits,
    pub arrival: Time,
    pub start: Time,
    /// `NEVER` while it runs.
    pub end: Time,
    /// An index into `History::owners`.
    pub owner: usize,
    pub components: Vec<TraceComponent>,
}

/// The jobs that have started on a cluster.
#[derive(Default)]
pub struct History {
    /// By arrival.
    pub(super) jobs: Vec<PastJob>,
    /// A job for each combination of user, account, QOS and partition.
    pub(super) owners: Vec<Job>,
    /// The first and the last end. A dump has all jobs of this time, and only the long ones from before it.
    pub(super) span: Option<[Time; 2]>,
    /// How many of its jobs have ended.
    pub(super) ended: usize,
    /// For each job, the latest end among it and those before it.
    latest_end: Vec<Time>,
    by_start: Vec<u32>,
    /// The jobs of each user, by start.
    by_user: Vec<Vec<u32>>,
    users: FxHashMap<String, u32>,
}

impl History {
    /// What was known at `now`. A dump may be older or newer than that, so the cluster says what runs.
    pub fn new(mut records: Vec<TraceJob>, cluster: &Cluster, now: Time) -> Self {
        records
            .retain(|it| !it.still_runs && it.recorded_start.is_some_and(|start| start + it.run_time <= now));
        let running = cluster.jobs.iter().filter(|job| job.all_are(JobState::Running));
        records.extend(running.filter_map(TraceJob::running));
        Self::whole(records, cluster)
    }

    /// All jobs of a dump that have a recorded start.
    pub fn whole(mut records: Vec<TraceJob>, cluster: &Cluster) -> Self {
        records.sort_by_key(|record| record.arrival);
        let (mut history, mut owners) = (Self::default(), FxHashMap::default());
        history.jobs.reserve(records.len());
        for record in records {
            let Some(start) = record.recorded_start.map(|start| start.max(record.arrival)) else { continue };
            let partitions = record.components[0].shape.partitions.clone();
            let key = [record.user.clone(), record.account.clone(), record.qos.clone(), partitions];
            let (owner, user) = *owners.entry(key).or_insert_with(|| {
                history.owners.push(record.job(default_partition(cluster), |_| 0));
                let next = history.users.len() as u32;
                (history.owners.len() - 1, *history.users.entry(record.user.to_string()).or_insert(next))
            });
            let limit = record.time_limit.unwrap_or_else(|| default_limit(cluster, &history.owners[owner]));
            history.jobs.push(PastJob {
                id: record.id,
                traits: Traits {
                    user: Some(user),
                    limit: limit.clamp(1, UNLIMITED_RUN),
                    cpus: record.cpus(),
                },
                arrival: record.arrival,
                start,
                end: if record.still_runs { NEVER } else { start + record.run_time },
                owner,
                components: record.components,
            });
        }
        history.index();
        history
    }

    fn index(&mut self) {
        let ends = self.jobs.iter().map(|job| job.end).filter(|&end| end < NEVER);
        self.ended = ends.clone().count();
        self.span = ends.clone().min().zip(ends.max()).map(Into::into);
        let mut latest = Time::MIN;
        for job in &self.jobs {
            latest = latest.max(job.end);
            self.latest_end.push(latest);
        }
        let mut starts: Vec<_> =
            self.jobs.iter().zip(0..).map(|(job, at)| (job.start, at, job.traits.user)).collect();
        starts.sort_unstable();
        self.by_user = vec![Vec::new(); self.users.len()];
        for (_, at, user) in starts {
            self.by_start.push(at);
            user.into_iter().for_each(|user| self.by_user[user as usize].push(at));
        }
    }

    pub(super) fn traits_of(&self, cluster: &Cluster, job: &Job) -> Traits {
        let cpus = job.components.iter().map(|component| match component.run {
            Some(_) => preempt_rules::allocated_cpus_and_gpus(component).0,
            None => least_cpus(&component.request),
        });
        let limit = job.leader().time_limit.unwrap_or_else(|| default_limit(cluster, job));
        Traits {
            user: self.users.get(&job.user).copied(),
            limit: limit.clamp(1, UNLIMITED_RUN),
            cpus: cpus.sum(),
        }
    }

    /// How many jobs arrived before `time`.
    pub(super) fn arrived_before(&self, time: Time) -> usize {
        self.jobs.partition_point(|job| job.arrival < time)
    }

    /// The jobs that waited or ran when job `last` arrived, which is the last of them.
    pub(super) fn present_with(&self, last: usize) -> impl Iterator<Item = usize> {
        let now = self.jobs[last].arrival;
        let first = self.latest_end.partition_point(|&end| end <= now);
        (first..=last).filter(move |&at| self.jobs[at].end > now)
    }

    /// The jobs that had started before `now`, the latest first.
    pub(super) fn started(&self, now: Time) -> impl Iterator<Item = &PastJob> {
        self.latest_of(&self.by_start, now)
    }

    /// The same for one user.
    pub(super) fn started_by(&self, user: Option<u32>, now: Time) -> impl Iterator<Item = &PastJob> {
        self.latest_of(user.map_or(&[], |user| &self.by_user[user as usize]), now)
    }

    fn latest_of<'a>(&'a self, list: &'a [u32], now: Time) -> impl Iterator<Item = &'a PastJob> {
        let known = list.partition_point(|&at| self.jobs[at as usize].start < now);
        (0..known).rev().map(move |place| &self.jobs[list[place] as usize])
    }
}

fn default_limit(cluster: &Cluster, job: &Job) -> Seconds {
    let partition = job.leader().partitions.first().and_then(|name| cluster.partition(name));
    partition.and_then(|it| it.default_time.or(it.max_time)).unwrap_or(UNLIMITED_RUN)
}

impl Traits {
    /// From 1 for the same time limit and size, towards 0. Users set both for a kind of work, so any
    /// difference at all counts.
    pub fn likeness(&self, other: &Self) -> f32 {
        let near = |one: f32, other: f32, if_unequal: f32| match one == other {
            true => 1.0,
            false => if_unequal * one.min(other) / one.max(other),
        };
        near(self.limit as f32, other.limit as f32, 0.5)
            * near(self.cpus as f32, other.cpus as f32, 0.5).max(0.2)
    }
}
