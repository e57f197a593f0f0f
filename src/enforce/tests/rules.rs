//! One test for each rule. In `TestSite::full` the hetjob takes a3 and b3, and so preempts jobs 3 and 6.

use super::harness::{GRACE, HETJOB, Harness, SITE_COMMENT, TestSite};
use super::slurmctld::NODE_CPUS;
use crate::enforce::command::PreemptOp;
use crate::enforce::daemon::dry_run::DryRun;
use crate::enforce::daemon::poll::ChangeDetector;
use crate::enforce::{CleanupScope, Command, Freshness, Mode, Reconciler, SlurmClient, operator};
use crate::model::*;
use crate::store::{EventKind, StoredState};

type Configure = fn(&mut Harness);

fn is_started(site: &TestSite) -> bool {
    site.slurm.job(HETJOB).all_are(JobState::Running)
}

fn hit(harness: &Harness) -> Vec<u32> {
    harness.site().hit.iter().map(|run| run.job.number).collect()
}

fn release_cause(harness: &mut Harness) -> String {
    harness.run_until(|site| !site.events("released").is_empty() && site.is_clean());
    let site = harness.site();
    let [EventKind::Released { cause, .. }] = site.events("released")[..] else { panic!("released twice") };
    cause.clone()
}

/// Runs until the victims have been signalled.
fn in_grace(site: TestSite) -> Harness {
    let mut harness = Harness::new(site);
    harness.run_until(|site| !site.hit.is_empty());
    harness
}

#[test]
fn a_hetjob_starts_after_the_full_grace_and_is_left_as_it_was() {
    let mut harness = in_grace(TestSite::full());
    let note = harness.site().slurm.job(HETJOB).components[1].admin_comment.clone();
    assert_eq!(
        note,
        "ticket 12 {hetplan: waiting for 2 preempted jobs to leave a3,b3, expected by 2026-01-01T00:00:22}"
    );
    let comment = harness.site().slurm.job(3).leader().admin_comment.clone();
    assert!(comment.starts_with("ticket 12; Preempted by user1 - "), "{comment}");
    assert!((GRACE..GRACE + 10).contains(&harness.run_until(is_started)));
    harness.run_until(TestSite::is_clean);
    assert_eq!(hit(&harness), [3, 6]);
    let site = harness.site();
    let kinds: Vec<_> = site.state.unlogged.iter().map(|event| event.kind.name()).collect();
    assert_eq!(kinds, ["committed", "signalled", "signalled", "evicted", "evicted", "started"]);
    assert!(site.slurm.job(HETJOB).components.iter().all(|it| it.admin_comment == SITE_COMMENT));
}

#[test]
fn nothing_is_written_while_nothing_differs() {
    let mut site = TestSite::full();
    site.slurm.cluster.qos[0].grace_time = 100;
    let mut harness = in_grace(site);
    let commands = harness.site().slurm.commands;
    harness.run_for(95);
    assert_eq!(harness.site().slurm.commands, commands);
}

#[test]
fn an_idle_pass_costs_one_query() {
    let mut harness = Harness::new(TestSite::empty());
    harness.run_for(501);
    let site = harness.site();
    assert_eq!((site.fetches, site.polls, site.slurm.commands), (1, 100, 0));
}

#[test]
fn a_hetjob_that_may_not_preempt_costs_no_command_and_the_log_says_why() {
    let cases: [(Configure, &str); 3] = [
        (|it| it.config.set_scope("a"), "out_of_scope"),
        (|it| it.config.policy.per_plan.evicted_jobs = Some(1), "and the cap is 1"),
        (|it| it.site().slurm.cluster.settings.preemption.send_user_signal = true, "user_signal"),
    ];
    for (configure, why) in cases {
        let mut harness = Harness::new(TestSite::full());
        configure(&mut harness);
        harness.run_for(100);
        assert_eq!(harness.site().slurm.commands, 0, "{why:?}");
        assert_eq!(harness.site().events("declined").len(), 1, "{why}");
        let log = format!("{:?} {}", harness.site().events("declined"), harness.notices.concat());
        assert!(log.contains(why), "{why}: {log}");
    }
}

