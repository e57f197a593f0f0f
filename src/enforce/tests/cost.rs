//! The waits and costs in the events. In `TestSite::full` the hetjob takes a3 and b3, and so preempts jobs 3 and 6.

use super::harness::{EPOCH, HETJOB, Harness, TestSite};
use super::slurmctld::NODE_CPUS;
use crate::enforce::daemon::dry_run::DryRun;
use crate::enforce::daemon::poll::ChangeDetector;
use crate::enforce::operator;
use crate::model::*;
use crate::store::{CommitmentCost, DryRunEvent, EventKind, Query, Store};

fn in_grace(site: TestSite) -> Harness {
    let mut harness = Harness::new(site);
    harness.run_until(|site| !site.events("signalled").is_empty());
    harness
}

fn cost_at(event: &str, harness: &mut Harness) -> CommitmentCost {
    harness.run_until(|site| !site.events(event).is_empty());
    harness.site().events(event)[0].cost().unwrap().clone()
}

#[test]
fn a_wait_is_by_slurms_times_however_late_the_start_is_seen() {
    let mut site = TestSite::full();
    site.slurm.job_mut(HETJOB).submit_time -= 500;
    let mut harness = Harness::new(site);
    harness.run_until(|site| site.slurm.job(HETJOB).all_are(JobState::Running));
    harness.kill(60);
    let cost = cost_at("started", &mut harness);
    let site = harness.site();
    let job = site.slurm.job(HETJOB);
    assert_eq!(site.events("started")[0].wait_s(), Some(job.run_id().unwrap().start - job.submit_time));
    assert!(cost.wasted.is_empty() && cost.idle_cpu_s < 10 * 2 * u64::from(NODE_CPUS), "{cost:?}");
}

#[test]
fn what_no_job_uses_behind_a_fence_is_idle() {
    let mut site = TestSite::empty();
    (0..6).for_each(|node| site.run_low((node + 1).into(), &[node], NODE_CPUS - 1));
    site.submit(HETJOB.into(), "high", &[("a", 1), ("b", 1)], NODE_CPUS);
    let (mut harness, mut idle) = (Harness::new(site), 0);
    harness.config.interval = 1;
    while harness.site().slurm.job(HETJOB).is_pending() {
        let used: u32 =
            [2, 5].map(|node| harness.site().slurm.jobs_on(node).map(|it| it.1).sum::<u32>()).iter().sum();
        idle += u64::from(2 * NODE_CPUS - used);
        harness.tick();
    }
    assert!(idle > 20);
    assert_eq!(cost_at("started", &mut harness).idle_cpu_s, idle);
}

#[test]
fn the_signalled_victims_of_a_released_commitment_are_wasted() {
    let mut harness = in_grace(TestSite::full());
    let now = harness.site().slurm.now;
    operator::release(None, now, &mut harness.site().state);
    assert_eq!(cost_at("released", &mut harness).wasted, ["3", "6"]);

    let mut site = TestSite::full();
    site.slurm.refused_nodes = vec!["a3"];
    assert!(cost_at("released", &mut Harness::new(site)).wasted.is_empty());
}

#[test]
fn a_victim_is_wasted_though_the_job_is_cancelled_before_slurms_preemption_is_seen() {
    let mut site = TestSite::full();
    site.set_up_preemption();
    let mut harness = in_grace(site);
    let mut site = harness.site();
    site.state.ledger.evictions.iter_mut().for_each(|it| it.signalled_at = None);
    site.slurm.end(3.into(), JobState::Pending, false);
    site.slurm.end(HETJOB.into(), JobState::Failed, false);
    drop(site);
    assert_eq!(cost_at("released", &mut harness).wasted, ["3", "6"]);
}

#[test]
fn a_victim_of_two_released_commitments_is_wasted_once() {
    let harness = in_grace(TestSite::full());
    let mut site = harness.site();
    let second = Commitment { job: 200.into(), ..site.state.ledger.commitments[0].clone() };
    let (now, third) = (site.slurm.now, Commitment { job: 300.into(), ..second.clone() });
    site.state.ledger.commitments.push(second);
    operator::release(None, now, &mut site.state);
    site.state.ledger.commitments.push(third);
    operator::release(None, now, &mut site.state);
    assert_eq!(
        Vec::from_iter(site.events("released").iter().map(|it| it.cost().unwrap().wasted.len())),
        [0, 2, 0]
    );
}

