//! Gathers the commitments and the logged events that `hetplan status` shows.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::hostlist;
use crate::model::{Commitment, Eviction, JobId, Ledger, Seconds, Stage, StuckNode, Time};
use crate::slurm::Zone;
use crate::store::{Event, EventKind, VictimRecord};

/// The report, which serialises as the output of `--json`.
#[derive(Default, Serialize)]
pub struct StatusReport {
    pub now: Time,
    /// Whether `hetplan run` is working, in a sentence. It is absent for a state that `plan` wrote.
    #[serde(rename = "loop", skip_serializing_if = "Option::is_none")]
    pub enforcer: Option<String>,
    /// How victims are preempted, and why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    pub paused: bool,
    pub commitments: Vec<CommitmentRow>,
    /// The evictions in progress that no commitment lists.
    pub evictions: Vec<VictimRow>,
    #[serde(rename = "resting")]
    pub backoffs: Vec<BackoffRow>,
    pub stuck_nodes: String,
    /// The same nodes, by the job that stays on them.
    pub stuck: Vec<StuckRow>,
    pub lost: Vec<LossRow>,
    /// For one job only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub events: Option<Vec<Event>>,
    /// With `--check` only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub faults: Option<Vec<String>>,
}

/// A commitment with its victims.
#[derive(Serialize)]
pub struct CommitmentRow {
    pub id: String,
    pub user: String,
    pub nodes: String,
    pub made_at: Time,
    pub expected_start: Time,
    pub deadline: Time,
    pub time_left_s: Seconds,
    pub repairs: u32,
    pub victims: Vec<VictimRow>,
}

/// A job that is being preempted.
#[derive(Serialize)]
pub struct VictimRow {
    pub id: String,
    pub user: String,
    pub nodes: String,
    pub stage: &'static str,
    pub action: &'static str,
    pub grace_ends: Option<Time>,
    pub message: String,
}

/// A job that may not commit for now.
#[derive(Serialize)]
pub struct BackoffRow {
    pub id: String,
    pub until: Option<Time>,
}

/// Nodes that did not clear in time.
#[derive(Serialize)]
pub struct StuckRow {
    pub nodes: String,
    /// `None` for nodes that are completing with no job to show for it.
    pub job: Option<String>,
}

/// One user's evictions on one day.
#[derive(Default, Serialize)]
pub struct LossRow {
    pub date: String,
    pub user: String,
    pub jobs: Vec<String>,
    pub hours: f64,
    pub cpu_hours: f64,
    pub gpu_hours: f64,
}

/// Which jobs and preemptions the report covers.
pub struct StatusFilter {
    pub job: Option<JobId>,
    /// Whose evictions to add up, and from when. No users means all.
    pub users: Vec<String>,
    pub since: Time,
}

impl StatusFilter {
    fn matches(&self, job: JobId, records: &[u32]) -> bool {
        self.job.is_none_or(|asked| asked.names(job, records.iter().copied()))
    }

    fn matches_named(&self, job: &str, records: &[u32]) -> bool {
        job.parse().is_ok_and(|job| self.matches(job, records))
    }

    fn matches_victim(&self, victim: &VictimRecord) -> bool {
        self.matches_named(&victim.job, &victim.records)
            || victim.for_job.as_ref().is_some_and(|job| self.matches_named(job, &[]))
    }

    fn matches_event(&self, event: &Event) -> bool {
        match &event.kind {
            EventKind::Committed(decision) | EventKind::Repaired(decision) => {
                self.matches_named(&decision.job, &[])
            }
            EventKind::Started { job, .. }
            | EventKind::Released { job, .. }
            | EventKind::Declined { job, .. } => self.matches_named(job, &[]),
            EventKind::Resumed { job, .. } => job.as_ref().is_some_and(|job| self.matches_named(job, &[])),
            EventKind::Signalled(victim)
            | EventKind::Adopted(victim)
            | EventKind::Spared(victim)
            | EventKind::Evicted { victim, .. } => self.matches_victim(victim),
            EventKind::Paused { .. } => false,
        }
    }
}

/// What the report keeps of the log: the losses, and the events of one job.
#[derive(Default)]
pub struct History {
    /// By date and user.
    losses: BTreeMap<(String, String), LossRow>,
    events: Vec<Event>,
}

