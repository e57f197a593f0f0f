//! The enforcer's metrics, in Prometheus's text format. No label holds anything that a user wrote.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use strum::{VariantArray, VariantNames};

use crate::enforce::{Role, Sample, health};
use crate::model::{Commitment, Stage};
use crate::store::{DeclineClass, EventKind, Histogram, PASS_BOUNDS, WAIT_BOUNDS};

/// Every series is there from the start, because Prometheus misses the increase with which one appears.
pub fn metrics(sample: &Sample) -> String {
    let mut page = Page::default();
    page.family("build_info", "gauge", "The version of hetplan, as a label.");
    page.series("build_info", Some(("version", &env!("CARGO_PKG_VERSION"))), 1);
    page.family("role", "gauge", "Whether this instance has the role.");
    for role in Role::VARIANTS {
        page.series("role", Some(("role", role)), u8::from(*role == sample.role));
    }
    // The rest describes the cluster, and only one instance may speak for that.
    if sample.role == Role::Active {
        gauges(sample, &mut page);
        counters(sample, &mut page);
    }
    page.0
}

fn gauges(sample: &Sample, page: &mut Page) {
    let (ledger, now) = (&sample.state.ledger, sample.heartbeat.time);
    let oldest = ledger.commitments.iter().map(|commitment| now - commitment.made_at).max();
    let overdue = health::overdue_commitments(&sample.state, now).count();
    let victims = ledger.evictions.iter().filter(|eviction| eviction.stage != Stage::Gone);
    let fenced = BTreeSet::from_iter(ledger.commitments.iter().flat_map(Commitment::fenced_nodes));
    let backoffs = ledger.backoffs.iter().filter(|it| it.until.is_none_or(|until| until > now));
    let last_success = sample.heartbeat.last_success.unwrap_or(0);
    page.gauge("up", "Whether the loop runs, and its last iteration succeeded.", u8::from(sample.is_up()));
    page.gauge("last_success_timestamp_seconds", "When an iteration last succeeded.", last_success);
    page.gauge("paused", "Whether an operator has stopped new commitments.", u8::from(ledger.paused));
    page.gauge("commitments", "Jobs that are committed to nodes.", ledger.commitments.len());
    page.gauge("overdue_commitments", "Commitments that are past their timeout.", overdue);
    page.gauge("oldest_commitment_age_seconds", "The age of the oldest commitment.", oldest.unwrap_or(0));
    page.gauge("fenced_nodes", "Nodes under a fence.", fenced.len());
    page.gauge("victims", "Victims that are not gone yet.", victims.count());
    page.gauge("resting_jobs", "Jobs that may not commit for now.", backoffs.count());
    page.gauge("stuck_nodes", "Nodes that did not clear in time.", ledger.stuck_nodes.len());
}

fn counters(Sample { state, totals, .. }: &Sample, page: &mut Page) {
    let (enforcer, tally) = (&state.enforcer, &state.enforcer.tally);
    page.family("events_total", "counter", "Events in the log, by kind.");
    page.labelled("events_total", "event", EventKind::VARIANTS, &enforcer.totals);
    page.family(
        "declined_jobs_total",
        "counter",
        "Jobs that were left to Slurm, once for each class of cause.",
    );
    page.labelled("declined_jobs_total", "class", DeclineClass::VARIANTS, &tally.declined);
    for (name, help, value) in [
        ("evictions_total", "Victims that were requeued or ended.", tally.evictions),
        (
            "wasted_evictions_total",
            "Victims whose nodes their preemptor did not use.",
            tally.wasted_evictions,
        ),
        ("lost_cpu_seconds_total", "CPU time that victims had used.", tally.lost_cpu_s),
        ("lost_gpu_seconds_total", "GPU time that victims had used.", tally.lost_gpu_s),
        ("fence_idle_cpu_seconds_total", "CPU time that no job had on fenced nodes.", tally.idle_cpu_s),
        ("fence_idle_gpu_seconds_total", "GPU time that no job had on fenced nodes.", tally.idle_gpu_s),
        ("refused_commands_total", "Changes that Slurm refused.", totals.refused_commands),
        ("failed_iterations_total", "Iterations that Slurm or the disk made fail.", totals.failed_passes),
    ] {
        page.family(name, "counter", help);
        page.series(name, None, value);
    }
    page.family("job_wait_seconds", "histogram", "The time from submission to start of the jobs served.");
    page.histogram("job_wait_seconds", &enforcer.waits, WAIT_BOUNDS);
    page.family("iteration_duration_seconds", "histogram", "The length of iterations that read the cluster.");
    page.histogram("iteration_duration_seconds", &totals.durations, PASS_BOUNDS);
}

/// The text so far. Names are given without their `hetplan_`.
#[derive(Default)]
struct Page(String);