#[test]
fn a_pause_outlasts_a_restart() {
    let mut harness = Harness::new(TestSite::full());
    assert!(operator::pause("user1", 0, &mut harness.site().state));
    harness.run_for(10);
    harness.kill(1);
    harness.run_for(30);
    assert_eq!(harness.site().slurm.commands, 0);
    assert!(operator::resume(None, "user1", 0, &mut harness.site().state));
    harness.run_until(is_started);
}

#[test]
fn without_us_slurm_finishes_the_plan_within_the_pins() {
    let mut harness = in_grace(TestSite::full());
    harness.kill(NEVER);
    harness.run_until(is_started);
    let site = harness.site();
    let end = site.slurm.job(HETJOB).leader().run.as_ref().unwrap().end;
    let pins: Vec<_> = site.ours().filter(|(_, it)| it.users.admits("user1")).collect();
    assert!(pins.len() == 2 && pins.iter().all(|(_, pin)| pin.end > end + 1500));
}

#[test]
fn a_later_run_of_the_victim_is_not_hit() {
    let mut harness = in_grace(TestSite::full());
    harness.site().before_check = Some(|slurm| slurm.job_mut(3).components[0].restarts += 1);
    harness.run_for(GRACE + 1);
    assert_eq!(harness.site().slurm.job(3).leader().state, JobState::Running);
    assert_eq!(harness.site().slurm.job(6).leader().state, JobState::Completing);
}

#[test]
fn a_hetjob_cancelled_at_the_last_check_costs_nobody() {
    let mut site = TestSite::full();
    site.before_check = Some(|slurm| slurm.end(HETJOB.into(), JobState::Failed, false));
    let mut harness = Harness::new(site);
    release_cause(&mut harness);
    assert!(hit(&harness).is_empty());
    assert_eq!(harness.site().slurm.job(3).leader().admin_comment, SITE_COMMENT);
}

#[test]
fn a_refused_set_up_is_undone_and_not_tried_again_at_once() {
    let mut site = TestSite::full();
    site.refuses = Some(|command| matches!(command, Command::Update(record, _) if record.offset == Some(1)));
    let mut harness = Harness::new(site);
    assert!(release_cause(&mut harness).contains("could not be set up: Access/permission denied"));
    harness.run_for(8);
    assert_eq!((hit(&harness).len(), harness.site().events("committed").len()), (0, 1));
    assert_eq!(harness.site().slurm.job(HETJOB).leader().reservation, None);
}

#[test]
fn a_victim_that_cannot_be_signalled_is_never_requeued() {
    let mut site = TestSite::full();
    site.refuses = Some(|command| matches!(command, Command::Preempt(PreemptOp::Signal, _)));
    let mut harness = Harness::new(site);
    assert!(release_cause(&mut harness).contains("could not be signalled"));
    assert!(harness.site().slurm.job(3).all_are(JobState::Running));
}

#[test]
fn clear_nodes_are_released_after_three_cycles_with_slurms_reason() {
    let mut site = TestSite::full();
    site.slurm.ignores_hetjobs = true;
    assert!(release_cause(&mut Harness::new(site)).ends_with("Slurm's reason is Resources"));
}

#[test]
fn a_hetjob_that_fits_is_committed_only_once_slurm_has_failed_to_start_it() {
    let mut site = TestSite::empty();
    site.submit(HETJOB.into(), "high", &[("a", 1), ("b", 1)], NODE_CPUS);
    site.slurm.ignores_hetjobs = true;
    let mut harness = Harness::new(site);
    assert!(harness.run_until(|site| site.ours().count() == 3) >= 30);
    harness.site().slurm.ignores_hetjobs = false;
    harness.run_until(|site| is_started(site) && site.is_clean());
}

