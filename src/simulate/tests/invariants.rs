//! Seeded replays under `sticky`, with the design's invariants checked at every moment.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::*;
use crate::model::{Commitment, Job, JobId, JobState, NodeId, nodes_of};
use crate::simulate::Faults;
use crate::simulate::world::{Happening, Standing, Step, World};

fn random_workload(rng: &mut Rng) -> Workload {
    let part = |rng: &mut Rng, most_nodes| {
        let (nodes, cpus) = (rng.u32(1..=most_nodes), 1 << rng.u32(1..=3));
        if rng.bool() { shape("cpu", nodes, cpus, 0) } else { shape("gpu", nodes, cpus, cpus / 2) }
    };
    let one = |_| {
        let (qos, limit, parts) = match rng.u32(0..10) {
            0..6 => ("low", 2400, vec![part(rng, 1)]),
            6 => ("low", 1200, vec![part(rng, 1), part(rng, 1)]),
            7 => (["normal", "urgent"][rng.usize(0..2)], 300, vec![part(rng, 2)]),
            _ => ("high", 300, vec![part(rng, 2), part(rng, 2)]),
        };
        Record { run_time: rng.i64(1..=limit), ..job(rng.i64(0..2400), qos, limit, &parts) }
    };
    workload((0..50).map(one).collect())
}

/// CPUs, memory and GPUs, on each node.
fn held<'a>(jobs: impl Iterator<Item = &'a Job>) -> BTreeMap<NodeId, [u64; 3]> {
    let mut held = BTreeMap::new();
    for share in
        jobs.flat_map(|job| &job.components).flat_map(|each| &each.run).flat_map(|run| &run.allocation)
    {
        for node in &share.nodes {
            add(held.entry(node).or_default(), &share.each);
        }
    }
    held
}

fn add(sum: &mut [u64; 3], more: &Resources) {
    *sum = [sum[0] + u64::from(more.cpus), sum[1] + more.memory_mb, sum[2] + more.gpus()];
}

fn assert_fits(cluster: &Cluster, held: &BTreeMap<NodeId, [u64; 3]>, what: &str) {
    for (&node, used) in held {
        let (node, mut capacity) = (&cluster.nodes[node as usize], [0; 3]);
        add(&mut capacity, &node.capacity);
        assert!((0..3).all(|kind| used[kind] <= capacity[kind]), "{what} on {}: {used:?}", node.name);
    }
}

#[derive(Default)]
struct Checker {
    /// Those whose jobs were waiting at the last moment.
    open: BTreeMap<JobId, Commitment>,
    logged: usize,
    signalled: BTreeMap<usize, Time>,
    repairs: u64,
}

impl Checker {
    fn check(&mut self, world: &World) {
        assert_fits(&world.cluster, &held(world.cluster.jobs.iter()), "overbooked");
        world.cluster.jobs.iter().for_each(|job| Self::check_run(world, job));
        world.cluster.jobs.iter().for_each(|job| self.check_pins(world, job));
        self.check_commitments(world);
        self.check_signals(world);
    }

    fn check_run(world: &World, job: &Job) {
        let runs: Vec<_> = job.components.iter().map(|component| component.run.as_ref().unwrap()).collect();
        assert!(job.all_are(job.leader().state) && runs.iter().all(|run| run.start == runs[0].start));
        let nodes: Vec<NodeId> = runs.iter().flat_map(|run| nodes_of(&run.allocation)).collect();
        assert_eq!(nodes.iter().collect::<BTreeSet<_>>().len(), nodes.len(), "components share a node");
        if job.all_are(JobState::Running) {
            let states = || nodes.iter().map(|&node| world.cluster.nodes[node as usize].state);
            assert!(states().all(|state| state.outage.is_none()), "a job runs on a failed node");
            // A rollback may follow a start within the same moment.
            let may_clean = runs[0].start < world.now || world.history.rollbacks > 0;
            assert!(may_clean || states().all(|state| !state.completing), "a start during a cleanup");
        }
    }

    /// A commitment may be repaired or released in the very moment of the start.
    fn check_pins(&self, world: &World, job: &Job) {
        let Some(commitment) = self.open.get(&job.id) else { return };
        let changed = |each: &Happening| {
            each.job == Some(world.index_of(job.id))
                && matches!(each.step, Step::Repaired { .. } | Step::Released(_))
        };
        if !world.history.log.as_ref().unwrap()[self.logged..].iter().any(changed) {
            let names = held([job].into_iter())
                .into_keys()
                .map(|node| world.cluster.nodes[node as usize].name.as_str());
            assert_eq!(names.collect::<BTreeSet<_>>(), commitment.nodes().collect(), "not on its pins");
        }
    }

