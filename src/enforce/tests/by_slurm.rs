//! Slurm's own preemption. In `shared`, jobs 1 to 12 fill half a node each, and the hetjob preempts 6 and 12.

use super::allocations::LOW_PRIORITY;
use super::harness::{GRACE, HETJOB, Harness, SITE_COMMENT, TestSite};
use super::slurmctld::NODE_CPUS;
use crate::enforce::command::PreemptOp;
use crate::enforce::{Command, Freshness, SlurmClient, operator};
use crate::model::*;
use crate::store::{EventKind, StoredState};

fn shared() -> TestSite {
    let mut site = TestSite::empty();
    (0..12).for_each(|at| site.run_low((at + 1).into(), &[at / 2], NODE_CPUS / 2));
    site.submit(HETJOB.into(), "high", &[("a", 1), ("b", 1)], NODE_CPUS / 2);
    site.set_up_preemption();
    site.slurm.set_nice(5.into(), 7);
    site.slurm.fix_priority(11.into(), 123);
    site
}

fn is_done(site: &TestSite) -> bool {
    site.slurm.job(HETJOB).all_are(JobState::Running) && site.is_clean()
}

fn taken(site: &TestSite) -> Vec<u32> {
    site.slurm.taken.iter().map(|run| run.job.number).collect()
}

fn is_marking(command: &Command) -> bool {
    let marks = |it: &Command| matches!(it, Command::Update(_, fields) if fields.priority > Some(1 << 31));
    matches!(command, Command::Together(all) if all.iter().any(marks))
}

fn assert_unmarked(site: &TestSite) {
    let seen =
        [5, 11].map(|job| site.slurm.job(job).leader()).map(|it| (it.priority, it.nice, &*it.admin_comment));
    assert_eq!(seen, [(LOW_PRIORITY - 7, 7, SITE_COMMENT), (123, 0, SITE_COMMENT)]);
    assert!(site.slurm.fixed_priorities.iter().eq([&11.into()]));
}

#[test]
fn slurm_takes_exactly_our_victims_and_ends_them_on_time() {
    for (defers, user_signal) in [(false, false), (true, false), (false, true)] {
        let mut site = shared();
        (site.slurm.defers, site.slurm.cluster.settings.preemption.send_user_signal) = (defers, user_signal);
        let (began, mut harness) = (site.slurm.now, Harness::new(site));
        harness.run_until(|site| site.slurm.job(6).leader().restarts == 1);
        assert!((GRACE..=GRACE + 5).contains(&(harness.site().slurm.now - began)));
        harness.run_until(is_done);
        let site = harness.site();
        assert_eq!((taken(&site), site.hit.len(), site.slurm.queued.len()), (vec![6, 12], 0, 0));
        assert!(matches!(site.events("signalled")[..], [EventKind::Signalled(it), _] if it.by_slurm));
        assert!(site.slurm.job(6).leader().admin_comment.contains("Preempted by user1"));
        assert_unmarked(&site);
    }
}

#[test]
fn marks_are_undone_without_the_store() {
    let mut site = shared();
    site.refuses = Some(|command| matches!(command, Command::Release(_)));
    let mut harness = Harness::new(site);
    harness.run_for(1);
    assert!(harness.site().slurm.job(5).leader().priority > 1 << 31);
    harness.kill(1);
    harness.site().refuses = None;
    harness.site().state = StoredState::default();
    harness.run_until(is_done);
    assert_unmarked(&harness.site());
}

#[test]
fn a_bystander_that_cannot_be_marked_leads_to_signals_or_to_nothing() {
    for user_signal in [false, true] {
        let mut site = shared();
        site.slurm.cluster.settings.preemption.send_user_signal = user_signal;
        site.refuses = Some(is_marking);
        let mut harness = Harness::new(site);
        harness.run_until(|site| {
            site.is_clean() && site.events("started").len() + site.events("released").len() > 0
        });
        let site = harness.site();
        assert_eq!((taken(&site), site.hit.len()), (vec![], if user_signal { 0 } else { 2 }));
        let says_why = |it: &&EventKind| matches!(it, EventKind::Signalled(it) if it.why_signals.is_some());
        assert!(site.events("signalled").iter().all(says_why));
        assert_unmarked(&site);
    }
}

/// Slurm is asked on node 3, which holds the second components of the bystander 1 and the victim 3.
#[test]
fn hetjobs_that_slurm_does_not_list_are_preempted_and_spared_like_others() {
    for can_mark in [true, false] {
        let mut site = TestSite::empty();
        site.run_low(1.into(), &[0, 3], NODE_CPUS / 2);
        site.run_low(3.into(), &[1, 3], NODE_CPUS / 2);
        for (id, node, part) in [(5, 0, 2), (6, 1, 4), (7, 1, 4), (8, 2, 1), (9, 4, 1), (10, 5, 1)] {
            site.run_low(id.into(), &[node], NODE_CPUS / part);
        }
        site.submit(HETJOB.into(), "high", &[("a", 1), ("b", 1)], NODE_CPUS / 2);
        site.set_up_preemption();
        site.refuses = (!can_mark).then_some(is_marking);
        let mut harness = Harness::new(site);
        harness.run_until(is_done);
        let site = harness.site();
        assert_eq!((taken(&site), site.hit.len()), if can_mark { (vec![3], 0) } else { (vec![], 1) });
    }
}

#[test]
fn a_victim_that_exits_is_left_to_slurm_to_requeue_but_not_to_hold() {
    let mut site = shared();
    site.submit_dependent(200, 6.into()).dies_with_dependency = true;
    site.slurm.exit_on_signal.insert(6.into());
    site.slurm.holds_requeued = true;
    site.refuses = Some(|command| matches!(command, Command::Preempt(PreemptOp::RequeueFinished, _)));
    let mut harness = Harness::new(site);
    harness.run_until(is_done);
    let site = harness.site();
    assert_eq!((site.slurm.job(6).leader().restarts, &site.slurm.job(6).leader().blocked_reason), (1, &None));
    assert_eq!(site.slurm.job(200).leader().eligible_time, None);
    assert_eq!((site.events("signalled").len(), site.events("evicted").len()), (2, 2));
}

#[test]
fn an_operator_goes_the_same_way_unless_the_node_is_drained() {
    for is_drained in [false, true] {
        let mut site = shared();
        site.state.ledger.paused = true;
        site.slurm.cluster.nodes[2].state.outage = is_drained.then_some(Outage::Drained);
        let mut harness = Harness::new(site);
        let mut snapshot = harness.connection.fetch(Freshness::Fresh).unwrap();
        let (evictions, why) = operator::evictions(&mut snapshot, &[6.into()], None, None).unwrap();
        assert_eq!(why.is_some(), is_drained);
        operator::evict(&evictions, &mut harness.site().state);
        assert!(harness.run_until(|site| site.slurm.job(6).leader().restarts == 1) > GRACE);
        assert_eq!(taken(&harness.site()).is_empty(), is_drained);
    }
}
