//! One rule at a time. In `Site::full` the hetjob takes a3 and b3, and so evicts jobs 3 and 6.

use super::slurmctld::NODE_CPUS;
use super::world::{GRACE, HETJOB, SITE_COMMENT, Site, World};
use crate::enforce::controller::Blow;
use crate::enforce::watch::Sentry;
use crate::enforce::{Command, Controller, DryRun, Duty, Engine, Leftovers, Round, operator};
use crate::model::*;
use crate::store::{Happening, Stored};

fn is_started(site: &Site) -> bool {
    site.slurm.job(HETJOB).all_are(JobState::Running)
}

fn is_tidy(site: &Site) -> bool {
    site.stored.enforcer.is_idle() && site.ours().next().is_none()
}

fn struck(world: &World) -> Vec<u32> {
    world.site().struck.iter().map(|run| run.job.number).collect()
}

fn release_cause(world: &mut World) -> String {
    world.run_until(|site| !site.events("released").is_empty() && is_tidy(site));
    let site = world.site();
    let [Happening::Released { cause, .. }] = site.events("released")[..] else { panic!("released twice") };
    cause.clone()
}

/// The victims have just had their signal.
fn in_grace(site: Site) -> World {
    let mut world = World::new(site);
    world.run_until(|site| !site.struck.is_empty());
    world
}

#[test]
fn a_hetjob_starts_after_the_full_grace_and_is_left_as_it_was() {
    let mut world = in_grace(Site::full());
    let note = world.site().slurm.job(HETJOB).components[1].admin_comment.clone();
    assert_eq!(
        note,
        "ticket 12 {hetplan: waiting for 2 preempted jobs to leave a3,b3, expected by 2026-01-01T00:00:18}"
    );
    let comment = world.site().slurm.job(3).leader().admin_comment.clone();
    assert!(comment.starts_with("ticket 12; Preempted by user1 - "), "{comment}");
    assert!((GRACE..GRACE + 10).contains(&world.run_until(is_started)));
    world.run_until(is_tidy);
    assert_eq!(struck(&world), [3, 6]);
    let site = world.site();
    let kinds: Vec<_> = site.stored.unlogged.iter().map(|event| event.what.kind()).collect();
    assert_eq!(kinds, ["committed", "signalled", "signalled", "evicted", "evicted", "started"]);
    assert!(site.slurm.job(HETJOB).components.iter().all(|it| it.admin_comment == SITE_COMMENT));
}

#[test]
fn nothing_is_written_while_nothing_differs() {
    let mut site = Site::full();
    site.slurm.cluster.qos[0].grace_time = 100;
    let mut world = in_grace(site);
    let commands = world.site().slurm.commands;
    world.run_for(95);
    assert_eq!(world.site().slurm.commands, commands);
}

#[test]
fn an_idle_turn_is_one_question() {
    let mut world = World::new(Site::empty());
    world.run_for(501);
    let site = world.site();
    assert_eq!((site.looks, site.polls, site.slurm.commands), (1, 100, 0));
}

#[test]
fn a_hetjob_out_of_scope_is_left_to_slurm() {
    let mut world = World::new(Site::full());
    world.config.set_scope("a");
    world.run_for(100);
    assert_eq!(world.site().slurm.commands, 0);
}

#[test]
fn a_cap_stops_a_plan_and_says_so() {
    let mut world = World::new(Site::full());
    world.config.policy.per_plan.evicted_jobs = Some(1);
    world.run_for(30);
    assert_eq!(world.site().slurm.commands, 0);
    assert!(world.notices.iter().any(|notice| notice.starts_with("nobody is evicted for hetjob 100")));
}

#[test]
fn a_pause_outlasts_a_restart() {
    let mut world = World::new(Site::full());
    assert!(operator::pause("user1", 0, &mut world.site().stored));
    world.run_for(10);
    world.kill(1);
    world.run_for(30);
    assert_eq!(world.site().slurm.commands, 0);
    assert!(operator::resume(None, "user1", 0, &mut world.site().stored));
    world.run_until(is_started);
}

#[test]
fn without_us_slurm_finishes_the_plan_within_the_pins() {
    let mut world = in_grace(Site::full());
    world.kill(NEVER);
    world.run_until(is_started);
    let site = world.site();
    let end = site.slurm.job(HETJOB).leader().run.as_ref().unwrap().end;
    let pins: Vec<_> = site.ours().filter(|(_, it)| it.users.admits("user1")).collect();
    assert!(pins.len() == 2 && pins.iter().all(|(_, pin)| pin.end > end + 1500));
}

