//! Seeded clusters and upsets, with each kind of fault at every call in turn.

use std::panic::catch_unwind;

use fastrand::Rng;

use super::slurmctld::NODE_CPUS;
use super::world::{HETJOB, Mishap, SITE_COMMENT, Site, World};
use crate::enforce::footprint::Role;
use crate::enforce::{Command, operator};
use crate::model::*;
use crate::store::{Happening, Stored};

const SCENES: u64 = 26;
const MAINTENANCE: &str = "hetplan-maintenance";

/// Something that others do while a plan is under way.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Upset {
    None,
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

const UPSETS: [Upset; 13] = [
    Upset::None,
    Upset::SecondHetjob,
    Upset::SlurmPreemptsFirst,
    Upset::HetjobCancelled,
    Upset::NodeDrained,
    Upset::ControllerForgets,
    Upset::OwnerDetaches,
    Upset::OwnerIntrudes,
    Upset::VictimCancelled,
    Upset::StoreLost,
    Upset::OperatorReleases,
    Upset::PinsRefused,
    Upset::SlurmNeverStartsIt,
];

#[derive(Clone)]
struct Scene {
    site: Site,
    upset: Upset,
    /// Seconds from the start to the upset.
    delay: Seconds,
}

fn scene(seed: u64) -> Scene {
    let (mut rng, mut site) = (Rng::with_seed(seed), Site::empty());
    let upset = UPSETS[seed as usize % UPSETS.len()];
    site.slurm.cluster.qos[0].grace_time = [0, 6, 6, 6, 12][rng.usize(..5)];
    for node in 0..6 {
        let id = 10 * (node + 1);
        match rng.u8(..3) {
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
    site.submit(80.into(), "low", &[("a", 1)], NODE_CPUS);
    let widest = if matches!(upset, Upset::NodeDrained | Upset::SecondHetjob) { 2 } else { 3 };
    site.submit(HETJOB.into(), "high", &[("a", rng.u32(1..=widest)), ("b", 1)], NODE_CPUS);
    let (name, start) = (MAINTENANCE.to_owned(), site.slurm.now + 100_000);
    let nodes = (0..6).collect();
    site.slurm.cluster.reservations.push(Reservation {
        name,
        start,
        end: start + 60,
        nodes,
        ..Reservation::default()
    });
    match upset {
        Upset::SecondHetjob => _ = site.submit(110.into(), "high", &[("a", 1), ("b", 1)], NODE_CPUS),
        Upset::SlurmPreemptsFirst => site.slurm.preempt(70.into()),
        Upset::PinsRefused => {
            site.refuses = Some(|it| matches!(it, Command::CreatePin { name, .. } if name.ends_with('1')))
        }
        Upset::SlurmNeverStartsIt => site.slurm.ignores_hetjobs = true,
        _ => {}
    }
    Scene { site, upset, delay: rng.i64(1..12) }
}

fn strike(upset: Upset, site: &mut Site) {
    let pin = site.ours().find(|(name, _)| name.role != Role::Fence).map(|(_, pin)| pin.clone());
    let victim = site.stored.ledger.evictions.first().map(|eviction| eviction.run.job);
    match (upset, pin) {
        (Upset::HetjobCancelled, _) => site.slurm.end(HETJOB.into(), JobState::Failed, false),
        (Upset::NodeDrained, Some(pin)) => {
            site.slurm.cluster.nodes[pin.nodes.min().unwrap() as usize].state.outage = Some(Outage::Drained);
        }
        (Upset::ControllerForgets, _) => {
            site.slurm.cluster.reservations.retain(|reservation| reservation.name == MAINTENANCE);
            site.slurm.forget_lost_attachments();
        }
        (Upset::OwnerDetaches, _) => site.slurm.job_mut(HETJOB).components[1].reservation = None,
        (Upset::OwnerIntrudes, Some(pin)) => {
            site.submit(90.into(), "low", &[("a", 1)], NODE_CPUS).components[0].reservation = Some(pin.name);
        }
        (Upset::VictimCancelled, _) => {
            let running = victim.filter(|&victim| site.slurm.job(victim).all_are(JobState::Running));
            running.into_iter().for_each(|victim| site.slurm.end(victim, JobState::Failed, false));
        }
        (Upset::StoreLost, _) => site.stored = Stored::default(),
        (Upset::OperatorReleases, _) => {
            _ = operator::release(Some(HETJOB.into()), site.slurm.now, &mut site.stored)
        }
        _ => {}
    }
}

fn is_settled(site: &Site) -> bool {
    let backoffs = |id: JobId| {
        let was_released = site
            .events("released")
            .iter()
            .any(|it| matches!(it, Happening::Released { job, .. } if *job == id.to_string()));
        was_released || site.stored.ledger.backoffs.iter().any(|rest| rest.job == id)
    };
    let mut hetjobs = site.slurm.cluster.jobs.iter().filter(|job| job.leader().qos == "high");
    let is_noted = |job: &Job| job.components.iter().any(|it| it.admin_comment.contains("{hetplan"));
    hetjobs.all(|job| {
        job.all_are(JobState::Failed)
            || (!is_noted(job) && (job.all_are(JobState::Running) || backoffs(job.id)))
    }) && site.stored.enforcer.is_idle()
        && site.ours().next().is_none()
}

/// Plays a scene to its end, and returns how many calls that took.
fn play(scene: &Scene, mishaps: &[(usize, Mishap)]) -> usize {
    let mut world = World::new(Site { mishaps: mishaps.to_vec(), ..scene.site.clone() });
    world.run_for(scene.delay);
    strike(scene.upset, &mut world.site());
    world.run_until(is_settled);
    let site = world.site();
    check_nothing_is_left(&site, scene.upset);
    // After a long silence Slurm has taken over, and its own preemption knows no revival.
    let was_away = mishaps.iter().any(|(_, it)| matches!(it, Mishap::Crash { downtime: 30.., .. }));
    if scene.upset != Upset::StoreLost {
        check_victims(scene, &site);
    }
    match scene.upset {
        Upset::None | Upset::SecondHetjob | Upset::SlurmPreemptsFirst if !was_away => {
            assert!(site.slurm.job(HETJOB).all_are(JobState::Running), "{:#?}", site.stored.unlogged);
            assert_eq!(site.events("committed").len(), site.events("started").len());
            assert!(site.events("repaired").is_empty());
        }
        Upset::PinsRefused => assert!(site.struck.is_empty()),
        _ => {}
    }
    site.calls
}

fn check_nothing_is_left(site: &Site, upset: Upset) {
    assert_eq!(
        Vec::from_iter(site.slurm.cluster.reservations.iter().map(|it| it.name.as_str())),
        [MAINTENANCE]
    );
    for job in site.slurm.cluster.jobs.iter().filter(|job| !job.all_are(JobState::Failed)) {
        for component in &job.components {
            assert_eq!(component.reservation, None);
            assert!(component.qos == "low" || component.admin_comment == SITE_COMMENT, "{component:?}");
            let is_gated = job.id.number >= 200 && component.eligible_time > Some(site.slurm.now);
            assert!(!is_gated || upset == Upset::StoreLost, "job {} is still held back", job.id);
        }
    }
}

/// A victim that can be requeued is, and those who wait for it wait on.
fn check_victims(scene: &Scene, site: &Site) {
    for run in site.struck.iter().filter(|run| site.slurm.signalled.contains_key(run)) {
        let victim = site.slurm.job(run.job).leader();
        let was_cancelled = scene.upset == Upset::VictimCancelled && victim.exited_at.is_none();
        if victim.requeueable && !was_cancelled && site.slurm.job(run.job).run_id() != Some(*run) {
            assert_eq!(victim.restarts, run.restarts + 1, "{run:?} is lost");
            let jobs = scene.site.slurm.cluster.jobs.iter();
            for before in
                jobs.filter(|job| job.leader().dependency.conditions == [DependsOn::Success(run.job)])
            {
                let after = site.slurm.job(before.id).leader();
                assert_eq!(
                    (after.state, &after.dependency),
                    (JobState::Pending, &before.leader().dependency)
                );
            }
        }
    }
}

fn any_mishap(rng: &mut Rng) -> Mishap {
    let (took_effect, downtime) = (rng.bool(), [1, 4, 20, 90, 200][rng.usize(..5)]);
    [Mishap::Refused, Mishap::NoAnswer { took_effect }, Mishap::Crash { took_effect, downtime }]
        [rng.usize(..3)]
}

/// Returns the number of schedules.
fn explore(seed: u64) -> usize {
    let (scene, mut rng) = (scene(seed), Rng::with_seed(seed));
    let checked = |mishaps: &[(usize, Mishap)]| {
        let outcome = catch_unwind(|| play(&scene, mishaps));
        outcome
            .unwrap_or_else(|_| panic!("seed {seed}, {:?} after {} s, {mishaps:?}", scene.upset, scene.delay))
    };
    let calls = checked(&[]);
    for call in 1..=calls {
        let downtime = [1, 4, 20, 90, 200][rng.usize(..5)];
        checked(&[(call, Mishap::Crash { took_effect: true, downtime })]);
        checked(&[(call, Mishap::Refused)]);
        checked(&[
            (call, Mishap::NoAnswer { took_effect: true }),
            (call + rng.usize(1..12), any_mishap(&mut rng)),
        ]);
    }
    3 * calls
}

#[test]
fn every_schedule_ends_started_or_released_with_nothing_left() {
    let scenes = std::env::var("HETPLAN_SCENES").map_or(SCENES, |count| count.parse().unwrap());
    let schedules: usize = std::thread::scope(|scope| {
        let halves =
            [0, 1].map(|first| scope.spawn(move || (first..scenes).step_by(2).map(explore).sum::<usize>()));
        halves.into_iter().map(|half| half.join().unwrap()).sum()
    });
    println!("{schedules} schedules");
    assert!(schedules > 3000);
}