    fn check_commitments(&mut self, world: &World) {
        let waiting = |commitment: &&Commitment| world.place_of(world.index_of(commitment.job)).is_some();
        let open: Vec<&Commitment> = world.ledger.commitments.iter().filter(waiting).collect();
        let names: Vec<&str> = open.iter().flat_map(|commitment| commitment.nodes()).collect();
        assert_eq!(names.iter().collect::<BTreeSet<_>>().len(), names.len(), "commitments share a node");
        let stays = |job: &&Job| {
            job.all_are(JobState::Running) && world.ledger.eviction(job.run_id().unwrap()).is_none()
        };
        let mut kept = held(world.cluster.jobs.iter().filter(stays));
        for (names, each) in
            open.iter().flat_map(|commitment| &commitment.components).flat_map(|pin| &pin.shares)
        {
            for name in names {
                let node = world.cluster.nodes.iter().position(|node| node.name == *name).unwrap();
                add(kept.entry(node as NodeId).or_default(), each);
            }
        }
        assert_fits(&world.cluster, &kept, "a job is inside a fence");
        for new in &open {
            let Some(old) = self.open.get(&new.job).filter(|old| old.made_at == new.made_at) else {
                continue;
            };
            assert!(new.deadline == old.deadline && new.repairs <= 2);
            assert!(
                new.repairs > old.repairs
                    || (&new.components, &new.victims) == (&old.components, &old.victims)
            );
            assert!(
                world.now <= new.deadline + world.cluster.settings.backfill.interval,
                "past its deadline"
            );
            self.repairs += u64::from(new.repairs - old.repairs);
        }
        self.open = open.into_iter().map(|commitment| (commitment.job, commitment.clone())).collect();
    }

    fn check_signals(&mut self, world: &World) {
        let log = world.history.log.as_ref().unwrap();
        for (job, step) in log[self.logged..].iter().filter_map(|each| Some((each.job?, &each.step))) {
            match *step {
                Step::Signalled { by, .. } => {
                    let commitment =
                        self.open.values().find(|commitment| world.index_of(commitment.job) == by);
                    let victims = &commitment.expect("a signal without a stored plan").victims;
                    assert!(victims.iter().any(|victim| world.index_of(victim.job) == job));
                    assert_eq!(&*world.scenario.workload.records[job].qos, "low");
                    self.signalled.insert(job, world.now);
                }
                Step::Evicted => assert_eq!(world.now, self.signalled[&job] + GRACE),
                _ => {}
            }
        }
        self.logged = log.len();
    }
}

fn checked_replay(cluster: &Cluster, workload: &Workload, conditions: &Conditions) -> (History, u64) {
    let mut checker = Checker::default();
    let history =
        Policy::Sticky.replay(Scenario { cluster, workload, conditions }, &mut |world| checker.check(world));
    let is_over = |standing| matches!(standing, Standing::Finished | Standing::Cancelled);
    assert!(
        history.fates.iter().all(|fate| is_over(fate.standing)),
        "a job is left, seed {}",
        conditions.seed
    );
    (history, checker.repairs)
}

#[test]
fn without_faults_no_eviction_is_wasted() {
    let mut evictions = 0;
    for seed in 0..8 {
        let conditions = Conditions { cleanup: 0..=60, ..conditions(seed, 0) };
        let (history, _) = checked_replay(&lab(), &random_workload(&mut Rng::with_seed(seed)), &conditions);
        let release = history.log.iter().flatten().find(|each| matches!(each.step, Step::Released(_)));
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
    for (policy, seed) in Policy::ALL.into_iter().zip(0..) {
        let (cluster, workload) = (lab(), random_workload(&mut Rng::with_seed(seed)));
        let faults = Faults { node_mtbf: Some(3600), repair_time: 120, cancellations: 0.1 };
        let faults = faults.draw(&cluster, &workload, seed).unwrap();
        let conditions = Conditions { cleanup: 0..=20, faults, ..conditions(seed, 0) };
        let scenario = Scenario { cluster: &cluster, workload: &workload, conditions: &conditions };
        let history = policy.replay(scenario, &mut |world| {
            assert_fits(&world.cluster, &held(world.cluster.jobs.iter()), policy.name());
            world.cluster.jobs.iter().for_each(|job| Checker::check_run(world, job));
        });
        assert_eq!(history.finished, 50, "{policy:?}, seed {seed}");
        assert_eq!(history, replay(policy, &cluster, &workload, &conditions));
    }
}
