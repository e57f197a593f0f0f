//! `plan --json`. Each job is rendered as it is written, so a long queue takes no more memory.

use serde::{Serialize, Serializer};

use super::PlanView;
use crate::explain::reason;
use crate::model::{Entry, Eviction, Placement, Share, Time, nodes_of};
use crate::report::names::{action_name, stage_name, state_name};

#[derive(Serialize)]
struct Document<'a> {
    now: Time,
    complete: bool,
    stopped_by: Option<&'static str>,
    notes: Vec<&'a str>,
    changes: Vec<Change>,
    jobs: Jobs<'a>,
}

#[derive(Serialize)]
struct Change {
    id: String,
    event: &'static str,
    message: String,
}

struct Jobs<'a>(&'a PlanView<'a>);

impl Serialize for Jobs<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.entries.iter().map(|entry| self.0.job_json(entry)))
    }
}

#[derive(Serialize)]
pub struct JobJson<'a> {
    id: String,
    name: &'a str,
    user: &'a str,
    state: &'static str,
    start: Option<Time>,
    end: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    deadline: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(rename = "proved")]
    optimal: Option<bool>,
    reason: String,
    components: Vec<Component<'a>>,
    victims: Vec<Victim<'a>>,
}

#[derive(Serialize)]
struct Component<'a> {
    partition: &'a str,
    nodes: String,
    allocation: Vec<Allocation>,
}

#[derive(Serialize)]
struct Allocation {
    nodes: String,
    cpus: u32,
    memory_mb: u64,
    gpus: u64,
}

#[derive(Serialize)]
struct Victim<'a> {
    id: String,
    job: String,
    user: &'a str,
    message: &'a str,
    action: &'static str,
    stage: &'static str,
}

impl<'a> PlanView<'a> {
    pub fn json(&self) -> impl Serialize {
        let change = |(job, event, message): (_, _, _)| Change { id: format!("{job}"), event, message };
        Document {
            now: self.plan.now,
            complete: self.plan.stopped_by.is_none(),
            stopped_by: self.plan.stopped_by.map(reason::stop),
            notes: self.notes().collect(),
            changes: self.changes().map(change).collect(),
            jobs: Jobs(self),
        }
    }

    pub fn job_json(&self, entry: &'a Entry) -> JobJson<'a> {
        let (job, slot) = (&self.cluster.jobs[entry.job], entry.slot.as_ref());
        let placements = slot.iter().flat_map(|slot| &slot.placements);
        JobJson {
            id: entry.label(),
            name: &job.name,
            user: &job.user,
            state: state_name(entry.state),
            start: entry.start(),
            end: slot.map(|slot| slot.start + slot.duration),
            deadline: slot.and_then(|slot| slot.deadline),
            optimal: slot.map(|slot| slot.optimal),
            reason: self.reason(entry),
            components: placements.map(|placement| self.component_json(placement)).collect(),
            victims: self.victims(entry).flat_map(victims_json).collect(),
        }
    }

    fn component_json(&self, placement: &Placement) -> Component<'a> {
        let share_json = |Share { nodes, each }: &Share| Allocation {
            nodes: self.hostlist(nodes),
            cpus: each.cpus,
            memory_mb: each.memory_mb,
            gpus: each.gpus(),
        };
        let allocation: Vec<Allocation> = placement.allocation.iter().map(share_json).collect();
        let nodes = match allocation.as_slice() {
            [only] => only.nodes.clone(),
            _ => self.hostlist(&nodes_of(&placement.allocation)),
        };
        Component { partition: &self.cluster.partitions[placement.partition].name, nodes, allocation }
    }
}

/// One for each component of the evicted job.
fn victims_json(eviction: &Eviction) -> impl Iterator<Item = Victim<'_>> {
    eviction.records.iter().map(|record| Victim {
        id: record.to_string(),
        job: eviction.run.job.to_string(),
        user: &eviction.user,
        message: &eviction.message,
        action: action_name(eviction.action),
        stage: stage_name(eviction.stage),
    })
}
