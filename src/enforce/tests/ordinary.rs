//! Ordinary jobs and array tasks, under `Jobs=all`.

use super::harness::{GRACE, Harness, SITE_COMMENT, TestSite};
use super::slurmctld::NODE_CPUS;
use crate::model::*;

/// Jobs 1 to 6 fill half a node of partition `a` each.
fn serving_all() -> Harness {
    let mut site = TestSite::empty();
    (0..6).for_each(|at| site.run_low((at + 1).into(), &[at / 2], NODE_CPUS / 2));
    site.set_up_preemption();
    let mut harness = Harness::new(site);
    harness.config.serve_all_jobs(true);
    harness
}

fn running(site: &TestSite) -> usize {
    site.slurm
        .cluster
        .jobs
        .iter()
        .filter(|job| job.id.number >= 100 && job.all_are(JobState::Running))
        .count()
}

#[test]
fn small_jobs_for_one_node_do_not_wait_for_each_other() {
    let mut harness = serving_all();
    for id in [100, 101] {
        harness.site().submit(id.into(), "high", &[("a", 1)], NODE_CPUS / 2).components[0]
            .request
            .excluded_nodes = [1, 2].into();
    }
    assert!(harness.run_until(|site| running(site) == 2) < GRACE + 10);
    harness.run_until(TestSite::is_clean);
    assert_eq!(harness.site().slurm.taken.len(), 2);
}

#[test]
fn a_burst_gets_no_more_reservations_than_the_bound() {
    let mut harness = serving_all();
    harness.config.policy.max_commitments = Some(2);
    (100..106).for_each(|id| _ = harness.site().submit(id.into(), "high", &[("a", 1)], NODE_CPUS / 2));
    harness.run_for(GRACE);
    let site = harness.site();
    assert_eq!((site.ours().count(), site.events("declined").len()), (4, 4));
}

#[test]
fn tasks_preempt_side_by_side_and_the_rest_wait_behind_their_throttle() {
    let mut harness = serving_all();
    {
        let mut site = harness.site();
        let array = site.submit(100.into(), "high", &[("a", 1)], NODE_CPUS);
        (array.pending_tasks, array.throttle) = (Some(TaskSet(vec![(1..=5, 1)])), Some(2));
    }
    let took = harness.run_until(|site| {
        assert!(running(site) == 2 || site.slurm.job(100).begin_time() > Some(site.slurm.now));
        running(site) == 2
    });
    assert!(took < GRACE + 10);
    harness.run_until(TestSite::is_clean);
    let site = harness.site();
    let rest = site.slurm.job(100);
    assert_eq!((site.slurm.taken.len(), &*rest.leader().admin_comment), (4, SITE_COMMENT));
    assert!(rest.begin_time() <= Some(site.slurm.now));
}

#[test]
fn a_patient_job_waits_behind_its_fence_and_its_note_says_so() {
    let mut harness = serving_all();
    harness.config.policy.patience = 600;
    let end = harness.site().slurm.now + 100;
    harness.site().slurm.job_mut(3).components[0].run.as_mut().unwrap().end = end;
    harness.site().submit(100.into(), "high", &[("a", 1)], NODE_CPUS / 2);
    harness.run_for(99);
    assert!(
        harness.site().slurm.job(100).leader().admin_comment.contains("waiting for other jobs to leave a2")
    );
    harness.site().slurm.end(3.into(), JobState::Completed, true);
    harness.run_until(|site| running(site) == 1 && site.is_clean());
    assert!(harness.site().slurm.signalled.is_empty());
}
