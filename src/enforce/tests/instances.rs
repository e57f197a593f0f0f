//! Two enforcers on one cluster: with state directories of their own, and as an active instance and its standby.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use fastrand::Rng;

use super::harness::InjectedFault::{Crash, NoAnswer, Refused};
use super::harness::{Connection, HETJOB, Harness, InjectedFault, TestSite};
use super::schedules::{self, Disturbance};
use super::slurmctld::NODE_CPUS;
use crate::enforce::daemon::standby::Standby;
use crate::enforce::reconcile::rivals::SILENCE;
use crate::model::*;
use crate::store::{Store, StoredState};

/// A second enforcer with a state of its own. It borrows the first one's controller for its passes.
#[derive(Clone)]
struct Rival {
    harness: Rc<RefCell<Harness>>,
    first: Connection,
}

impl Rival {
    fn of(first: &Harness) -> Self {
        Self { harness: Rc::new(Harness::new(TestSite::default()).into()), first: first.connection.clone() }
    }

    fn act(&self, passes: usize) {
        let mut own = self.harness.borrow_mut();
        std::mem::swap(&mut own.site().slurm, &mut self.first.site().slurm);
        own.run_due_passes(passes);
        std::mem::swap(&mut own.site().slurm, &mut self.first.site().slurm);
    }

    /// Runs both until the hetjobs have started and nothing is left.
    fn finish(&self, first: &mut Harness) {
        for _ in 0..300 {
            first.tick();
            self.act(usize::MAX);
            let (site, own) = (first.site(), self.harness.borrow());
            let mut hetjobs = site.slurm.cluster.jobs.iter().filter(|job| job.is_hetjob());
            if hetjobs.all(|job| job.all_are(JobState::Running)) && site.is_clean() && own.site().is_clean() {
                return;
            }
        }
        panic!("it never ends: {:#?} {:#?}", first.site().state, self.harness.borrow().site().state)
    }
}

fn in_grace() -> Harness {
    let mut harness = Harness::new(TestSite::full());
    harness.run_until(|site| !site.hit.is_empty());
    harness
}

fn signals(site: &TestSite) -> usize {
    site.events("signalled").len()
}

#[test]
fn a_newcomer_yields_to_a_live_commitment_and_changes_no_job() {
    for interval in [1, 5] {
        let mut first = in_grace();
        let rival = Rival::of(&first);
        first.config.interval = interval;
        let jobs = first.site().slurm.cluster.jobs.clone();
        rival.act(usize::MAX);
        assert_eq!(first.site().slurm.cluster.jobs, jobs);
        rival.finish(&mut first);
        let newcomer = rival.harness.borrow();
        assert!(newcomer.fatal_errors[0].starts_with("another `hetplan run` serves this cluster"));
        assert!(newcomer.site().state.unlogged.is_empty() && first.fatal_errors.is_empty());
        let site = first.site();
        assert_eq!((signals(&site), site.events("released").len()), (2, 0));
    }
}

#[test]
fn a_waiting_newcomer_leaves_the_reservations_of_a_started_job_to_their_maker() {
    let mut first = in_grace();
    first.run_until(|site| site.state.enforcer.reservation_sets.iter().any(|set| set.open));
    let rival = Rival::of(&first);
    rival.act(usize::MAX);
    while first.site().slurm.job(HETJOB).is_pending() {
        first.site().slurm.tick();
    }
    (0..5).for_each(|_| first.site().slurm.tick());
    rival.act(usize::MAX);
    assert_eq!(first.site().ours().count(), 3);
    rival.finish(&mut first);
    assert_eq!(first.site().events("started").len(), 1);
}

#[test]
fn a_dead_predecessors_commitment_is_replaced_after_the_silence() {
    let mut site = TestSite::full();
    site.slurm.cluster.qos[0].grace_time = 100;
    let mut harness = Harness::new(site);
    harness.run_until(|site| !site.hit.is_empty());
    harness.kill(1);
    harness.site().state = StoredState::default();
    let took = harness.run_until(|site| signals(site) == 2);
    assert!((SILENCE..SILENCE + 10).contains(&took), "{took}");
    harness.run_until(|site| site.slurm.job(HETJOB).all_are(JobState::Running) && site.is_clean());
    assert_eq!((harness.site().hit.len(), harness.fatal_errors.len()), (2, 0));
}

#[test]
fn an_enforcer_that_was_taken_for_dead_yields_when_it_returns() {
    let mut site = TestSite::full();
    (site.slurm.cluster.qos[0].grace_time, site.slurm.cluster.settings.backfill.sticky_timeout) = (120, 900);
    let mut first = Harness::new(site);
    first.run_until(|site| !site.hit.is_empty());
    let rival = Rival::of(&first);
    first.kill(SILENCE + 20);
    for _ in 0..SILENCE + 40 {
        first.tick();
        rival.act(usize::MAX);
    }
    let successor = rival.harness.borrow();
    assert_eq!((successor.fatal_errors.len(), signals(&successor.site())), (0, 2));
    assert!(!first.fatal_errors.is_empty() && first.site().state.ledger.commitments.is_empty());
    assert_eq!(first.site().ours().count(), 3);
}

/// How two enforcers that start in the same second differ.
#[derive(Clone, Copy, Debug)]
struct Tie {
    /// Before which call of the first the second runs, and for how many passes.
    at: usize,
    passes: usize,
    /// Whose clock is ahead, which gives the reservations different names.
    leads: [Seconds; 2],
    by_slurm: bool,
    /// Each serves a hetjob of its own, for which the same victims would do.
    apart: bool,
    faults: [Option<(usize, InjectedFault)>; 2],
}