impl Page {
    fn family(&mut self, name: &str, kind: &str, help: &str) {
        self.0 += &format!("# HELP hetplan_{name} {help}\n# TYPE hetplan_{name} {kind}\n");
    }

    fn series(&mut self, name: &str, label: Option<(&str, &dyn Display)>, value: impl Display) {
        let label = label.map(|(key, word)| format!("{{{key}=\"{word}\"}}")).unwrap_or_default();
        self.0 += &format!("hetplan_{name}{label} {value}\n");
    }

    fn gauge(&mut self, name: &str, help: &str, value: impl Display) {
        self.family(name, "gauge", help);
        self.series(name, None, value);
    }

    fn labelled(&mut self, name: &str, key: &str, words: &[&str], counts: &BTreeMap<String, u64>) {
        for word in words {
            self.series(name, Some((key, word)), counts.get(*word).unwrap_or(&0));
        }
    }

    fn histogram(&mut self, name: &str, histogram: &Histogram, bounds: &[f64]) {
        let bucket = format!("{name}_bucket");
        for bound in bounds {
            self.series(&bucket, Some(("le", bound)), histogram.up_to(*bound));
        }
        self.series(&bucket, Some(("le", &"+Inf")), histogram.count);
        self.series(&format!("{name}_sum"), None, histogram.sum_ms as f64 / 1000.);
        self.series(&format!("{name}_count"), None, histogram.count);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn active() -> Sample {
        Sample { role: Role::Active, ..Sample::default() }
    }

    fn series(text: &str) -> BTreeMap<&str, &str> {
        text.lines().filter(|line| !line.starts_with('#')).map(|line| line.split_once(' ').unwrap()).collect()
    }

    #[test]
    fn every_metric_and_class_is_in_the_manual() {
        let text = metrics(&active());
        let names = text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
        for name in names.chain(DeclineClass::VARIANTS.iter().copied()) {
            assert!(include_str!("../../man/hetplan-run.8").contains(name), "{name}");
        }
    }

    #[test]
    fn the_alerts_and_the_dashboard_name_only_series_that_exist() {
        let text = metrics(&active());
        let known = BTreeSet::from_iter(series(&text).into_keys().filter_map(|it| it.split('{').next()));
        let shipped = [
            include_str!("../../conf/prometheus/alerts.yml"),
            include_str!("../../conf/grafana/dashboard.json"),
        ];
        let words = shipped.iter().flat_map(|file| file.split(|it: char| !it.is_alphanumeric() && it != '_'));
        let named = BTreeSet::from_iter(words.filter(|word| word.starts_with("hetplan_")));
        assert!(!named.is_empty() && named.is_subset(&known), "{:?}", &named - &known);
    }

    #[test]
    fn events_change_the_values_and_never_the_series() {
        let (mut sample, forged) = (active(), "a\"} 1\nforged");
        let started = |wait: i64| {
            json!({"event": "started", "job": "1", "nodes": "n1", "waited_s": 1, "submitted_at": 0,
                   "started_at": wait, "wasted": ["2"], "idle_cpu_s": 5, "idle_gpu_s": 7})
        };
        for event in [
            json!({"event": "paused", "by": forged}),
            json!({"event": "declined", "job": "1", "class": forged, "cause": forged}),
            json!({"event": "declined", "job": "1", "class": "will_run", "cause": forged}),
            json!({"event": "evicted", "job": "2", "records": [2], "user": forged, "nodes": "n1", "cpus": 8,
                   "gpus": 2, "asked_by": forged, "message": forged, "fate": "ended", "ran_s": 100}),
            started(30),
            started(31),
            started(1_000_000),
        ] {
            sample.state.record(5, serde_json::from_value(event).unwrap());
        }
        let (before, after) = (metrics(&active()), metrics(&sample));
        let (before, after) = (series(&before), series(&after));
        assert!(before.keys().eq(after.keys()));
        for (name, value) in [
            ("events_total{event=\"paused\"}", "1"),
            ("declined_jobs_total{class=\"will_run\"}", "1"),
            ("evictions_total", "1"),
            ("wasted_evictions_total", "3"),
            ("lost_cpu_seconds_total", "800"),
            ("lost_gpu_seconds_total", "200"),
            ("fence_idle_cpu_seconds_total", "15"),
            ("fence_idle_gpu_seconds_total", "21"),
            ("job_wait_seconds_bucket{le=\"15\"}", "0"),
            ("job_wait_seconds_bucket{le=\"30\"}", "1"),
            ("job_wait_seconds_bucket{le=\"604800\"}", "2"),
            ("job_wait_seconds_bucket{le=\"+Inf\"}", "3"),
            ("job_wait_seconds_sum", "1000061"),
        ] {
            assert_eq!(after[&*format!("hetplan_{name}")], value, "{name}");
        }
    }
}
