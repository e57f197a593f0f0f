//! Small replays whose every figure can be worked out by hand.

use super::*;
use crate::model::{Dependency, DependsOn, Job, JobId, TaskSet};
use crate::simulate::faults::Fault;
use crate::simulate::sim::SimJobState;
use crate::simulate::{Measures, Synthesis, drop_infeasible};

/// One victim on each of all eight nodes, and after 100 s a hetjob that needs two of them.
fn full_cluster() -> Workload {
    let mut jobs = vec![job(0, "low", 1000, &[shape("cpu", 1, 8, 0)]); 4];
    jobs.extend(vec![job(0, "low", 1000, &[shape("gpu", 1, 8, 4)]); 4]);
    jobs.push(job(100, "high", 200, &[shape("cpu", 1, 8, 0), shape("gpu", 1, 8, 4)]));
    workload(jobs)
}

#[test]
fn the_costs_of_one_commitment_add_up() {
    let (mut cluster, workload) = (lab(), full_cluster());
    cluster.settings.backfill.interval = 50;
    let history = replay(SchedulerKind::Sticky, &cluster, &workload, &conditions(1, 8));
    // Signal at 100, kill at 110, clean at 120, and the next cycle at 150.
    assert_eq!(starts(&history)[8], Some(150));
    assert_eq!((history.lost_cpu_seconds, history.lost_gpu_seconds), (16.0 * 110.0, 4.0 * 110.0));
    assert_eq!(history.fenced_idle_seconds, 2.0 * 30.0);
    let measures = Measures::of(&history, &workload, &cluster);
    // The victims start again when the hetjob is clean, at 358.
    assert_eq!(measures.qos_waits["low"].mean(), Some(2.0 * 358.0 / 8.0));
    assert_eq!([50, 95].map(|percent| measures.waits.percentile(percent)), [Some(0), Some(358)]);
    assert_eq!(measures.utilization, Some((64.0 * 1000.0 + 16.0 * 200.0) / (64.0 * 1366.0)));
    assert_eq!(
        measures.mean_bounded_slowdown.map(|mean| (mean * 9000.0).round()),
        Some(6000.0 + 2716.0 + 1250.0)
    );
    // It was promised the end of grace and KillWait, at 112.
    assert_eq!(measures.costs.unwrap().estimate_errors.percentile(100), Some(38));
}

#[test]
fn preemptions_for_a_job_that_is_then_cancelled_are_wasted() {
    let conditions = Conditions { faults: vec![(START + 105, Fault::Cancel(8.into()))], ..conditions(1, 8) };
    let history = replay(SchedulerKind::Sticky, &lab(), &full_cluster(), &conditions);
    assert_eq!((history.evictions, history.wasted_evictions, history.releases), (2, 2, 1));
    assert_eq!(history.outcomes[8].state, SimJobState::Cancelled);
}

#[test]
fn with_stickiness_off_a_hetjob_still_preempts_once() {
    let mut cluster = lab();
    cluster.settings.backfill.sticky_timeout = 0;
    let history = replay(SchedulerKind::Sticky, &cluster, &full_cluster(), &conditions(1, 8));
    assert_eq!((starts(&history)[8], history.evictions, history.fenced_idle_seconds), (Some(120), 2, 0.0));
}

#[test]
fn a_job_on_a_failed_node_starts_again_after_the_requeue_delay() {
    let faults = vec![(START + 50, Fault::NodeDown(0)), (START + 5000, Fault::NodeUp(0))];
    let workload = workload(vec![job(0, "normal", 100, &[shape("cpu", 1, 8, 0)])]);
    let history =
        replay(SchedulerKind::Sticky, &lab(), &workload, &Conditions { faults, ..conditions(1, 8) });
    let restart = starts(&history)[0].unwrap();
    assert!((71..=72).contains(&restart), "{restart}");
    assert_eq!(
        (history.useful_cpu_seconds, history.evictions, history.end),
        (800.0, 0, START + restart + 108)
    );
}