#[test]
fn a_victim_that_stays_moves_the_pins_seldom_and_never_lets_them_begin() {
    let mut site = TestSite::full();
    site.slurm.cluster.settings.backfill.sticky_timeout = 1000;
    site.refuses = Some(|command| matches!(command, Command::Preempt(PreemptOp::Requeue, _)));
    let mut harness = in_grace(site);
    let commands = harness.site().slurm.commands;
    harness.run_until(|site| {
        assert!(site.ours().all(|(_, it)| it.users.admits("root") == (it.start <= site.slurm.now)));
        !site.events("released").is_empty()
    });
    assert!(harness.site().slurm.commands - commands < 25);
}

#[test]
fn a_job_gets_its_own_reservation_back_even_when_the_store_is_lost() {
    let mut site = TestSite::full();
    site.slurm.reserve_all("course", site.slurm.now, 100_000);
    site.slurm.job_mut(HETJOB).components.iter_mut().for_each(|it| it.reservation = Some("course".into()));
    let harness = in_grace(site);
    let mut reconciler = Reconciler::new(harness.connection.clone(), StoredState::default());
    assert!(reconciler.run_pass(Mode::Cleanup(CleanupScope::Of(7.into()))).done.is_empty());
    assert!(reconciler.run_pass(Mode::Cleanup(CleanupScope::All)).refusals.is_empty());
    let site = harness.site();
    assert_eq!(site.slurm.cluster.reservations.len(), 1);
    assert!(site.slurm.job(HETJOB).components.iter().all(|it| it.reservation.as_deref() == Some("course")));
}

#[test]
fn a_job_whose_dependents_cannot_be_kept_safe_is_not_preempted() {
    let mut site = TestSite::full();
    site.submit_dependent(200, 3.into()).dies_with_dependency = true;
    site.submit_dependent(201, 6.into());
    site.slurm.job_mut(6).components[0].requeueable = false;
    assert_eq!(hit(&in_grace(site)), [2, 5]);
}

#[test]
fn a_victim_that_would_be_suspended_is_left_alone() {
    let mut site = TestSite::full();
    site.slurm.cluster.qos[0].preempt_mode.action = PreemptAction::Suspend;
    let mut harness = Harness::new(site);
    harness.run_for(30);
    assert!(hit(&harness).is_empty());
}

#[test]
fn a_victim_that_is_cancelled_or_finishes_much_later_stays_ended() {
    let mut harness = in_grace(TestSite::full());
    harness.site().slurm.end(3.into(), JobState::Failed, false);
    harness.site().slurm.ignores_hetjobs = true;
    harness.kill(200);
    harness.run_for(100);
    harness.site().slurm.end(6.into(), JobState::Completed, true);
    harness.run_for(150);
    let site = harness.site();
    assert_eq!([3, 6].map(|job| site.slurm.job(job).leader().state), [JobState::Failed, JobState::Completed]);
}

#[test]
fn a_victim_that_turns_requeueing_off_is_cancelled() {
    let mut harness = in_grace(TestSite::full());
    harness.site().slurm.job_mut(3).components[0].requeueable = false;
    harness.run_until(is_started);
    assert_eq!(harness.site().slurm.job(3).leader().state, JobState::Failed);
}

#[test]
fn slurms_own_victim_gets_no_second_signal() {
    let mut site = TestSite::full();
    site.slurm.preempt(1.into());
    site.slurm.exit_on_signal.insert(1.into());
    let mut harness = Harness::new(site);
    harness.run_until(is_started);
    assert_eq!((hit(&harness), harness.site().events("adopted").len()), (vec![1, 6], 1));
    assert!(harness.site().slurm.exit_on_signal.contains(&1.into()));
}

