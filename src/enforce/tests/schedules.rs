//! Seeded clusters and disturbances, with each kind of fault injected at every call in turn.

use std::panic::catch_unwind;

use fastrand::Rng;
use strum::VariantArray;

use self::Disturbance::*;
use super::harness::InjectedFault::{Crash, NoAnswer, Refused};
use super::harness::{HETJOB, Harness, InjectedFault, SITE_COMMENT, TestSite};
use super::slurmctld::NODE_CPUS;
use crate::enforce::footprint::Role;
use crate::enforce::{Command, operator};
use crate::model::*;
use crate::store::{EventKind, StoredState};

/// Each disturbance with our signals, with Slurm's preemption, and with that under `defer`.
pub const CASES: u64 = 39;
const MAINTENANCE: &str = "hetplan-maintenance";

/// Something that others do while a plan is under way.
#[derive(Clone, Copy, Debug, PartialEq, VariantArray)]
pub enum Disturbance {
    Undisturbed,
    SecondHetjob,
    SlurmPreemptsFirst,
    HetjobCancelled,
    NodeDrained,
    ControllerForgets,
    OwnerDetaches,
    OwnerIntrudes,
    VictimCancelled,
    StoreLost,
    OperatorReleases,
    PinsRefused,
    SlurmNeverStartsIt,
}

/// A cluster, and the disturbance that will come to it.
#[derive(Clone)]
pub struct Case {
    pub site: TestSite,
    pub disturbance: Disturbance,
    /// The seconds from the start to the disturbance.
    delay: Seconds,
}

pub fn case(seed: u64) -> Case {
    let (mut rng, mut site) = (Rng::with_seed(seed), TestSite::empty());
    let disturbance = Disturbance::VARIANTS[seed as usize % Disturbance::VARIANTS.len()];
    site.slurm.cluster.qos[0].grace_time = [0, 6, 6, 6, 12][rng.usize(..5)];
    let is_shared = rng.u8(..3) > 0 && seed >= Disturbance::VARIANTS.len() as u64;
    for node in 0..6 {
        let id = 10 * (node + 1);
        match if is_shared { 0 } else { rng.u8(..3) } {
            _ if node == 2 || node == 5 => {}
            0 => (1..=2).for_each(|task| {
                site.run_low(JobId { number: id, task: Some(task) }, &[node], NODE_CPUS / 2)
            }),
            _ => site.run_low(id.into(), &[node], NODE_CPUS),
        }
    }
    site.run_low(70.into(), &[2, 5], NODE_CPUS);
    for (number, id) in (200..).zip(Vec::from_iter(site.slurm.cluster.jobs.iter().map(|job| job.id))) {
        let requeueable = rng.u8(..5) > 0;
        site.slurm.job_mut(id).components.iter_mut().for_each(|it| it.requeueable = requeueable);
        if rng.u8(..3) == 0 {
            site.slurm.exit_on_signal.insert(id);
        }
        if requeueable && rng.u8(..3) == 0 {
            site.submit_dependent(number, id);
        }
    }
    let method = seed as usize / Disturbance::VARIANTS.len() % 3;
    if method > 0 {
        site.set_up_preemption();
        (site.slurm.defers, site.slurm.holds_requeued) = (method == 2, disturbance != StoreLost);
        for id in Vec::from_iter(site.slurm.cluster.jobs.iter().map(|job| job.id)) {
            match rng.u8(..3) {
                0 => site.slurm.set_nice(id, 9),
                1 => site.slurm.fix_priority(id, 77),
                _ => {}
            }
        }
    }
    site.submit(80.into(), "low", &[("a", 1)], NODE_CPUS);
    let widest = if matches!(disturbance, NodeDrained | SecondHetjob) { 2 } else { 3 };
    site.submit(
        HETJOB.into(),
        "high",
        &[("a", rng.u32(1..=widest)), ("b", 1)],
        if is_shared { NODE_CPUS / 2 } else { NODE_CPUS },
    );
    site.slurm.reserve_all(MAINTENANCE, site.slurm.now + 100_000, 60);
    match disturbance {
        SecondHetjob => _ = site.submit(110.into(), "high", &[("a", 1), ("b", 1)], NODE_CPUS),
        SlurmPreemptsFirst => site.slurm.preempt(70.into()),
        PinsRefused => {
            site.refuses = Some(|it| matches!(it, Command::CreatePin { name, .. } if name.ends_with('1')))
        }
        SlurmNeverStartsIt => site.slurm.ignores_hetjobs = true,
        _ => {}
    }
    Case { site, disturbance, delay: rng.i64(1..12) }
}

