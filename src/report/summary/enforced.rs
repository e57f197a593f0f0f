//! Gathers the events of `hetplan run` by job, by user and by day.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::waits::Waits;
use crate::model::{Seconds, Time};
use crate::slurm::Zone;
use crate::store::{CommitmentCost, Event, EventKind, JobTimes, Tally, VictimOutcome};

/// What `hetplan run` and `hetplan preempt` did.
#[derive(Default, Serialize)]
pub struct Enforced {
    pub totals: Tally,
    /// From submission to start.
    pub waits: Option<Waits>,
    /// A user's evictions are those of that user's jobs. Waste and idle time go to the committed job's owner.
    pub users: BTreeMap<String, Tally>,
    pub days: BTreeMap<String, Tally>,
    pub served: Vec<Served>,
    pub released: Vec<Released>,
    pub declined: Vec<Declined>,
    pub evictions: Vec<Evicted>,
    /// The owner of each open commitment.
    #[serde(skip)]
    open: FxHashMap<String, String>,
    /// The last date that was worked out, and its minute.
    #[serde(skip)]
    date: Option<(Time, String)>,
}

/// A job that started on its commitment.
#[derive(Serialize)]
pub struct Served {
    pub time: Time,
    pub job: String,
    pub user: String,
    pub nodes: String,
    #[serde(flatten)]
    pub times: Option<JobTimes>,
    pub wait_s: Option<Seconds>,
    /// From the commitment to the start.
    pub committed_s: Seconds,
    #[serde(flatten)]
    pub cost: Option<CommitmentCost>,
}

/// A commitment that was given up.
#[derive(Serialize)]
pub struct Released {
    pub time: Time,
    pub job: String,
    pub user: String,
    pub cause: String,
    #[serde(flatten)]
    pub cost: Option<CommitmentCost>,
}

/// A job that was left to Slurm, for one class of cause.
#[derive(Serialize)]
pub struct Declined {
    pub time: Time,
    pub job: String,
    pub user: String,
    pub class: String,
    pub cause: String,
}

/// A preempted run of a job.
#[derive(Serialize)]
pub struct Evicted {
    pub time: Time,
    pub job: String,
    pub user: String,
    /// `None` when an operator asked.
    pub for_job: Option<String>,
    #[serde(rename = "fate")]
    pub outcome: VictimOutcome,
    pub ran_s: Seconds,
    pub cpus: u64,
    pub gpus: u64,
}

impl Enforced {
    pub fn add(&mut self, Event { time, kind }: Event, zone: Zone) {
        let user = match &kind {
            EventKind::Committed(record) => {
                self.open.insert(record.job.clone(), record.user.clone());
                return;
            }
            // 0.1.0 names a job's owner only when it commits it.
            EventKind::Started { job, user, .. } | EventKind::Released { job, user, .. } => {
                let committed = self.open.remove(job);
                user.clone().or(committed).unwrap_or_default()
            }
            EventKind::Declined { user, .. } => user.clone().unwrap_or_default(),
            EventKind::Evicted { victim, .. } => victim.user.clone(),
            _ => return,
        };
        self.date.take_if(|(minute, _)| *minute != time / 60);
        let (_, date) = self.date.get_or_insert_with(|| (time / 60, zone.format_as(time, "%Y-%m-%d")));
        self.totals.add(&kind);
        self.days.entry(date.clone()).or_default().add(&kind);
        self.users.entry(user.clone()).or_default().add(&kind);
        self.add_row(time, user, kind);
    }

    fn add_row(&mut self, time: Time, user: String, kind: EventKind) {
        let wait_s = kind.wait_s();
        match kind {
            EventKind::Started { job, nodes, waited_s, times, cost, .. } => {
                let unseen = times.map_or(0, |times| time.saturating_sub(times.started_at));
                let committed_s = waited_s.saturating_sub(unseen).max(0);
                self.served.push(Served { time, job, user, nodes, times, wait_s, committed_s, cost });
            }
            EventKind::Released { job, cause, cost, .. } => {
                self.released.push(Released { time, job, user, cause, cost });
            }
            EventKind::Declined { job, class, cause, .. } => {
                self.declined.push(Declined { time, job, user, class, cause });
            }
            EventKind::Evicted { victim, outcome, ran_s } => {
                let (job, for_job, cpus, gpus) = (victim.job, victim.for_job, victim.cpus, victim.gpus);
                self.evictions.push(Evicted { time, job, user, for_job, outcome, ran_s, cpus, gpus });
            }
            _ => {}
        }
    }

    pub fn finish(&mut self) {
        self.waits = Waits::of(self.served.iter().filter_map(|job| job.wait_s));
    }

    pub fn is_empty(&self) -> bool {
        self.days.is_empty()
    }

    /// How many of the ended commitments have no cost, because 0.1.0 logged them.
    pub fn unmeasured(&self) -> usize {
        let costs = self.served.iter().map(|it| &it.cost).chain(self.released.iter().map(|it| &it.cost));
        costs.filter(|cost| cost.is_none()).count()
    }
}
