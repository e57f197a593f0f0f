//! The four races of tests/lab/hetjob-race, against what real Slurm 22.05 and 25.05 did in them.

use super::*;

/// The lab gives a hetjob this long.
const TIMEOUT: Seconds = 180;
/// In the lab's log a victim is clean 8 s after its requeue, of which `KillWait` is 2.
const CLEANUP: Seconds = 6;
const SUBMITTED: Seconds = 4;
const TEN_HOURS: Seconds = 36_000;

/// One race of the lab, with its outcome on real Slurm.
struct Race {
    name: &'static str,
    jobs: Vec<TraceJob>,
    needed: u64,
    /// On real Slurm: whether the hetjob starts, and how many jobs are evicted.
    real: (bool, u64),
}

/// Groups of one-node jobs: how many, the partition, and the CPUs and GPUs of each.
fn low(after: Seconds, groups: &[(usize, &str, u32, u32)]) -> Vec<TraceJob> {
    let group = |&(count, partition, cpus, gpus)| {
        vec![job(after, "low", TEN_HOURS, &[shape(partition, 1, cpus, gpus)]); count]
    };
    groups.iter().flat_map(group).collect()
}

fn races() -> [Race; 4] {
    let hetjob = |nodes, cpus, gpus| {
        vec![job(SUBMITTED, "high", 1800, &[shape("cpu", nodes, cpus, 0), shape("gpu", nodes, cpus, gpus)])]
    };
    let halves = |after| low(after, &[(8, "cpu", 4, 0), (8, "gpu", 4, 2)]);
    let rival = |after| job(SUBMITTED + 1 + after, "urgent", TEN_HOURS, &[shape("cpu", 1, 4, 0)]);
    let rivals = (0..TIMEOUT).step_by(4).map(rival).collect();
    let quarters = low(0, &[(16, "cpu", 2, 0), (16, "gpu", 2, 1)]);
    let uneven = low(0, &[(8, "cpu", 2, 0), (2, "cpu", 8, 0), (8, "gpu", 2, 1), (2, "gpu", 8, 4)]);
    [
        Race {
            name: "backlog",
            jobs: [halves(0), halves(2), hetjob(2, 8, 4)].concat(),
            needed: 8,
            real: (false, 36),
        },
        Race {
            name: "rivals",
            jobs: [halves(0), hetjob(2, 8, 4), rivals].concat(),
            needed: 8,
            real: (false, 8),
        },
        Race { name: "small-bite", jobs: [quarters, hetjob(1, 2, 1)].concat(), needed: 2, real: (true, 2) },
        Race { name: "uneven", jobs: [uneven, hetjob(2, 8, 4)].concat(), needed: 4, real: (true, 16) },
    ]
}

/// The hetjob's wait, and the history. The seed sets the phase of slurmctld's time limit check.
fn run_race(race: &Race, policy: SchedulerKind, seed: u64) -> (Option<Seconds>, History) {
    let workload = workload(race.jobs.clone());
    let conditions = Conditions { length: Some(SUBMITTED + TIMEOUT), ..conditions(seed, CLEANUP) };
    let history = replay(policy, &lab(), &workload, &conditions);
    let hetjob = workload.records.iter().position(TraceJob::is_hetjob).unwrap();
    (starts(&history)[hetjob].map(|start| start - SUBMITTED), history)
}

#[test]
fn stock_has_the_outcome_of_real_slurm() {
    for (race, seed) in races().iter().flat_map(|race| (0..4).map(move |seed| (race, seed))) {
        let (wait, history) = run_race(race, SchedulerKind::Stock, seed);
        let (starts, evicted) = race.real;
        let outcome = format!("{} with seed {seed}: waits {wait:?}, evicts {}", race.name, history.evictions);
        println!("{outcome}");
        assert!(wait.is_some() == starts && 4 * history.evictions.abs_diff(evicted) <= evicted, "{outcome}");
    }
}

#[test]
fn sticky_preempts_only_what_is_needed_and_starts_when_that_is_clean() {
    for race in races() {
        let (wait, history) = run_race(&race, SchedulerKind::Sticky, 1);
        let figures = (wait, history.evictions, history.wasted_evictions, history.rollbacks);
        assert_eq!(figures, (Some(GRACE + 2 + CLEANUP), race.needed, 0, 0), "{}", race.name);
    }
}

#[test]
fn stock_wastes_the_preemptions_whose_nodes_refill() {
    let [backlog, rivals, small_bite, _] = races().map(|race| run_race(&race, SchedulerKind::Stock, 1).1);
    assert!(backlog.wasted_evictions >= backlog.evictions - 8 && backlog.rollbacks > 0, "{backlog:?}");
    assert_eq!((rivals.wasted_evictions, rivals.rollbacks), (8, 0));
    assert_eq!((small_bite.wasted_evictions, small_bite.rollbacks), (0, 1));
}