#[test]
fn a_second_enforcer_is_noticed() {
    let mut harness = Harness::new(TestSite::empty());
    harness.run_for(10);
    let mut site = TestSite::full();
    site.slurm.now += 20;
    harness.site().slurm = in_grace(site).site().slurm.clone();
    harness.run_for(1);
    assert!(harness.fatal_errors[0].ends_with("is not recorded in this state directory"));
    assert_eq!(harness.site().ours().count(), 3);
}

#[test]
fn an_operator_preempts_a_whole_hetjob_and_every_component_hears_why() {
    let mut site = TestSite::empty();
    site.run_low(7.into(), &[0, 3], NODE_CPUS);
    let mut harness = Harness::new(site);
    let mut snapshot = harness.connection.fetch(Freshness::Fresh).unwrap();
    assert!(
        operator::evictions(&mut snapshot, &[9.into()], None, None).unwrap_err().cause.contains("unknown")
    );
    let mut snapshot = harness.connection.fetch(Freshness::Fresh).unwrap();
    let (evictions, _) =
        operator::evictions(&mut snapshot, &[8.into(), 7.into()], Some("user1"), Some("bad DIMM")).unwrap();
    operator::evict(&evictions, &mut harness.site().state);
    assert!(harness.run_until(|site| site.slurm.job(7).leader().restarts == 1) > GRACE);
    for component in &harness.site().slurm.job(7).components {
        assert!(component.admin_comment.ends_with("; Preempted by user1 - bad DIMM"));
    }
}

