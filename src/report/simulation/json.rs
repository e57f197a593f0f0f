//! The figures as JSON.

use std::collections::BTreeMap;

use serde::Serialize;

use super::SimulationReport;
use super::events::EventJson;
use crate::model::{Seconds, Time};
use crate::simulate::{Column, Waits};

#[derive(Serialize)]
struct Document<'a> {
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
    costs: Option<CostsJson>,
    waits: WaitsJson,
    hetjob_waits: WaitsJson,
    qos_waits: BTreeMap<&'a str, WaitsJson>,
    #[serde(skip_serializing_if = "Option::is_none")]
    events: Option<Vec<EventJson>>,
}

#[derive(Serialize)]
struct CostsJson {
    evictions: u64,
    wasted_evictions: u64,
    cancelled: usize,
    rollbacks: u64,
    releases: u64,
    cpu_hours_lost: f64,
    gpu_hours_lost: f64,
    fenced_idle_node_hours: f64,
    estimate_errors: WaitsJson,
}

#[derive(Serialize)]
struct WaitsJson {
    jobs: usize,
    mean_s: Option<f64>,
    median_s: Option<Seconds>,
    p95_s: Option<Seconds>,
    worst_s: Option<Seconds>,
}

impl From<&Waits> for WaitsJson {
    fn from(waits: &Waits) -> Self {
        let [median_s, p95_s, worst_s] = [50, 95, 100].map(|percent| waits.percentile(percent));
        Self { jobs: waits.count(), mean_s: waits.mean(), median_s, p95_s, worst_s }
    }
}

impl SimulationReport<'_> {
    pub fn json(&self) -> impl Serialize {
        Document {
            start: self.workload.start,
            policies: self.comparison.replays.iter().map(|column| self.policy_json(column)).collect(),
            recorded: self.comparison.recorded.as_ref().map(|column| self.policy_json(column)),
            dropped: &self.workload.dropped,
            notes: self.notes,
        }
    }

    fn policy_json<'a>(&self, column: &'a Column) -> PolicyJson<'a> {
        let measures = &column.measures;
        PolicyJson {
            name: column.name,
            settings: column.settings.iter().filter_map(|setting| setting.split_once('=')).collect(),
            end: column.history.end,
            jobs: measures.jobs,
            never_started: measures.never_started,
            mean_wait_s: measures.waits.mean().unwrap_or(0.0),
            hetjob_mean_wait_s: measures.hetjob_waits.mean().unwrap_or(0.0),
            mean_bounded_slowdown: measures.mean_bounded_slowdown.unwrap_or(0.0),
            utilization: measures.utilization.unwrap_or(0.0),
            costs: measures.costs.as_ref().map(|costs| CostsJson {
                evictions: costs.evictions,
                wasted_evictions: costs.wasted_evictions,
                cancelled: costs.cancelled,
                rollbacks: costs.rollbacks,
                releases: costs.releases,
                cpu_hours_lost: costs.cpu_hours_lost,
                gpu_hours_lost: costs.gpu_hours_lost,
                fenced_idle_node_hours: costs.fenced_idle_node_hours,
                estimate_errors: (&costs.estimate_errors).into(),
            }),
            waits: (&measures.waits).into(),
            hetjob_waits: (&measures.hetjob_waits).into(),
            qos_waits: measures.qos_waits.iter().map(|(qos, waits)| (qos.as_str(), waits.into())).collect(),
            events: column.history.log.as_ref().map(|log| log.iter().map(|each| self.event(each)).collect()),
        }
    }
}