#[test]
fn a_later_run_of_the_victim_is_not_hit() {
    let mut world = in_grace(Site::full());
    world.site().before_check = Some(|slurm| slurm.job_mut(3).components[0].restarts += 1);
    world.run_for(GRACE + 1);
    assert_eq!(world.site().slurm.job(3).leader().state, JobState::Running);
    assert_eq!(world.site().slurm.job(6).leader().state, JobState::Completing);
}

#[test]
fn a_hetjob_cancelled_at_the_last_moment_costs_nobody() {
    let mut site = Site::full();
    site.before_check = Some(|slurm| slurm.end(HETJOB.into(), JobState::Failed, false));
    let mut world = World::new(site);
    release_cause(&mut world);
    assert!(struck(&world).is_empty());
    assert_eq!(world.site().slurm.job(3).leader().admin_comment, SITE_COMMENT);
}

#[test]
fn a_refused_set_up_is_undone_and_not_tried_again_at_once() {
    let mut site = Site::full();
    site.refuses =
        Some(|command| matches!(command, Command::Update(address, _) if address.offset == Some(1)));
    let mut world = World::new(site);
    assert!(release_cause(&mut world).contains("could not be set up: Access/permission denied"));
    world.run_for(200);
    assert_eq!((struck(&world).len(), world.site().events("committed").len()), (0, 1));
    assert_eq!(world.site().slurm.job(HETJOB).leader().reservation, None);
}

#[test]
fn a_victim_that_cannot_be_signalled_is_never_requeued() {
    let mut site = Site::full();
    site.refuses = Some(|command| matches!(command, Command::End(Blow::Signal, _)));
    let mut world = World::new(site);
    assert!(release_cause(&mut world).contains("could not be signalled"));
    assert!(world.site().slurm.job(3).all_are(JobState::Running));
}

#[test]
fn clear_nodes_are_released_after_three_cycles_with_slurms_reason() {
    let mut site = Site::full();
    site.slurm.ignores_hetjobs = true;
    assert!(release_cause(&mut World::new(site)).ends_with("Slurm's reason is Resources"));
}

#[test]
fn a_hetjob_that_fits_is_committed_only_once_slurm_has_had_its_turn() {
    let mut site = Site::empty();
    site.submit(HETJOB.into(), "high", &[("a", 1), ("b", 1)], NODE_CPUS);
    site.slurm.ignores_hetjobs = true;
    let mut world = World::new(site);
    assert!(world.run_until(|site| site.ours().count() == 3) >= 30);
    world.site().slurm.ignores_hetjobs = false;
    world.run_until(|site| is_started(site) && is_tidy(site));
}

#[test]
fn a_slow_cleanup_moves_the_pins_seldom_and_never_lets_them_begin() {
    let mut site = Site::full();
    site.slurm.cluster.settings.backfill.sticky_timeout = 1000;
    site.slurm.stuck.insert(3.into());
    let mut world = in_grace(site);
    let commands = world.site().slurm.commands;
    world.run_until(|site| {
        assert!(site.ours().all(|(_, it)| it.users.admits("root") == (it.start <= site.slurm.now)));
        !site.events("released").is_empty()
    });
    assert!(world.site().slurm.commands - commands < 25);
}

#[test]
fn a_job_gets_its_own_reservation_back_even_when_the_store_is_lost() {
    let mut site = Site::full();
    let (start, nodes) = (site.slurm.now, (0..6).collect());
    let course =
        Reservation { name: "course".into(), start, end: start + 100_000, nodes, ..Reservation::default() };
    site.slurm.cluster.reservations.push(course);
    site.slurm.job_mut(HETJOB).components.iter_mut().for_each(|it| it.reservation = Some("course".into()));
    let world = in_grace(site);
    let mut engine = Engine::new(world.link.clone(), Stored::default());
    assert!(engine.round(Duty::Tidy(Leftovers::Of(7.into()))).done.is_empty());
    assert!(engine.round(Duty::Tidy(Leftovers::All)).refusals.is_empty());
    let site = world.site();
    assert_eq!(site.slurm.cluster.reservations.len(), 1);
    assert!(site.slurm.job(HETJOB).components.iter().all(|it| it.reservation.as_deref() == Some("course")));
}

#[test]
fn a_job_whose_dependents_cannot_be_kept_safe_is_no_victim() {
    let mut site = Site::full();
    site.submit_dependent(200, 3.into()).dies_with_dependency = true;
    site.submit_dependent(201, 6.into());
    site.slurm.job_mut(6).components[0].requeueable = false;
    assert_eq!(struck(&in_grace(site)), [2, 5]);
}