fn run_tie(tie: Tie) {
    let mut site = TestSite::full();
    if tie.by_slurm {
        site.set_up_preemption();
    }
    if tie.apart {
        site.submit(110.into(), "high", &[("a", 1), ("b", 1)], NODE_CPUS);
    }
    let mut first = Harness::new(site);
    let rival = Rival::of(&first);
    for (at, harness) in [&mut first, &mut rival.harness.borrow_mut()].into_iter().enumerate() {
        harness.site().faults.extend(tie.faults[at]);
        harness.connection.clock_lead = tie.leads[at];
        if tie.apart {
            // It stands for a difference of settings that lasts as long as the tie.
            let (job, until) = ([110, HETJOB][at].into(), Some(super::harness::EPOCH + 10));
            harness.site().state.ledger.backoffs.push(Backoff { job, until, ..Backoff::default() });
        }
    }
    let (calls, second) = (Cell::new(0), rival.clone());
    first.connection.before_call = Some(Rc::new(move || {
        if calls.replace(calls.get() + 1) == tie.at {
            second.act(tie.passes);
        }
    }));
    rival.finish(&mut first);
    let second = rival.harness.borrow();
    let (first, second) = (first.site(), second.site());
    assert!(first.hit.is_disjoint(&second.hit), "{:?} {:?}", first.hit, second.hit);
    let needed = if tie.apart { 4 } else { 2 };
    assert_eq!(
        first.slurm.signalled.len(),
        needed,
        "{:#?} {:#?}",
        first.state.unlogged,
        second.state.unlogged
    );
    assert!(signals(&first) + signals(&second) <= needed);
    for idle in [&first, &second].into_iter().filter(|site| signals(site) == 0 && tie.faults == [None; 2]) {
        assert_eq!(["adopted", "evicted"].map(|kind| idle.events(kind).len()), [0, 0]);
    }
}

#[test]
fn of_two_that_commit_at_once_only_one_signals() {
    let mut rng = Rng::with_seed(1);
    for (leads, apart) in [[0, 0], [1, 0], [0, 1]].into_iter().flat_map(|it| [(it, false), (it, true)]) {
        for (at, passes) in (0..24).flat_map(|at| [(at, 1), (at, 2), (at, 9)]) {
            let plain = Tie { at, passes, leads, by_slurm: rng.bool(), apart, faults: [None; 2] };
            let mut fault = || {
                let (took_effect, downtime) = (rng.bool(), rng.i64(1..20));
                let fault =
                    [Refused, NoAnswer { took_effect }, Crash { took_effect, downtime }][rng.usize(..3)];
                Some((rng.usize(1..25), fault))
            };
            for faults in [[None; 2], [fault(), fault()]] {
                let tie = Tie { faults, ..plain };
                catch_unwind(|| run_tie(tie)).unwrap_or_else(|_| panic!("{tie:?}"));
            }
        }
    }
}

/// The active instance hangs before its call `at`. The standby takes the lease, and has worked for `pause`
/// seconds when the other goes on with its pass. Returns false if the case needs fewer calls.
fn run_takeover(case: &schedules::Case, at: usize, pause: Seconds) -> bool {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::at(directory.path(), None);
    let (mut old, lease) = (Harness::new(case.site.clone()), store.take_lease().unwrap().unwrap());
    let successor = Rc::new(RefCell::new(None));
    let (calls, connection, slot) = (Cell::new(0), old.connection.clone(), Rc::clone(&successor));
    old.connection.lease_of = Some(lease.store.clone());
    old.connection.before_call = Some(Rc::new(move || {
        if calls.replace(calls.get() + 1) == at {
            (0..10).for_each(|_| connection.site().slurm.tick());
            let (mut standby, mut new) = (Standby::default(), Harness::new(TestSite::default()));
            let lease = (0..100).find_map(|_| standby.look(&store, 0, || true).unwrap()).unwrap();
            new.connection = Connection { lease_of: Some(lease.store.clone()), ..connection.clone() };
            new.run_for(pause);
            slot.replace(Some((new, lease)));
        }
    }));
    old.run_until(|site| successor.borrow().is_some() || schedules::is_settled(site));
    let Some((mut new, _lease)) = successor.take() else { return false };
    new.run_until(schedules::is_settled);
    let site = new.site();
    schedules::check_end(case, &site, false);
    assert!(new.fatal_errors.is_empty() && signals(&site) <= site.slurm.signalled.len());
    true
}

#[test]
fn a_standby_finishes_the_work_of_an_instance_that_hangs_at_any_call_and_returns() {
    let cases = (0..schedules::CASES).map(|seed| (seed, schedules::case(seed)));
    for (seed, case) in cases.filter(|(_, case)| case.disturbance == Disturbance::Undisturbed) {
        let mut rng = Rng::with_seed(seed);
        let calls = (0..).take_while(|&at| {
            let pause = [0, 1, 8, 40][rng.usize(..4)];
            let outcome = catch_unwind(AssertUnwindSafe(|| run_takeover(&case, at, pause)));
            outcome.unwrap_or_else(|_| panic!("seed {seed}, call {at}, {pause} s"))
        });
        assert!(calls.count() > 20);
    }
}
