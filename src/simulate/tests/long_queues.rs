//! Queues that would grow without end.

use std::sync::Mutex;

use super::*;
use crate::simulate::workload::MachineSize;
use crate::simulate::{Progress, Replay, compare, machine};

const DAY: Seconds = 86_400;

/// The warnings of a replay while it ran, its notes, and its history.
fn run(policy: SchedulerKind, setup: ReplaySetup) -> (Vec<String>, Vec<String>, History) {
    let warnings = Mutex::new(Vec::new());
    let mut experiment = compare(&[Replay { policy, settings: &[], setup }], &|progress| {
        if let Progress::Growth(warning) = progress {
            warnings.lock().unwrap().push(warning);
        }
    });
    let result = experiment.replays.remove(0);
    (warnings.into_inner().unwrap(), result.notes, result.history)
}

#[test]
fn a_deadlock_of_hetjobs_is_ended_for_the_jobs_that_follow() {
    let half = shape("cpu", 2, 8, 0);
    let hetjob = |number: u32, ages: [Seconds; 2]| {
        let record = job(0, "urgent", 600, &[half.clone(), half.clone()]);
        let mut job = record.job("cpu", |offset| number + offset as u32);
        job.components.iter_mut().zip(ages).for_each(|(each, age)| each.eligible_time = Some(START - age));
        job
    };
    let mut cluster = Cluster { jobs: vec![hetjob(1, [40, 20]), hetjob(3, [30, 10])].into(), ..lab() };
    cluster.settings.backfill.interval = 30;
    let mut workload = workload(vec![job(100, "urgent", 600, &[shape("cpu", 4, 8, 0)])]);
    workload.begin_with(&cluster, START).unwrap();
    let setup = ReplaySetup { cluster: &cluster, workload: &workload, conditions: &conditions(1, 0) };
    let (_, notes, history) = run(SchedulerKind::Stock, setup);
    assert_eq!((starts(&history), history.deadlocks), (vec![Some(30), Some(630), Some(1230)], 1));
    assert!(notes[0].starts_with("Under stock, hetjobs once waited on an idle machine"), "{notes:?}");
}

/// One CPU, and jobs of an hour: so many on each day.
fn on_one_cpu(per_day: &[Seconds]) -> (Vec<String>, Vec<String>) {
    let one = |after| job(after, "normal", 3600, &[Shape { cpus: 1, ..Shape::default() }]);
    let of_day = |(day, &count): (Seconds, &Seconds)| (0..count).map(move |at| day * DAY + at * DAY / count);
    let size = Some(MachineSize { processors: 1, nodes: None });
    let workload = Workload { size, ..workload((0..).zip(per_day).flat_map(of_day).map(one).collect()) };
    let (mut cluster, conditions) = (Cluster::default(), Conditions { poolable: true, ..conditions(1, 0) });
    machine::infer_nodes(&mut cluster, &workload).unwrap();
    let setup = ReplaySetup { cluster: &cluster, workload: &workload, conditions: &conditions };
    let (warnings, notes, _) = run(SchedulerKind::Easy, setup);
    (warnings, notes)
}

#[test]
fn a_queue_that_keeps_growing_is_reported_early_and_once() {
    let (warnings, notes) = on_one_cpu(&[96; 12]);
    let [warning] = &warnings[..] else { panic!("{warnings:?}") };
    assert!(
        warning.starts_with("under easy, the queue keeps growing") && warning.contains("after 4 days"),
        "{warning}"
    );
    assert!(notes[0].starts_with("Under easy, the queue keeps growing"), "{notes:?}");
}

#[test]
fn a_long_queue_that_can_be_worked_off_is_not_reported() {
    let quiet = (Vec::new(), Vec::new());
    assert_eq!(on_one_cpu(&[&[96; 5][..], &[2; 30]].concat()), quiet, "some busy days");
    assert_eq!(on_one_cpu(&[&[400][..], &[20; 10]].concat()), quiet, "one burst");
}