#[test]
fn a_dry_run_tells_its_decision_once_and_then_what_slurm_did() {
    let mut harness = Harness::new(TestSite::full());
    let (mut dry_run, mut detector, mut lines) = (DryRun::default(), ChangeDetector::default(), Vec::new());
    for second in 0..40 {
        if second == 2 {
            [1, 2, 4].into_iter().for_each(|job| harness.site().slurm.preempt(job.into()));
        }
        let pass = dry_run.poll(&mut harness.connection, &mut detector, Default::default(), &harness.config);
        lines.extend(pass.unwrap().dry_run_log);
        harness.site().slurm.tick();
    }
    assert_eq!(harness.site().slurm.commands, 0);
    insta::assert_snapshot!(lines.join("\n"), @r"
    would commit hetjob 100 of user1 to a3,b3, and preempt 3,6
    Slurm started hetjob 100 on a1,b1 28 s after that decision; preemptions in its partitions: 3, against 2 in the plan
    ");
}

#[test]
fn nodes_that_slurm_refuses_cost_nobody_and_lead_to_others() {
    let mut site = TestSite::full();
    site.slurm.refused_nodes = vec!["a3"];
    let mut harness = Harness::new(site);
    harness.run_until(is_started);
    assert_eq!(hit(&harness), [2, 6]);
    assert!(release_cause(&mut harness).contains("no room"));
}

#[test]
fn a_repair_is_tested_again() {
    let mut harness = in_grace(TestSite::full());
    harness.site().slurm.refused_nodes = vec!["a2"];
    harness.site().slurm.cluster.nodes[2].state.outage = Some(Outage::Drained);
    harness.run_for(60);
    assert_eq!(harness.site().events("repaired").len(), 1);
    assert!(!hit(&harness).contains(&2));
}

/// Does what job_submit.lua does to a job whose own begin time is `own`.
fn give_head_start(site: &mut TestSite, own: Time) {
    let until = site.slurm.now + 15;
    for component in &mut site.slurm.job_mut(HETJOB).components {
        component.eligible_time = Some(until);
        component.admin_comment += &format!(" {{hetplan-begin: {until} {own}}}");
    }
}

#[test]
fn a_job_that_is_left_to_slurm_loses_its_head_start_at_once() {
    let cases: [(Configure, &str); 4] = [
        (|it| it.config.set_scope("a"), "out_of_scope"),
        (|it| it.config.policy.per_plan.evicted_jobs = Some(1), "cap"),
        (|it| it.site().state.ledger.paused = true, "paused"),
        (|it| it.site().slurm.refused_nodes = vec!["b1", "b2", "b3"], "will_run"),
    ];
    for (configure, expected) in cases {
        let mut harness = Harness::new(TestSite::full());
        harness.site().slurm.cluster.settings.release = Some((26, 5));
        give_head_start(&mut harness.site(), 0);
        configure(&mut harness);
        harness.run_for(2);
        let site = harness.site();
        let job = site.slurm.job(HETJOB);
        assert!(
            job.begin_time() <= Some(site.slurm.now) && site.hit.is_empty() && site.is_clean(),
            "{expected}"
        );
        assert!(job.components.iter().all(|it| it.admin_comment == SITE_COMMENT));
        assert!(
            matches!(site.events("declined")[..], [EventKind::Declined { class, .. }] if class == expected)
        );
    }
}

#[test]
fn a_job_that_needs_no_victim_starts_at_its_own_begin_time() {
    for (own_delay, changed_later) in [(0, false), (8, false), (40, true)] {
        let mut site = TestSite::empty();
        site.submit(HETJOB.into(), "high", &[("a", 1), ("b", 1)], NODE_CPUS);
        let own = site.slurm.now + own_delay;
        give_head_start(&mut site, if changed_later { 0 } else { own });
        if changed_later {
            site.slurm.job_mut(HETJOB).components.iter_mut().for_each(|it| it.eligible_time = Some(own));
        }
        assert!((own_delay..=own_delay + 2).contains(&Harness::new(site).run_until(is_started)));
    }
}

#[test]
fn the_pins_open_during_the_cleanup_and_the_next_estimate_includes_it() {
    let mut harness = in_grace(TestSite::full());
    harness.run_until(|site| site.slurm.job(3).leader().state == JobState::Completing);
    let now = harness.site().slurm.now;
    assert!(harness.site().ours().all(|(_, it)| it.start <= now));
    harness.site().slurm.stuck.insert(3.into());
    harness.run_for(20);
    harness.site().slurm.stuck.clear();
    harness.run_until(|site| is_started(site) && site.is_clean());
    harness.site().submit(110.into(), "high", &[("a", 1), ("b", 1)], NODE_CPUS);
    harness.run_until(|site| !site.state.ledger.commitments.is_empty());
    let next = harness.site().state.ledger.commitments[0].clone();
    assert!((GRACE + 20..GRACE + 30).contains(&(next.expected_start - next.made_at)), "{next:?}");
}

#[test]
fn time_without_backfill_cycles_does_not_count_as_three() {
    let mut site = TestSite::full();
    site.slurm.skips_backfill = true;
    let mut harness = in_grace(site);
    harness.run_for(120);
    harness.site().slurm.skips_backfill = false;
    harness.run_until(is_started);
    assert!(harness.site().events("released").is_empty());
}

#[test]
fn the_end_of_a_grace_does_not_wait_for_a_slow_read() {
    let mut site = TestSite::full();
    (site.reading_time, site.slurm.cluster.qos[0].grace_time) = (20, 60);
    let mut harness = Harness::new(site);
    harness.run_until(|site| site.events("evicted").len() == 2);
    let site = harness.site();
    let EventKind::Evicted { ran_s, .. } = site.events("evicted")[0] else { unreachable!() };
    let (run, signalled) = site.slurm.signalled.first_key_value().unwrap();
    assert_eq!(run.start + ran_s - signalled, 61);
}

#[test]
fn the_pins_do_not_begin_during_a_read_that_outlasts_them() {
    let mut harness = in_grace(TestSite::full());
    harness.site().reading_time = 100;
    harness.run_until(|site| site.slurm.now > site.slurm.signalled.values().min().unwrap() + 100);
    assert!(harness.site().slurm.cluster.jobs.iter().all(|job| preempt_rules::preempt_time(job).is_none()));
    assert!(!is_started(&harness.site()));
}