#[test]
fn nobody_gets_a_signal_other_than_the_one_it_asked_for() {
    let mut site = Site::full();
    site.slurm.cluster.settings.preemption.send_user_signal = true;
    let mut world = World::new(site);
    world.run_for(30);
    assert_eq!(world.site().slurm.commands, 0);
    assert!(world.notices.iter().any(|notice| notice.contains("send_user_signal")));
}

#[test]
fn a_victim_that_would_be_suspended_is_left_alone() {
    let mut site = Site::full();
    site.slurm.cluster.qos[0].preempt_mode.action = PreemptAction::Suspend;
    let mut world = World::new(site);
    world.run_for(30);
    assert!(struck(&world).is_empty());
}

#[test]
fn a_victim_that_is_cancelled_or_finishes_much_later_stays_ended() {
    let mut world = in_grace(Site::full());
    world.site().slurm.end(3.into(), JobState::Failed, false);
    world.site().slurm.ignores_hetjobs = true;
    world.kill(200);
    world.run_for(100);
    world.site().slurm.end(6.into(), JobState::Completed, true);
    world.run_for(150);
    let site = world.site();
    assert_eq!([3, 6].map(|job| site.slurm.job(job).leader().state), [JobState::Failed, JobState::Completed]);
}

#[test]
fn a_victim_that_turns_requeueing_off_is_cancelled() {
    let mut world = in_grace(Site::full());
    world.site().slurm.job_mut(3).components[0].requeueable = false;
    world.run_until(is_started);
    assert_eq!(world.site().slurm.job(3).leader().state, JobState::Failed);
}

#[test]
fn slurms_own_victim_gets_no_second_signal() {
    let mut site = Site::full();
    site.slurm.preempt(1.into());
    site.slurm.exit_on_signal.insert(1.into());
    let mut world = World::new(site);
    world.run_until(is_started);
    assert_eq!((struck(&world), world.site().events("adopted").len()), (vec![1, 6], 1));
    assert!(world.site().slurm.exit_on_signal.contains(&1.into()));
}

#[test]
fn a_second_enforcer_is_noticed() {
    let mut world = World::new(Site::empty());
    world.run_for(10);
    let mut other = in_grace(Site { slurm: later_by(20, Site::full()), ..Site::default() });
    std::mem::swap(&mut world.site().slurm, &mut other.site().slurm);
    world.run_for(1);
    assert!(world.notices.iter().any(|notice| notice.ends_with("this store did not make it")));
    assert_eq!(world.site().ours().count(), 3);
    other.kill(0);
}

fn later_by(seconds: Seconds, mut site: Site) -> super::slurmctld::Slurmctld {
    site.slurm.now += seconds;
    site.slurm
}

#[test]
fn an_operator_evicts_a_whole_hetjob_and_every_component_hears_why() {
    let mut site = Site::empty();
    site.run_low(7.into(), &[0, 3], NODE_CPUS);
    let mut world = World::new(site);
    let sight = world.link.look(true).unwrap();
    assert!(operator::evictions(&sight, &[9.into()], None, None).unwrap_err().cause.contains("unknown"));
    let evictions =
        operator::evictions(&sight, &[8.into(), 7.into()], Some("user1"), Some("bad DIMM")).unwrap();
    operator::evict(&evictions, &mut world.site().stored);
    assert!(world.run_until(|site| site.slurm.job(7).leader().restarts == 1) > GRACE);
    let site = world.site();
    assert!(
        site.slurm
            .job(7)
            .components
            .iter()
            .all(|it| it.admin_comment.ends_with("; Preempted by user1 - bad DIMM"))
    );
}

#[test]
fn a_dry_run_tells_its_decision_once_and_then_what_slurm_did() {
    let mut world = World::new(Site::full());
    let (mut dry_run, mut sentry, mut lines) = (DryRun::default(), Sentry::default(), Vec::new());
    for second in 0..40 {
        if second == 2 {
            [1, 2, 4].into_iter().for_each(|job| world.site().slurm.preempt(job.into()));
        }
        lines.extend(
            dry_run
                .turn(&mut world.link, &mut sentry, Stored::default(), &world.config, &mut Round::default())
                .unwrap(),
        );
        world.site().slurm.tick();
    }
    assert_eq!(world.site().slurm.commands, 0);
    insta::assert_snapshot!(lines.join("\n"), @r"
    would commit hetjob 100 of user1 to a3,b3, and evict 3,6
    Slurm started hetjob 100 on a1,b1 28 s after that decision; evictions in its partitions: 3, against 2 in the plan
    ");
}
