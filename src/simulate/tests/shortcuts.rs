//! Seeded replays give the same history, event for event, with and without the shortcuts.

use fastrand::Rng;

use super::*;
use crate::model::{Caps, HetjobPriority, JobScope, Policy, Scope};
use crate::simulate::workload::MachineSize;
use crate::simulate::{Faults, Synthesis, machine};

fn one_of<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

/// A busy machine as in a public log.
fn random_log(rng: &mut Rng) -> (Cluster, Workload) {
    let (nodes, cpus) = (one_of(rng, &[6, 16, 70]), one_of(rng, &[1, 1, 4]));
    let span = one_of(rng, &[3000, 9000]);
    let one = |_| {
        let shape = Shape { cpus: rng.u32(1..=nodes).min(rng.u32(1..=nodes)) * cpus, ..Shape::default() };
        let limit = one_of(rng, &[60, 100, 600, 1500]);
        let run_time = if rng.bool() { limit } else { rng.i64(1..=limit) };
        TraceJob { run_time, ..job(rng.i64(0..span), "normal", limit, &[shape]) }
    };
    let size = Some(MachineSize { processors: nodes * cpus, nodes: Some(nodes) });
    let (mut cluster, mut workload) =
        (Cluster::default(), Workload { size, ..workload((0..30).map(one).collect()) });
    machine::infer_nodes(&mut cluster, &workload).unwrap();
    let (preemptible, grace) = (one_of(rng, &[0.0, 0.3, 0.3, 0.5]), one_of(rng, &[0, 20, 60, 200]));
    let synthesis = Synthesis { hetjobs: 0.3, preemptible, grace, seed: rng.u64(..) };
    synthesis.convert_jobs(&mut workload, &cluster);
    synthesis.add_qos(&mut cluster, &workload);
    // Long jobs that come early are there to be preempted.
    for record in workload.records.iter_mut().filter(|record| &*record.qos != "normal") {
        (record.run_time, record.time_limit) =
            (3 * record.run_time, record.time_limit.map(|limit| 3 * limit));
        record.arrival = START + (record.arrival - START) / 3;
    }
    workload.records.sort_by_key(|record| record.arrival);
    let settings = &mut cluster.settings;
    (settings.kill_wait, settings.requeue_delay) = (one_of(rng, &[0, 30]), one_of(rng, &[20, 121, 400]));
    settings.priority.age = one_of(rng, &[0, 100_000]);
    let backfill = &mut settings.backfill;
    (backfill.window, backfill.resolution) =
        (one_of(rng, &[300, 1800, 86_400]), one_of(rng, &[1, 60, 60, 300]));
    backfill.max_job_test = one_of(rng, &[4, 500, 500]);
    backfill.job_part_count_reserve = one_of(rng, &[None, None, Some(2)]);
    backfill.hetjob_prio = one_of(rng, &[None, Some(HetjobPriority::Max)]);
    backfill.sticky_timeout = one_of(rng, &[0, 100, 1800, 1800]);
    (cluster, workload)
}

fn random_policy(rng: &mut Rng) -> Policy {
    let large = Scope::Jobs(JobScope { min_cpus: 3, ..JobScope::default() });
    Policy {
        scope: one_of(rng, &[Scope::EveryJob, Scope::EveryJob, Scope::Hetjobs, large]),
        per_plan: Caps { evicted_jobs: one_of(rng, &[None, None, Some(1)]), ..Caps::default() },
        patience: one_of(rng, &[0, 0, 300]),
        start_delay: one_of(rng, &[0, 0, 45]),
        max_commitments: one_of(rng, &[None, Some(1)]),
        shares_nodes: rng.bool(),
        ..Policy::default()
    }
}

/// Returns the preemptions, and whether the shortcut for whole nodes was in use.
fn assert_same(seed: u64, rng: &mut Rng, cluster: &Cluster, workload: &Workload) -> (u64, bool) {
    use SchedulerKind::{Conservative, Easy, Sticky, Stock};
    let kind = one_of(rng, &[Sticky, Sticky, Sticky, Sticky, Stock, Stock, Easy, Conservative]);
    let faults =
        Faults { node_mtbf: one_of(rng, &[None, Some(50_000)]), repair_time: 600, cancellations: 0.05 };
    let fast = Conditions {
        cleanup: one_of(rng, &[0..=0, 2..=20, 2..=20, 0..=150, 0..=800]),
        faults: faults.draw(cluster, workload, seed).unwrap(),
        length: Some(one_of(rng, &[4000, 12_000])),
        policy: random_policy(rng),
        ..conditions(seed, 0)
    };
    let mut has_whole_nodes = false;
    let setup = ReplaySetup { cluster, workload, conditions: &fast };
    let history = kind.replay(setup, &mut |sim| has_whole_nodes = sim.has_whole_nodes());
    let plain = replay(kind, cluster, workload, &Conditions { shortcuts: false, ..fast.clone() });
    let mut events = history.log.iter().flatten().zip(plain.log.iter().flatten());
    assert_eq!(events.find(|(fast, plain)| fast != plain), None, "{kind:?}, seed {seed}");
    assert!(history == plain, "{kind:?}, seed {seed}");
    (history.evictions, has_whole_nodes)
}

/// `HETPLAN_SEEDS` asks for a longer search.
fn seeds(default: u64) -> std::ops::Range<u64> {
    0..std::env::var("HETPLAN_SEEDS").map_or(default, |count| count.parse().unwrap())
}

#[test]
fn whole_nodes_are_planned_as_the_planner_would() {
    let mut evictions = 0;
    for seed in seeds(60) {
        let rng = &mut Rng::with_seed(seed);
        let (cluster, workload) = random_log(rng);
        let (evicted, has_whole_nodes) = assert_same(seed, rng, &cluster, &workload);
        assert!(has_whole_nodes, "seed {seed}");
        evictions += evicted;
    }
    assert!(evictions > 100, "{evictions}");
}

#[test]
fn on_shared_nodes_a_cycle_that_ends_early_changes_nothing() {
    let mut evictions = 0;
    for seed in seeds(12) {
        let rng = &mut Rng::with_seed(seed);
        let (mut cluster, workload) = (lab(), invariants::random_workload(rng));
        cluster.settings.backfill.interval = 30;
        cluster.settings.backfill.enabled = rng.u8(..6) > 0;
        let (evicted, has_whole_nodes) = assert_same(seed, rng, &cluster, &workload);
        assert!(!has_whole_nodes, "seed {seed}");
        evictions += evicted;
    }
    assert!(evictions > 30, "{evictions}");
}