fn disturb(disturbance: Disturbance, site: &mut TestSite) {
    let pin = site.ours().find(|(name, _)| name.role != Role::Fence).map(|(_, pin)| pin.clone());
    let victim = site.state.ledger.evictions.first().map(|eviction| eviction.run.job);
    match (disturbance, pin) {
        (HetjobCancelled, _) => site.slurm.end(HETJOB.into(), JobState::Failed, false),
        (NodeDrained, Some(pin)) => {
            site.slurm.cluster.nodes[pin.nodes.min().unwrap() as usize].state.outage = Some(Outage::Drained);
        }
        (ControllerForgets, _) => {
            site.slurm.cluster.reservations.retain(|reservation| reservation.name == MAINTENANCE);
            site.slurm.forget_lost_attachments();
        }
        (OwnerDetaches, _) => site.slurm.job_mut(HETJOB).components[1].reservation = None,
        (OwnerIntrudes, Some(pin)) => {
            site.submit(90.into(), "low", &[("a", 1)], NODE_CPUS).components[0].reservation = Some(pin.name);
        }
        (VictimCancelled, _) => {
            let running = victim.filter(|&victim| site.slurm.job(victim).all_are(JobState::Running));
            running.into_iter().for_each(|victim| site.slurm.end(victim, JobState::Failed, false));
        }
        (StoreLost, _) => site.state = StoredState::default(),
        (OperatorReleases, _) => _ = operator::release(Some(HETJOB.into()), site.slurm.now, &mut site.state),
        _ => {}
    }
}

pub fn is_settled(site: &TestSite) -> bool {
    let is_backed_off = |id: JobId| {
        let is_its =
            |it: &&EventKind| matches!(it, EventKind::Released { job, .. } if *job == id.to_string());
        site.events("released").iter().any(is_its)
            || site.state.ledger.backoffs.iter().any(|backoff| backoff.job == id)
    };
    let mut hetjobs = site.slurm.cluster.jobs.iter().filter(|job| job.leader().qos == "high");
    let is_noted = |job: &Job| job.components.iter().any(|it| it.admin_comment.contains("{hetplan"));
    hetjobs.all(|job| {
        job.all_are(JobState::Failed)
            || (!is_noted(job) && (job.all_are(JobState::Running) || is_backed_off(job.id)))
    }) && site.is_clean()
}

/// Runs a case to its end, and returns how many calls that took.
fn run_case(case: &Case, faults: &[(usize, InjectedFault)]) -> usize {
    let mut harness = Harness::new(TestSite { faults: faults.to_vec(), ..case.site.clone() });
    harness.run_for(case.delay);
    disturb(case.disturbance, &mut harness.site());
    harness.run_until(is_settled);
    let site = harness.site();
    check_end(case, &site, faults.iter().any(|(_, it)| matches!(it, Crash { downtime: 30.., .. })));
    site.calls
}

/// After a long downtime Slurm has taken over, and it does not requeue a victim that exits.
pub fn check_end(case: &Case, site: &TestSite, was_away: bool) {
    check_nothing_is_left(site, case.disturbance);
    check_bystanders(case, site);
    if case.disturbance != StoreLost {
        check_victims(case, site);
    }
    match case.disturbance {
        Undisturbed | SecondHetjob | SlurmPreemptsFirst if !was_away => {
            assert!(site.slurm.job(HETJOB).all_are(JobState::Running), "{:#?}", site.state.unlogged);
            assert_eq!(site.events("committed").len(), site.events("started").len());
            assert!(site.events("repaired").is_empty());
        }
        // A pin that begins by itself lets Slurm preempt, and we then end its victims.
        PinsRefused => assert!(site.events("signalled").is_empty() && (was_away || site.hit.is_empty())),
        _ => {}
    }
}

fn check_nothing_is_left(site: &TestSite, disturbance: Disturbance) {
    let names = Vec::from_iter(site.slurm.cluster.reservations.iter().map(|it| it.name.as_str()));
    assert_eq!(names, [MAINTENANCE]);
    for job in site.slurm.cluster.jobs.iter().filter(|job| !job.all_are(JobState::Failed)) {
        for component in &job.components {
            assert_eq!(component.reservation, None);
            assert!(component.qos == "low" || component.admin_comment == SITE_COMMENT, "{component:?}");
            let is_deferred = job.id.number >= 200 && component.eligible_time > Some(site.slurm.now);
            assert!(!is_deferred || disturbance == StoreLost, "job {} is still deferred", job.id);
        }
    }
}

