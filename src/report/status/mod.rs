//! `hetplan status`: the commitments in a store, and what its log says. The JSON is the same data.

mod text;

use std::collections::BTreeMap;

use serde::Serialize;

use super::names::{action_name, stage_name};
use crate::hostlist;
use crate::model::{Commitment, Eviction, JobId, Seconds, Stage, StuckNode, Time};
use crate::slurm::Zone;
use crate::store::{Event, Happening, Stored, Victim};

#[derive(Default, Serialize)]
pub struct Status {
    pub now: Time,
    /// Whether `hetplan run` is at work, in a sentence. Absent for the store of `plan`.
    #[serde(rename = "loop", skip_serializing_if = "Option::is_none")]
    pub enforcer: Option<String>,
    paused: bool,
    commitments: Vec<CommitmentRow>,
    /// The evictions in progress that no commitment lists.
    evictions: Vec<VictimRow>,
    resting: Vec<RestRow>,
    stuck_nodes: String,
    /// The same nodes, by the job that stays on them.
    stuck: Vec<StuckRow>,
    lost: Vec<LossRow>,
    /// For one job only.
    #[serde(skip_serializing_if = "Option::is_none")]
    events: Option<Vec<Event>>,
    /// With `--check` only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub faults: Option<Vec<String>>,
}

#[derive(Serialize)]
struct CommitmentRow {
    id: String,
    user: String,
    nodes: String,
    made_at: Time,
    expected_start: Time,
    deadline: Time,
    time_left_s: Seconds,
    repairs: u32,
    victims: Vec<VictimRow>,
}

#[derive(Serialize)]
struct VictimRow {
    id: String,
    user: String,
    nodes: String,
    stage: &'static str,
    action: &'static str,
    grace_ends: Option<Time>,
    message: String,
}

#[derive(Serialize)]
struct RestRow {
    id: String,
    until: Option<Time>,
}

#[derive(Serialize)]
struct StuckRow {
    nodes: String,
    /// `None` for nodes that are completing with no job to show for it.
    job: Option<String>,
}

/// One user's evictions on one day.
#[derive(Default, Serialize)]
struct LossRow {
    date: String,
    user: String,
    jobs: Vec<String>,
    hours: f64,
    cpu_hours: f64,
    gpu_hours: f64,
}

/// What to show.
pub struct Selection {
    pub job: Option<JobId>,
    /// Whose evictions to add up, and from when. No users means all.
    pub users: Vec<String>,
    pub since: Time,
}

impl Selection {
    fn takes(&self, job: JobId, records: &[u32]) -> bool {
        self.job.is_none_or(|asked| asked.names(job, records.iter().copied()))
    }

    fn takes_named(&self, job: &str, records: &[u32]) -> bool {
        job.parse().is_ok_and(|job| self.takes(job, records))
    }

    fn takes_victim(&self, victim: &Victim) -> bool {
        self.takes_named(&victim.job, &victim.records)
            || victim.for_job.as_ref().is_some_and(|job| self.takes_named(job, &[]))
    }

    fn takes_event(&self, event: &Event) -> bool {
        match &event.what {
            Happening::Committed(decision) | Happening::Repaired(decision) => {
                self.takes_named(&decision.job, &[])
            }
            Happening::Started { job, .. } | Happening::Released { job, .. } => self.takes_named(job, &[]),
            Happening::Resumed { job, .. } => job.as_ref().is_some_and(|job| self.takes_named(job, &[])),
            Happening::Signalled(victim)
            | Happening::Adopted(victim)
            | Happening::Spared(victim)
            | Happening::Evicted { victim, .. } => self.takes_victim(victim),
            Happening::Paused { .. } => false,
        }
    }
}

impl Status {
    pub fn new(stored: &Stored, events: Vec<Event>, selection: &Selection, now: Time, zone: Zone) -> Self {
        let ledger = &stored.ledger;
        let is_taken = |eviction: &&Eviction| selection.takes(eviction.run.job, &eviction.records);
        let is_listed =
            |eviction: &Eviction| ledger.commitments.iter().any(|it| it.victims.contains(&eviction.run));
        let unlisted = ledger.evictions.iter().filter(|it| it.stage != Stage::Gone && !is_listed(it));
        let backoffs = ledger.backoffs.iter().filter(|rest| rest.until.is_none_or(|until| until > now));
        let events: Vec<Event> =
            events.into_iter().filter(|it| selection.job.is_none() || selection.takes_event(it)).collect();
        Self {
            now,
            paused: ledger.paused,
            commitments: ledger
                .commitments
                .iter()
                .filter_map(|it| commitment_row(it, stored, selection, now))
                .collect(),
            evictions: unlisted.filter(is_taken).map(victim_row).collect(),
            resting: backoffs
                .filter(|rest| selection.takes(rest.job, &[]))
                .map(|rest| RestRow { id: rest.job.to_string(), until: rest.until })
                .collect(),
            stuck_nodes: hostlist::fold(ledger.stuck_nodes.iter().map(|stuck| stuck.node.as_str())),
            stuck: stuck_rows(&ledger.stuck_nodes),
            lost: losses(&events, selection, zone),
            events: selection.job.map(|_| events),
            ..Self::default()
        }
    }
}

fn commitment_row(
    commitment: &Commitment,
    stored: &Stored,
    selection: &Selection,
    now: Time,
) -> Option<CommitmentRow> {
    let numbers: Vec<u32> = commitment.components.iter().map(|pin| pin.number).collect();
    let is_its_own = selection.takes(commitment.job, &numbers);
    let victims = commitment.victims.iter().filter_map(|&run| stored.ledger.eviction(run));
    let victims: Vec<_> =
        victims.filter(|it| is_its_own || selection.takes(it.run.job, &it.records)).map(victim_row).collect();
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
    // The planner moves the stage on only at its next look.
    let least = if eviction.signalled_at.is_some() { Stage::InGrace } else { Stage::Chosen };
    VictimRow {
        id: eviction.run.job.to_string(),
        user: eviction.user.clone(),
        nodes: hostlist::fold(eviction.nodes.iter().map(String::as_str)),
        stage: stage_name(eviction.stage.max(least)),
        action: action_name(eviction.action),
        grace_ends: eviction.signalled_at.map(|signalled| signalled + eviction.grace),
        message: eviction.message.clone(),
    }
}

fn losses(events: &[Event], selection: &Selection, zone: Zone) -> Vec<LossRow> {
    let mut rows = BTreeMap::<(String, &str), LossRow>::new();
    for event in events.iter().filter(|event| event.time >= selection.since) {
        let Happening::Evicted { victim, ran_s, .. } = &event.what else { continue };
        if !selection.users.is_empty() && !selection.users.contains(&victim.user) {
            continue;
        }
        let row = rows.entry((zone.format_as(event.time, "%Y-%m-%d"), &victim.user)).or_default();
        let hours = *ran_s as f64 / 3600.0;
        row.jobs.push(victim.job.clone());
        row.hours += hours;
        row.cpu_hours += hours * victim.cpus as f64;
        row.gpu_hours += hours * victim.gpus as f64;
    }
    rows.into_iter().map(|((date, user), row)| LossRow { date, user: user.to_owned(), ..row }).collect()
}