#[test]
fn the_victim_on_a_lost_node_is_wasted() {
    let mut harness = in_grace(TestSite::full());
    harness.site().slurm.cluster.nodes[2].state.outage = Some(Outage::Drained);
    assert_eq!(cost_at("started", &mut harness).wasted, ["3"]);
}

#[test]
fn a_job_that_starts_and_fails_unseen_was_served() {
    let mut harness = Harness::new(TestSite::full());
    harness.run_until(|site| site.slurm.job(HETJOB).all_are(JobState::Running));
    for it in &mut harness.site().slurm.job_mut(HETJOB).components {
        (it.state, it.ran) = (JobState::Failed, it.run.take().map(|run| (run.start, run.start + 1)));
    }
    assert!(cost_at("started", &mut harness).wasted.is_empty());
    assert!(harness.site().events("released").is_empty());
}

#[test]
fn a_victim_that_ended_unseen_ran_until_slurms_end_time() {
    let mut harness = in_grace(TestSite::full());
    harness.kill(60);
    let mut site = harness.site();
    let victim = &mut site.slurm.job_mut(3).components[0];
    (victim.state, victim.ran) = (JobState::Failed, victim.run.take().map(|run| (run.start, run.start + 7)));
    drop(site);
    harness.run_until(|site| !site.events("evicted").is_empty());
    assert!(matches!(harness.site().events("evicted")[0], EventKind::Evicted { ran_s: 7, .. }));
}

/// Slurm preempts jobs 1, 2 and 4, and cannot requeue the last. Returns what the dry run says.
fn dry_run(mut dry_run: DryRun) -> Vec<String> {
    let (mut harness, mut detector, mut lines) =
        (Harness::new(TestSite::full()), ChangeDetector::default(), Vec::new());
    harness.site().slurm.job_mut(4).components[0].requeueable = false;
    for second in 0..40 {
        if second == 2 {
            [1, 2, 4].into_iter().for_each(|job| harness.site().slurm.preempt(job.into()));
        }
        let pass = dry_run
            .poll(&mut harness.connection, &mut detector, Default::default(), &harness.config)
            .unwrap();
        lines.extend(pass.dry_run_log.into_iter().chain(pass.notices));
        harness.site().slurm.tick();
    }
    lines
}

#[test]
fn a_dry_run_writes_only_its_own_log() {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::at(directory.path(), None);
    let first = DryRun::new(&store);
    // A second dry run goes without a log.
    assert_eq!(dry_run(DryRun::new(&store)), dry_run(first));
    let mut names =
        Vec::from_iter(std::fs::read_dir(directory.path()).unwrap().map(|it| it.unwrap().file_name()));
    names.sort();
    assert_eq!(names, ["dry-run.jsonl", "dry-run.lock"]);
    let mut events = Vec::new();
    let reading = store.dry_run_log().read(Query::default(), |event| {
        events.push(match event.kind {
            DryRunEvent::WouldCommit(it) => {
                format!("{:?}", Vec::from_iter(it.victims.iter().map(|it| (&it.job, it.ran_s))))
            }
            DryRunEvent::SlurmPreempted { victim, .. } => format!("{} after {}", victim.job, victim.ran_s),
            DryRunEvent::SlurmStarted { nodes, started_at, .. } => {
                format!("on {nodes} at {}", started_at - EPOCH)
            }
            other => panic!("{other:?}"),
        });
    });
    assert!(reading.unwrap().warnings.is_empty());
    assert_eq!(
        events,
        [r#"[("3", 14), ("6", 11)]"#, "1 after 29", "2 after 28", "4 after 26", "on a1,b1 at 34"]
    );
}

#[test]
fn a_dry_run_goes_on_where_it_cannot_write() {
    let directory = tempfile::tempdir().unwrap();
    let (file, unlogged) = (directory.path().join("dry-run.jsonl"), dry_run(DryRun::default()));
    std::fs::write(&file, "").unwrap();
    assert_eq!(dry_run(DryRun::new(&Store::at(&file.join("state"), None))), unlogged);

    std::fs::remove_file(&file).and_then(|()| std::fs::create_dir(&file)).unwrap();
    let mut lines = dry_run(DryRun::new(&Store::at(directory.path(), None)));
    assert!(lines.extract_if(.., |line| line.starts_with("the summary will lack")).count() > 0);
    assert_eq!(lines, unlogged);
}
