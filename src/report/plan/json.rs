//! The JSON of `hetplan plan`. Each type here mirrors one object of the documented output. Jobs are rendered
//! as they are written, so a long queue takes no more memory.

use serde::{Serialize, Serializer};

use super::summary::ChangeText;
use super::view::PlanView;
use crate::explain::reason;
use crate::model::{Entry, Eviction, Placement, Share, Time, nodes_of};

#[derive(Serialize)]
struct PlanJson<'a> {
    now: Time,
    complete: bool,
    stopped_by: Option<&'static str>,
    notes: Vec<&'a str>,
    changes: Vec<ChangeText>,
    jobs: JobsJson<'a>,
}

struct JobsJson<'a>(&'a PlanView<'a>);

impl Serialize for JobsJson<'_> {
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
    likely_start: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    likely_by: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    deadline: Option<Time>,
    #[serde(rename = "proved", skip_serializing_if = "Option::is_none")]
    optimal: Option<bool>,
    reason: String,
    components: Vec<ComponentJson<'a>>,
    victims: Vec<VictimJson<'a>>,
}

#[derive(Serialize)]
struct ComponentJson<'a> {
    partition: &'a str,
    nodes: String,
    allocation: Vec<AllocationJson>,
}

#[derive(Serialize)]
struct AllocationJson {
    nodes: String,
    cpus: u32,
    memory_mb: u64,
    gpus: u64,
}

#[derive(Serialize)]
struct VictimJson<'a> {
    id: String,
    job: String,
    user: &'a str,
    message: &'a str,
    action: &'static str,
    stage: &'static str,
}

impl<'a> PlanView<'a> {
    pub fn json(&self) -> impl Serialize {
        PlanJson {
            now: self.plan.now,
            complete: self.plan.stopped_by.is_none(),
            stopped_by: self.plan.stopped_by.map(reason::stop),
            notes: self.notes().collect(),
            changes: self.changes().collect(),
            jobs: JobsJson(self),
        }
    }

    pub fn job_json(&self, entry: &'a Entry) -> JobJson<'a> {
        let (job, slot) = (&self.cluster.jobs[entry.job], entry.slot.as_ref());
        let placements = slot.iter().flat_map(|slot| &slot.placements);
        let likely = self.likely(entry);
        JobJson {
            id: entry.label(),
            name: &job.name,
            user: &job.user,
            state: entry.state.into(),
            start: entry.start(),
            end: slot.map(|slot| slot.start + slot.duration),
            likely_start: likely.map(|likely| likely.start),
            likely_by: likely.map(|likely| likely.by),
            deadline: slot.and_then(|slot| slot.deadline),
            optimal: slot.map(|slot| slot.optimal),
            reason: self.reason(entry),
            components: placements.map(|placement| self.component_json(placement)).collect(),
            victims: self.victims(entry).flat_map(victims_json).collect(),
        }
    }

    fn component_json(&self, placement: &Placement) -> ComponentJson<'a> {
        let share_json = |Share { nodes, each }: &Share| AllocationJson {
            nodes: self.hostlist(nodes),
            cpus: each.cpus,
            memory_mb: each.memory_mb,
            gpus: each.gpus(),
        };
        let allocation: Vec<AllocationJson> = placement.allocation.iter().map(share_json).collect();
        let nodes = match allocation.as_slice() {
            [only] => only.nodes.clone(),
            _ => self.hostlist(&nodes_of(&placement.allocation)),
        };
        ComponentJson { partition: &self.cluster.partitions[placement.partition].name, nodes, allocation }
    }
}

/// One for each component of the preempted job.
fn victims_json(eviction: &Eviction) -> impl Iterator<Item = VictimJson<'_>> {
    eviction.records.iter().map(|record| VictimJson {
        id: record.to_string(),
        job: eviction.run.job.to_string(),
        user: &eviction.user,
        message: &eviction.message,
        action: eviction.action.into(),
        stage: eviction.stage.into(),
    })
}
