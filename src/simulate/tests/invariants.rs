//! Seeded replays under `sticky`, with the design's invariants checked after every event.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::*;
use crate::model::{Commitment, Job, JobId, JobState, NodeId, nodes_of};
use crate::simulate::Faults;
use crate::simulate::sim::{LogEntry, LogKind, SimCluster, SimJobState};
use crate::simulate::workload::WorkloadIdx;

pub fn random_workload(rng: &mut Rng) -> Workload {
    let component = |rng: &mut Rng, most_nodes| {
        let (nodes, cpus) = (rng.u32(1..=most_nodes), 1 << rng.u32(1..=3));
        if rng.bool() { shape("cpu", nodes, cpus, 0) } else { shape("gpu", nodes, cpus, cpus / 2) }
    };
    let one = |_| {
        let (qos, limit, parts) = match rng.u32(0..10) {
            0..6 => ("low", 2400, vec![component(rng, 1)]),
            6 => ("low", 1200, vec![component(rng, 1), component(rng, 1)]),
            7 => (["normal", "urgent"][rng.usize(0..2)], 300, vec![component(rng, 2)]),
            _ => ("high", 300, vec![component(rng, 2), component(rng, 2)]),
        };
        TraceJob { run_time: rng.i64(1..=limit), ..job(rng.i64(0..2400), qos, limit, &parts) }
    };
    workload((0..50).map(one).collect())
}

/// CPUs, memory and GPUs, on each node.
fn allocated<'a>(jobs: impl Iterator<Item = &'a Job>) -> BTreeMap<NodeId, [u64; 3]> {
    let mut allocated = BTreeMap::new();
    for share in
        jobs.flat_map(|job| &job.components).flat_map(|each| &each.run).flat_map(|run| &run.allocation)
    {
        for node in &share.nodes {
            add(allocated.entry(node).or_default(), &share.each);
        }
    }
    allocated
}

fn add(sum: &mut [u64; 3], more: &Resources) {
    *sum = [sum[0] + u64::from(more.cpus), sum[1] + more.memory_mb, sum[2] + more.gpus()];
}

fn assert_fits(cluster: &Cluster, allocated: &BTreeMap<NodeId, [u64; 3]>, what: &str) {
    for (&node, used) in allocated {
        let (node, mut capacity) = (&cluster.nodes[node as usize], [0; 3]);
        add(&mut capacity, &node.capacity);
        assert!((0..3).all(|kind| used[kind] <= capacity[kind]), "{what} on {}: {used:?}", node.name);
    }
}

/// Checks the invariants, some of which compare a state with the one before.
#[derive(Default)]
struct Checker {
    /// The commitments whose jobs were pending at the last check.
    open: BTreeMap<JobId, Commitment>,
    logged: usize,
    signalled: BTreeMap<WorkloadIdx, Time>,
    repairs: u64,
}

impl Checker {
    fn check(&mut self, sim: &SimCluster) {
        assert_fits(&sim.cluster, &allocated(sim.cluster.jobs.iter()), "overbooked");
        sim.cluster.jobs.iter().for_each(|job| Self::check_run(sim, job));
        sim.cluster.jobs.iter().for_each(|job| self.check_committed_nodes(sim, job));
        self.check_commitments(sim);
        self.check_signals(sim);
    }

    fn check_run(sim: &SimCluster, job: &Job) {
        let runs: Vec<_> = job.components.iter().map(|component| component.run.as_ref().unwrap()).collect();
        assert!(job.all_are(job.leader().state) && runs.iter().all(|run| run.start == runs[0].start));
        let nodes: Vec<NodeId> = runs.iter().flat_map(|run| nodes_of(&run.allocation)).collect();
        assert_eq!(nodes.iter().collect::<BTreeSet<_>>().len(), nodes.len(), "components share a node");
        if job.all_are(JobState::Running) {
            let states = || nodes.iter().map(|&node| sim.cluster.nodes[node as usize].state);
            assert!(states().all(|state| state.outage.is_none()), "a job runs on a failed node");
            // A rollback may follow a start within the same second.
            let may_clean = runs[0].start < sim.now || sim.history.rollbacks > 0;
            assert!(may_clean || states().all(|state| !state.completing), "a start during a cleanup");
        }
    }

    /// A committed job starts on its committed nodes, unless it was repaired or released in the same second.
    fn check_committed_nodes(&self, sim: &SimCluster, job: &Job) {
        let Some(commitment) = self.open.get(&job.id) else { return };
        let changed = |each: &LogEntry| {
            each.job == Some(sim.index_of(job.id))
                && matches!(each.kind, LogKind::Repaired { .. } | LogKind::Released(_))
        };
        if !sim.history.log.as_ref().unwrap()[self.logged..].iter().any(changed) {
            let names = allocated([job].into_iter())
                .into_keys()
                .map(|node| sim.cluster.nodes[node as usize].name.as_str());
            assert_eq!(
                names.collect::<BTreeSet<_>>(),
                commitment.nodes().collect(),
                "not on its committed nodes"
            );
        }
    }