impl History {
    pub fn add(&mut self, event: Event, filter: &StatusFilter, zone: Zone) {
        if filter.job.is_some() && !filter.matches_event(&event) {
            return;
        }
        if let EventKind::Evicted { victim, ran_s, .. } = &event.kind
            && event.time >= filter.since
            && (filter.users.is_empty() || filter.users.contains(&victim.user))
        {
            let date = zone.format_as(event.time, "%Y-%m-%d");
            let (row, hours) =
                (self.losses.entry((date, victim.user.clone())).or_default(), *ran_s as f64 / 3600.0);
            row.jobs.push(victim.job.clone());
            row.hours += hours;
            row.cpu_hours += hours * victim.cpus as f64;
            row.gpu_hours += hours * victim.gpus as f64;
        }
        self.events.extend(filter.job.map(|_| event));
    }
}

impl StatusReport {
    pub fn new(ledger: &Ledger, history: History, filter: &StatusFilter, now: Time) -> Self {
        let is_selected = |eviction: &&Eviction| filter.matches(eviction.run.job, &eviction.records);
        let is_listed =
            |eviction: &Eviction| ledger.commitments.iter().any(|it| it.victims.contains(&eviction.run));
        let unlisted = ledger.evictions.iter().filter(|it| it.stage != Stage::Gone && !is_listed(it));
        let backoffs = ledger.backoffs.iter().filter(|backoff| backoff.until.is_none_or(|until| until > now));
        let backoffs = backoffs.filter(|backoff| filter.matches(backoff.job, &[]));
        let commitments = ledger.commitments.iter().filter_map(|it| commitment_row(it, ledger, filter, now));
        Self {
            now,
            paused: ledger.paused,
            commitments: commitments.collect(),
            evictions: unlisted.filter(is_selected).map(victim_row).collect(),
            backoffs: backoffs.map(|it| BackoffRow { id: it.job.to_string(), until: it.until }).collect(),
            stuck_nodes: hostlist::fold(ledger.stuck_nodes.iter().map(|stuck| stuck.node.as_str())),
            stuck: stuck_rows(&ledger.stuck_nodes),
            lost: history
                .losses
                .into_iter()
                .map(|((date, user), row)| LossRow { date, user, ..row })
                .collect(),
            events: filter.job.map(|_| history.events),
            ..Self::default()
        }
    }
}

fn commitment_row(
    commitment: &Commitment,
    ledger: &Ledger,
    filter: &StatusFilter,
    now: Time,
) -> Option<CommitmentRow> {
    let numbers: Vec<u32> = commitment.components.iter().map(|placement| placement.number).collect();
    let is_its_own = filter.matches(commitment.job, &numbers);
    let victims = commitment.victims.iter().filter_map(|&run| ledger.eviction(run));
    let victims: Vec<_> =
        victims.filter(|it| is_its_own || filter.matches(it.run.job, &it.records)).map(victim_row).collect();
    (is_its_own || !victims.is_empty()).then(|| CommitmentRow {
        id: commitment.job.to_string(),
        user: commitment.user.clone(),
        nodes: hostlist::fold(commitment.nodes()),
        made_at: commitment.made_at,
        expected_start: commitment.expected_start,
        deadline: commitment.deadline,
        time_left_s: commitment.deadline - now,
        repairs: commitment.repairs,
        victims,
    })
}

fn stuck_rows(stuck: &[StuckNode]) -> Vec<StuckRow> {
    let mut by_job = BTreeMap::<Option<JobId>, Vec<&str>>::new();
    for StuckNode { node, run } in stuck {
        by_job.entry(run.map(|run| run.job)).or_default().push(node);
    }
    let row = |(job, nodes): (Option<JobId>, Vec<&str>)| StuckRow {
        nodes: hostlist::fold(nodes),
        job: job.map(|job| job.to_string()),
    };
    by_job.into_iter().map(row).collect()
}

fn victim_row(eviction: &Eviction) -> VictimRow {
    // The stored stage lags behind the signal until the planner's next cycle.
    let least = if eviction.signalled_at.is_some() { Stage::InGrace } else { Stage::Chosen };
    VictimRow {
        id: eviction.run.job.to_string(),
        user: eviction.user.clone(),
        nodes: hostlist::fold(eviction.nodes.iter().map(String::as_str)),
        stage: eviction.stage.max(least).into(),
        action: eviction.action.into(),
        grace_ends: eviction.signalled_at.map(|signalled| signalled + eviction.grace),
        message: eviction.message.clone(),
    }
}