/// Checks that Slurm took only jobs that we chose, and that every job has its own priority back.
fn check_bystanders(case: &Case, site: &TestSite) {
    assert!(site.slurm.taken.is_subset(&site.chosen), "{:?}", site.slurm.taken);
    assert!(site.slurm.queued.is_empty());
    for before in case.site.slurm.cluster.jobs.iter().filter(|job| job.leader().qos == "low") {
        let (id, before, after) = (before.id, before.leader(), site.slurm.job(before.id).leader());
        assert_eq!(after.blocked_reason, None, "job {id} is held");
        // A hold loses the priority, with or without us.
        if after.state != JobState::Failed
            && (after.restarts == 0 || !case.site.slurm.exit_on_signal.contains(&id))
        {
            assert_eq!((after.priority, after.nice), (before.priority, before.nice), "job {id}");
            assert_eq!(
                site.slurm.fixed_priorities.contains(&id),
                case.site.slurm.fixed_priorities.contains(&id)
            );
            assert!(!after.admin_comment.contains("{hetplan"), "job {id}");
        }
    }
}

/// Checks that each requeueable victim was requeued, and that its dependents still wait for it.
fn check_victims(case: &Case, site: &TestSite) {
    for run in site.hit.union(&site.slurm.taken).filter(|run| site.slurm.signalled.contains_key(run)) {
        let victim = site.slurm.job(run.job).leader();
        let was_cancelled = case.disturbance == VictimCancelled && victim.exited_at.is_none();
        if victim.requeueable && !was_cancelled && site.slurm.job(run.job).run_id() != Some(*run) {
            let runs = site.slurm.signalled.keys().filter(|it| it.job == run.job);
            let ended = runs
                .filter(|&&it| site.slurm.job(run.job).run_id() != Some(it) || victim.restarts > it.restarts);
            assert_eq!(victim.restarts as usize, ended.count(), "{run:?} is lost, or requeued twice");
            let depends = |job: &&Job| job.leader().dependency.conditions == [DependsOn::Success(run.job)];
            for before in case.site.slurm.cluster.jobs.iter().filter(depends) {
                let after = site.slurm.job(before.id).leader();
                assert_eq!(after.state, JobState::Pending);
                assert_eq!(after.dependency, before.leader().dependency);
            }
        }
    }
}

fn any_fault(rng: &mut Rng) -> InjectedFault {
    let (took_effect, downtime) = (rng.bool(), [1, 4, 20, 90, 200][rng.usize(..5)]);
    [Refused, NoAnswer { took_effect }, Crash { took_effect, downtime }][rng.usize(..3)]
}

/// Runs every schedule of one seed, and returns their number.
fn explore(seed: u64) -> usize {
    let (case, mut rng) = (case(seed), Rng::with_seed(seed));
    let checked = |faults: &[(usize, InjectedFault)]| {
        let outcome = catch_unwind(|| run_case(&case, faults));
        outcome.unwrap_or_else(|_| {
            panic!("seed {seed}, {:?} after {} s, {faults:?}", case.disturbance, case.delay)
        })
    };
    let calls = checked(&[]);
    for call in 1..=calls {
        let downtime = [1, 4, 20, 90, 200][rng.usize(..5)];
        checked(&[(call, Crash { took_effect: true, downtime })]);
        checked(&[(call, Refused)]);
        checked(&[(call, NoAnswer { took_effect: true }), (call + rng.usize(1..12), any_fault(&mut rng))]);
    }
    3 * calls
}

#[test]
fn every_schedule_ends_started_or_released_with_nothing_left() {
    let cases = std::env::var("HETPLAN_CASES").map_or(CASES, |count| count.parse().unwrap());
    let schedules: usize = std::thread::scope(|scope| {
        let halves =
            [0, 1].map(|first| scope.spawn(move || (first..cases).step_by(2).map(explore).sum::<usize>()));
        halves.into_iter().map(|half| half.join().unwrap()).sum()
    });
    println!("{schedules} schedules");
    assert!(schedules > 3000);
}
