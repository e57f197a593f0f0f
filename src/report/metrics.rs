//! Prometheus text for the node exporter. No label holds anything that a user wrote.

use strum::VariantNames;

use crate::model::{Commitment, Stage, Time};
use crate::store::{EventKind, Heartbeat, StoredState};

pub fn metrics(state: &StoredState, heartbeat: &Heartbeat) -> String {
    let ledger = &state.ledger;
    let count = |number: usize| Time::try_from(number).unwrap_or(Time::MAX);
    let oldest = ledger.commitments.iter().map(|commitment| heartbeat.time - commitment.made_at).max();
    let victims = ledger.evictions.iter().filter(|eviction| eviction.stage != Stage::Gone);
    let fenced = ledger.commitments.iter().flat_map(Commitment::nodes);
    let backoffs = ledger.backoffs.iter().filter(|it| it.until.is_none_or(|until| until > heartbeat.time));
    let last_success = heartbeat.last_success.unwrap_or(0);
    let gauges = [
        ("up", "Whether the last iteration of the loop succeeded.", heartbeat.error.is_none().into()),
        ("last_success_timestamp_seconds", "When an iteration last succeeded.", last_success),
        ("paused", "Whether an operator has stopped new commitments.", ledger.paused.into()),
        ("commitments", "Jobs that are committed to nodes.", count(ledger.commitments.len())),
        ("oldest_commitment_age_seconds", "The age of the oldest commitment.", oldest.unwrap_or(0)),
        ("fenced_nodes", "Nodes under a fence.", count(fenced.count())),
        ("victims", "Victims that are not gone yet.", count(victims.count())),
        ("resting_jobs", "Jobs that may not commit for now.", count(backoffs.count())),
        ("stuck_nodes", "Nodes that did not clear in time.", count(ledger.stuck_nodes.len())),
    ];
    let mut text = String::new();
    for (name, help, value) in gauges {
        text +=
            &format!("# HELP hetplan_{name} {help}\n# TYPE hetplan_{name} gauge\nhetplan_{name} {value}\n");
    }
    text += "# HELP hetplan_events_total Events in the log, by kind.\n# TYPE hetplan_events_total counter\n";
    for &kind in EventKind::VARIANTS {
        let total = state.enforcer.totals.get(kind).unwrap_or(&0);
        text += &format!("hetplan_events_total{{event=\"{kind}\"}} {total}\n");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_metric_has_a_type_a_number_and_a_place_in_the_manual() {
        let mut state = StoredState::default();
        state.record(5, EventKind::Paused { by: "a\"} 1\nforged".into() });
        let text = metrics(&state, &Heartbeat { last_success: Some(7), ..Heartbeat::default() });
        for line in text.lines().filter(|line| !line.starts_with('#')) {
            let (series, value) = line.split_once(' ').unwrap();
            let name = series.split('{').next().unwrap();
            assert!(value.parse::<u64>().is_ok() && text.contains(&format!("# TYPE {name} ")), "{line}");
            assert!(include_str!("../../man/hetplan-run.8").contains(name), "{name}");
        }
        assert!(
            text.contains("\nhetplan_events_total{event=\"paused\"} 1\n") && text.contains("_seconds 7\n")
        );
    }
}
