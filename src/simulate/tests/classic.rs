//! `easy` and `conservative` against reference versions that skip no cycle and leave out no job.

use fastrand::Rng;

use super::*;
use crate::simulate::machine;
use crate::simulate::workload::MachineSize;

const CPUS: u32 = 16;

fn random_workload(rng: &mut Rng) -> Workload {
    let one = |_| {
        let limit = rng.i64(1..200);
        let shape = Shape { cpus: rng.u32(1..=CPUS).min(rng.u32(1..=CPUS)), ..Shape::default() };
        TraceJob { run_time: rng.i64(1..=limit), ..job(rng.i64(0..100) * 10, "normal", limit, &[shape]) }
    };
    let size = Some(MachineSize { processors: CPUS, nodes: None });
    Workload { size, ..workload((0..60).map(one).collect()) }
}

/// At every event, gives the first `reservations` jobs that must wait the earliest start that they fit.
fn reference(jobs: &[TraceJob], reservations: usize) -> Vec<Option<Seconds>> {
    let mut started: Vec<Option<Time>> = vec![None; jobs.len()];
    // Jobs that end early in the same second end one at a time, in order of arrival.
    let end = |at: usize, start: Time| {
        let job = &jobs[at];
        (start + job.run_time, if job.time_limit == Some(job.run_time) { 0 } else { at })
    };
    let mut instant = (START, usize::MAX);
    while started.contains(&None) {
        let now = instant.0;
        let booking = |job: &TraceJob, start: Time| (start, start + job.time_limit.unwrap(), job.cpus());
        let runs = started.iter().enumerate().filter_map(|(at, start)| Some((at, (*start)?)));
        let runs = runs.filter(|&(at, start)| end(at, start) > instant);
        let mut booked: Vec<_> = runs.map(|(at, start)| booking(&jobs[at], start)).collect();
        let mut left = reservations;
        for (job, started) in
            jobs.iter().zip(&mut started).filter(|(job, start)| job.arrival <= now && start.is_none())
        {
            let used = |at: Time| {
                booked
                    .iter()
                    .filter(|(from, to, _)| (*from..*to).contains(&at))
                    .map(|each| each.2)
                    .sum::<u64>()
            };
            let fits = |&start: &Time| {
                let (_, end, cpus) = booking(job, start);
                let edges = booked.iter().map(|each| each.0).filter(|edge| (start..end).contains(edge));
                edges.chain([start]).all(|at| used(at) + cpus <= CPUS.into())
            };
            let start = booked.iter().map(|each| each.1).chain([now]).filter(fits).min().unwrap();
            if start == now {
                *started = Some(now);
            } else if left > 0 {
                left -= 1;
            } else {
                continue;
            }
            booked.push(booking(job, start));
        }
        let runs = started.iter().enumerate().filter_map(|(at, start)| Some((at, (*start)?)));
        let ends: Vec<_> = runs.filter(|&(at, start)| end(at, start) > instant).collect();
        let arrivals = jobs.iter().map(|job| job.arrival).filter(|&arrival| arrival > now);
        let next = arrivals.chain(ends.iter().map(|&(at, start)| end(at, start).0)).min().unwrap();
        let early = ends.iter().filter(|&&(at, _)| jobs[at].time_limit != Some(jobs[at].run_time));
        let early = early.map(|&(at, start)| end(at, start)).filter(|end| end.0 == next);
        instant = early.min().unwrap_or((next, usize::MAX));
    }
    started.into_iter().map(|start| Some(start? - START)).collect()
}

#[test]
fn both_give_the_schedule_of_the_plain_algorithm() {
    for seed in 0..15 {
        let workload = random_workload(&mut Rng::with_seed(seed));
        let mut cluster = Cluster::default();
        machine::infer_nodes(&mut cluster, &workload).unwrap();
        let conditions = Conditions { poolable: true, ..conditions(seed, 5) };
        for (policy, reservations) in [(SchedulerKind::Easy, 1), (SchedulerKind::Conservative, usize::MAX)] {
            let history = replay(policy, &cluster, &workload, &conditions);
            assert_eq!(
                starts(&history),
                reference(&workload.records, reservations),
                "{policy:?}, seed {seed}"
            );
        }
    }
}
