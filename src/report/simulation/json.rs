//! The JSON of `hetplan simulate`. Each type here mirrors one object of the documented output.

use std::collections::BTreeMap;

use serde::Serialize;

use super::events::EventJson;
use super::view::SimulationReport;
use crate::model::Time;
use crate::simulate::{Costs, Durations, ReplayResult};

#[derive(Serialize)]
struct SimulationJson<'a> {
    start: Time,
    policies: Vec<PolicyJson<'a>>,
    recorded: Option<PolicyJson<'a>>,
    dropped: &'a BTreeMap<&'static str, u64>,
    notes: &'a [String],
}

#[derive(Serialize)]
struct PolicyJson<'a> {
    name: &'a str,
    settings: BTreeMap<&'a str, &'a str>,
    end: Time,
    jobs: usize,
    never_started: usize,
    mean_wait_s: f64,
    hetjob_mean_wait_s: f64,
    mean_bounded_slowdown: f64,
    utilization: f64,
    #[serde(flatten)]
    costs: Option<&'a Costs>,
    waits: &'a Durations,
    hetjob_waits: &'a Durations,
    qos_waits: &'a BTreeMap<String, Durations>,
    #[serde(skip_serializing_if = "Option::is_none")]
    events: Option<Vec<EventJson>>,
}

impl SimulationReport<'_> {
    pub fn json(&self) -> impl Serialize {
        SimulationJson {
            start: self.workload.start,
            policies: self.experiment.replays.iter().map(|result| self.policy_json(result)).collect(),
            recorded: self.experiment.recorded.as_ref().map(|result| self.policy_json(result)),
            dropped: &self.workload.dropped,
            notes: self.notes,
        }
    }

    fn policy_json<'a>(&self, result: &'a ReplayResult) -> PolicyJson<'a> {
        let measures = &result.measures;
        PolicyJson {
            name: result.name,
            settings: result.settings.iter().filter_map(|setting| setting.split_once('=')).collect(),
            end: result.history.end,
            jobs: measures.jobs,
            never_started: measures.never_started,
            mean_wait_s: measures.waits.mean().unwrap_or(0.0),
            hetjob_mean_wait_s: measures.hetjob_waits.mean().unwrap_or(0.0),
            mean_bounded_slowdown: measures.mean_bounded_slowdown.unwrap_or(0.0),
            utilization: measures.utilization.unwrap_or(0.0),
            costs: measures.costs.as_ref(),
            waits: &measures.waits,
            hetjob_waits: &measures.hetjob_waits,
            qos_waits: &measures.qos_waits,
            events: result.history.log.as_ref().map(|log| log.iter().map(|each| self.event(each)).collect()),
        }
    }
}
