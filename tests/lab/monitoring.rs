//! A real Prometheus scrapes `hetplan run` during a race, and answers the dashboard's queries.

use std::fs;
use std::time::UNIX_EPOCH;

use serde_json::Value;

use crate::harness::{Enforcer, Prometheus, await_address, await_true, get};
use crate::scenarios::support::{HETJOB, ScenarioLab, whole};

const DASHBOARD: &str = include_str!("../../conf/grafana/dashboard.json");

/// The metrics that may be zero at every scrape of this test.
const QUIET: [&str; 4] =
    ["hetplan_paused", "hetplan_resting_jobs", "hetplan_overdue_commitments", "hetplan_stuck_nodes"];

/// Starts an instance, and waits until its log shows this.
fn listening(lab: &ScenarioLab, doing: &str) -> (Enforcer, String) {
    let enforcer = lab.enforcer("--standby --listen 127.0.0.1:0");
    let address = await_address("listening on http://", || enforcer.log());
    await_true(doing, || enforcer.log().contains(doing));
    (enforcer, address)
}

#[test]
#[ignore = "needs Slurm, Prometheus and root"]
fn prometheus_sees_what_a_race_gained_and_cost() {
    let lab = ScenarioLab::new(2);
    let file = lab.scratch("hetplan.prom");
    fs::write(lab.dir().join("hetplan.conf"), format!("MetricsFile={}", file.display())).unwrap();
    let (enforcer, address) = listening(&lab, "enforcing");
    let (standby, standby_address) = listening(&lab, "standing by");
    let prometheus = Prometheus::scraping(&lab, &[&address, &standby_address]);
    // They leave CPUs and a GPU idle, so that the fences cost something whenever the polls fall.
    let victims = [("cpu1", ""), ("cpu2", ""), ("gpu1", "--gres=gpu:3"), ("gpu2", "--gres=gpu:3")]
        .map(|(node, gpus)| lab.run_signal_logger(&format!("{} -n6 {gpus}", whole(node, "low")), ""));
    let await_value = |query: &str| {
        await_true(query, || prometheus.value(query).is_some());
    };
    await_value("count_over_time(hetplan_up[1m]) > 2");

    let squeue = lab.intercept("squeue", "exit 1");
    await_value("hetplan_up == 0");
    lab.install("squeue", &squeue);
    await_value("hetplan_up == 1");
    lab.intercept("scontrol", r#"case "$*" in notify*) echo refused >&2; exit 1;; esac"#);

    // One hetjob is served, one is cancelled in its victims' grace, and one cannot fit beside the first.
    let [served, cancelled] = [HETJOB; 2].map(|options| lab.hetjob(options));
    lab.await_signalled(&victims, 4);
    await_value("hetplan_commitments == 2");
    lab.slurm(&format!("scancel {}", cancelled.id));
    lab.assert_starts(&served);
    lab.hetjob(&HETJOB.replace("-N1", "-N2"));
    await_value("hetplan_declined_jobs_total{class='no_fit'} == 1 and on () hetplan_evictions_total == 4");

    let value = |name: &str| prometheus.value(name).unwrap() as u64;
    let starts = lab.records(served.id).into_iter().map(|record| record.number("StartTime"));
    let wait = starts.max().unwrap() - lab.job(served.id).number("SubmitTime");
    assert_eq!(value("hetplan_job_wait_seconds_sum"), wait);
    assert_eq!(value("hetplan_wasted_evictions_total"), 2);
    let ran = victims.map(|job| first_run_seconds(&lab, job));
    // Slurm's clock and ours may round the end of a run apart, and a busy machine delays a requeue.
    assert!(value("hetplan_lost_cpu_seconds_total").abs_diff(6 * ran.iter().sum::<u64>()) <= 6 * 4 * 3);
    assert!(value("hetplan_lost_gpu_seconds_total").abs_diff(3 * (ran[2] + ran[3])) <= 3 * 2 * 3);
    let summary = lab.hetplan_json("status --summary --state STATE");
    for (metric, field) in [
        ("hetplan_job_wait_seconds_count", "/totals/served"),
        ("hetplan_job_wait_seconds_sum", "/served/0/wait_s"),
        ("hetplan_declined_jobs_total{class='no_fit'}", "/totals/declined/no_fit"),
        ("hetplan_evictions_total", "/totals/evictions"),
        ("hetplan_wasted_evictions_total", "/totals/wasted_evictions"),
        ("hetplan_lost_cpu_seconds_total", "/totals/lost_cpu_s"),
        ("hetplan_lost_gpu_seconds_total", "/totals/lost_gpu_s"),
        ("hetplan_fence_idle_cpu_seconds_total", "/totals/idle_cpu_s"),
        ("hetplan_fence_idle_gpu_seconds_total", "/totals/idle_gpu_s"),
    ] {
        assert_eq!(summary.pointer(field), Some(&value(metric).into()), "{metric}");
    }
    await_value("hetplan_declined_jobs_total{class='no_fit'} offset 2s == 1");
    assert_dashboard_has_data(&prometheus);
    let rules = prometheus.ask("rules", &[]);
    for rule in rules["groups"][0]["rules"].as_array().unwrap() {
        assert!(rule["health"] == "ok" && rule["state"] != "firing", "{rule}");
    }
    assert_eq!(prometheus.value("sum(hetplan_role{role='standby'})"), Some(1.));
    assert_eq!(prometheus.value("count(hetplan_up)"), Some(1.));
    drop(prometheus);
    let probes = |address: &str| ["/livez", "/readyz"].map(|path| get(address, path).0);
    assert_eq!([probes(&address), probes(&standby_address)], [[200, 200], [200, 503]]);

    let metrics = get(&address, "/metrics").1;
    Prometheus::lint(&lab, &metrics);
    enforcer.stop();
    await_true("the standby is ready", || probes(&standby_address) == [200, 200]);
    assert!(get(&standby_address, "/metrics").1.contains("\nhetplan_up 1\n"));
    standby.stop();
    let last = fs::read_to_string(&file).unwrap();
    let is_counter = |line: &&str| line.contains("_total") || line.contains("_wait_");
    assert!(last.lines().filter(is_counter).eq(metrics.lines().filter(is_counter)), "{metrics}{last}");
    assert!(last.contains("\nhetplan_up 0\n"), "{last}");
}

/// By Slurm's accounting.
fn first_run_seconds(lab: &ScenarioLab, job: u32) -> u64 {
    let runs = lab.slurm(&format!("sacct -XDnP -j {job} -o ElapsedRaw"));
    runs.lines().next().unwrap().parse().unwrap()
}

/// Asks each query as Grafana would for the last ten minutes. A zero would not show a wrong label or window.
fn assert_dashboard_has_data(prometheus: &Prometheus) {
    let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
    assert_eq!(dashboard["templating"]["list"][1]["query"], "label_values(hetplan_role, job)");
    assert_eq!(prometheus.ask("label/job/values", &[("match[]", "hetplan_role")])[0], "lab");
    let now = UNIX_EPOCH.elapsed().unwrap().as_secs();
    let [start, end] = [now - 600, now].map(|time| time.to_string());
    let panels = dashboard["panels"].as_array().unwrap();
    let targets = Vec::from_iter(panels.iter().flat_map(|panel| panel["targets"].as_array().unwrap()));
    assert_eq!(targets.len(), DASHBOARD.matches("\"expr\"").count());
    for target in targets {
        let query = target["expr"].as_str().unwrap().replace("$job", "lab").replace("$__range", "600s");
        let path = if target["instant"] == true { "query" } else { "query_range" };
        let data =
            prometheus.ask(path, &[("query", &query), ("start", &start), ("end", &end), ("step", "1")]);
        let points = data["result"].as_array().unwrap().iter().flat_map(|series| match series.get("value") {
            Some(point) => std::slice::from_ref(point),
            None => series["values"].as_array().unwrap(),
        });
        let values = points.map(|point| point[1].as_str().unwrap().parse::<f64>().unwrap());
        let highest = values.filter(|value| value.is_finite()).reduce(f64::max);
        println!("{highest:?} {query}");
        let is_quiet = QUIET.iter().any(|name| query.contains(name));
        assert!(highest.is_some_and(|it| is_quiet || it > 0.), "{query}: {data}");
    }
}