    fn check_commitments(&mut self, sim: &SimCluster) {
        let waiting = |commitment: &&Commitment| sim.queue_position(sim.index_of(commitment.job)).is_some();
        let open: Vec<&Commitment> = sim.ledger.commitments.iter().filter(waiting).collect();
        let names: Vec<&str> = open.iter().flat_map(|commitment| commitment.nodes()).collect();
        assert_eq!(names.iter().collect::<BTreeSet<_>>().len(), names.len(), "commitments share a node");
        let stays = |job: &&Job| {
            job.all_are(JobState::Running) && sim.ledger.eviction(job.run_id().unwrap()).is_none()
        };
        let mut kept = allocated(sim.cluster.jobs.iter().filter(stays));
        for (names, each) in
            open.iter().flat_map(|commitment| &commitment.components).flat_map(|placement| &placement.shares)
        {
            for name in names {
                let node = sim.cluster.nodes.iter().position(|node| node.name == *name).unwrap();
                add(kept.entry(node as NodeId).or_default(), each);
            }
        }
        assert_fits(&sim.cluster, &kept, "a job is inside a fence");
        for new in &open {
            let Some(old) = self.open.get(&new.job).filter(|old| old.made_at == new.made_at) else {
                continue;
            };
            assert!(new.deadline == old.deadline && new.repairs <= 2);
            assert!(
                new.repairs > old.repairs
                    || (&new.components, &new.victims) == (&old.components, &old.victims)
            );
            assert!(sim.now <= new.deadline + sim.cluster.settings.backfill.interval, "past its deadline");
            self.repairs += u64::from(new.repairs - old.repairs);
        }
        self.open = open.into_iter().map(|commitment| (commitment.job, commitment.clone())).collect();
    }

    fn check_signals(&mut self, sim: &SimCluster) {
        let log = sim.history.log.as_ref().unwrap();
        for (job, kind) in log[self.logged..].iter().filter_map(|each| Some((each.job?, &each.kind))) {
            match *kind {
                LogKind::Signalled { by, .. } => {
                    let commitment = self.open.values().find(|commitment| sim.index_of(commitment.job) == by);
                    let victims = &commitment.expect("a signal without a stored plan").victims;
                    assert!(victims.iter().any(|victim| sim.index_of(victim.job) == job));
                    assert_eq!(&*sim.setup.workload.job(job).qos, "low");
                    self.signalled.insert(job, sim.now);
                }
                LogKind::Preempted => assert_eq!(sim.now, self.signalled[&job] + GRACE),
                _ => {}
            }
        }
        self.logged = log.len();
    }
}

fn checked_replay(cluster: &Cluster, workload: &Workload, conditions: &Conditions) -> (History, u64) {
    let mut checker = Checker::default();
    let history = SchedulerKind::Sticky
        .replay(ReplaySetup { cluster, workload, conditions }, &mut |sim| checker.check(sim));
    let is_over = |state| matches!(state, SimJobState::Finished | SimJobState::Cancelled);
    assert!(
        history.outcomes.iter().all(|outcome| is_over(outcome.state)),
        "a job is left, seed {}",
        conditions.seed
    );
    (history, checker.repairs)
}

#[test]
fn without_faults_no_preemption_is_wasted() {
    let mut evictions = 0;
    for seed in 0..8 {
        let conditions = Conditions { cleanup: 0..=60, ..conditions(seed, 0) };
        let (history, _) = checked_replay(&lab(), &random_workload(&mut Rng::with_seed(seed)), &conditions);
        let release = history.log.iter().flatten().find(|each| matches!(each.kind, LogKind::Released(_)));
        assert_eq!((history.wasted_evictions, release), (0, None), "seed {seed}");
        evictions += history.evictions;
    }
    assert!(evictions > 50, "{evictions}");
}

#[test]
fn with_faults_the_invariants_hold_and_every_job_runs_in_the_end() {
    let mut cluster = lab();
    // Some cleanups outlast this, so commitments time out too.
    cluster.settings.backfill.sticky_timeout = 100;
    let (mut repairs, mut releases, mut wasted) = (0, 0, 0);
    for seed in 0..12 {
        let workload = random_workload(&mut Rng::with_seed(seed));
        let faults = Faults { node_mtbf: Some(1200), repair_time: 120, cancellations: 0.15 };
        let faults = faults.draw(&cluster, &workload, seed).unwrap();
        let conditions = Conditions { cleanup: 0..=100, faults, ..conditions(seed, 0) };
        let (history, repaired) = checked_replay(&cluster, &workload, &conditions);
        (repairs, releases, wasted) =
            (repairs + repaired, releases + history.releases, wasted + history.wasted_evictions);
    }
    assert!(repairs > 0 && releases > 0 && wasted > 0, "too few faults: {repairs}, {releases}, {wasted}");
}

#[test]
fn no_policy_overbooks_a_node_and_each_repeats_itself() {
    for (&policy, seed) in <SchedulerKind as clap::ValueEnum>::value_variants().iter().zip(0..) {
        let (cluster, workload) = (lab(), random_workload(&mut Rng::with_seed(seed)));
        let faults = Faults { node_mtbf: Some(3600), repair_time: 120, cancellations: 0.1 };
        let faults = faults.draw(&cluster, &workload, seed).unwrap();
        let conditions = Conditions { cleanup: 0..=20, faults, ..conditions(seed, 0) };
        let setup = ReplaySetup { cluster: &cluster, workload: &workload, conditions: &conditions };
        let history = policy.replay(setup, &mut |sim| {
            assert_fits(&sim.cluster, &allocated(sim.cluster.jobs.iter()), policy.into());
            sim.cluster.jobs.iter().for_each(|job| Checker::check_run(sim, job));
        });
        assert_eq!(history.finished, 50, "{policy:?}, seed {seed}");
        assert_eq!(history, replay(policy, &cluster, &workload, &conditions));
    }
}