#[test]
fn a_replay_ends_though_a_hetjob_starves_for_good() {
    let mut jobs = vec![job(0, "low", 30 * 86_400, &[shape("cpu", 4, 8, 0)]); 2];
    jobs.push(job(0, "low", 30 * 86_400, &[shape("gpu", 4, 8, 4)]));
    jobs.push(job(0, "low", 30 * 86_400, &[shape("gpu", 4, 8, 4)]));
    jobs.push(job(10, "high", 100, &[shape("cpu", 4, 8, 0), shape("gpu", 4, 8, 4)]));
    let mut cluster = lab();
    (cluster.settings.backfill.interval, cluster.settings.requeue_delay) = (3600, 7200);
    let history = replay(SchedulerKind::Stock, &cluster, &workload(jobs), &conditions(1, 8));
    assert_eq!(history.outcomes[4].state, SimJobState::Waiting);
    assert!((7..9).contains(&((history.end - START) / 86_400)) && history.wasted_evictions > 10);
}

#[test]
fn a_snapshot_plays_its_arrays_and_dependencies() {
    let pending = |number: u32| job(0, "normal", 100, &[shape("cpu", 1, 8, 0)]).job("cpu", |_| number);
    let array = Job { pending_tasks: Some(TaskSet(vec![(1..=3, 1)])), throttle: Some(2), ..pending(5) };
    let after = |number, condition| {
        let mut job = pending(number);
        job.components[0].dependency = Dependency { any: false, conditions: vec![condition] };
        job
    };
    let parent = JobId::from(5);
    let jobs = vec![array, after(6, DependsOn::Success(parent)), after(7, DependsOn::Failure(parent))];
    let (cluster, mut workload) = (Cluster { jobs: jobs.into(), ..lab() }, Workload::default());
    workload.begin_with(&cluster, START).unwrap();
    for policy in [SchedulerKind::Sticky, SchedulerKind::Stock] {
        let history = replay(policy, &cluster, &workload, &conditions(1, 0));
        assert_eq!(starts(&history), [Some(0), Some(0), Some(100), Some(200), None], "{policy:?}");
        assert_eq!(history.outcomes[4].state, SimJobState::Blocked, "{policy:?}");
    }
}

#[test]
fn jobs_that_can_never_run_are_dropped_by_cause() {
    let asks = [shape("cpu", 5, 8, 0), shape("cpu", 1, 1, 1), shape("gone", 1, 1, 0), shape("gpu", 4, 8, 4)];
    let mut workload = workload(asks.map(|shape| job(0, "normal", 60, &[shape])).into());
    drop_infeasible(&mut workload, &lab());
    assert_eq!(workload.causes(), "1 in a partition that the cluster lacks, 2 too large for the cluster");
    assert_eq!(workload.records.len(), 1);
}

#[test]
fn synthesis_keeps_the_work_and_hits_its_shares() {
    let mut cluster = lab();
    let mut workload = workload(vec![job(0, "normal", 60, &[shape("gpu", 3, 8, 4)]); 1000]);
    let synthesis = Synthesis { hetjobs: 0.2, preemptible: 0.5, grace: 30, seed: 1 };
    synthesis.convert_jobs(&mut workload, &cluster);
    synthesis.add_qos(&mut cluster, &workload);
    let count = |test: fn(&TraceJob) -> bool| workload.records.iter().filter(|record| test(record)).count();
    assert!((160..240).contains(&count(TraceJob::is_hetjob)));
    assert!((450..550).contains(&count(|record| &*record.qos == "preemptible")));
    let hetjob = workload.records.iter().find(|record| record.is_hetjob()).unwrap();
    assert_eq!(hetjob.components, job(0, "", 0, &[shape("gpu", 1, 8, 4), shape("gpu", 2, 8, 4)]).components);
    assert_eq!(cluster.qos("normal").unwrap().preempts, ["low", "preemptible"]);
    assert_eq!(cluster.qos("preemptible").unwrap().grace_time, 30);
}
