//! hetplan against slurmctld, job by job, on "can start now" and "can never run".
//!
//! Each hundred jobs get a cluster of their own. `HETPLAN_LAB_JOBS` says how many jobs there are, and
//! the clusters' seeds count up from `HETPLAN_LAB_SEED` (0).

mod grammar;
mod known;
mod probe;
mod site;
mod trial;
mod verdict;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::{env, thread};

use fastrand::Rng;

use site::Site;
use trial::{Case, Trial};
use verdict::Verdict;

/// Three clusters: one for each preemption plugin.
const DEFAULT_JOBS: u64 = 300;
const ISLANDS: usize = 10;
const ITERATIONS: usize = 10;
const LABS_AT_ONCE: usize = 4;
const UNEXPLAINED: &str = "differ for no listed reason";

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

pub fn one_in(rng: &mut Rng, odds: u32) -> bool {
    rng.u32(..odds) == 0
}

pub fn setting(name: &str, default: u64) -> u64 {
    env::var(name)
        .map_or(default, |value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

#[test]
#[ignore = "needs Slurm and root"]
fn slurmctld_starts_and_refuses_the_jobs_that_hetplan_says() {
    let first = setting("HETPLAN_LAB_SEED", 0);
    let clusters = setting("HETPLAN_LAB_JOBS", DEFAULT_JOBS).div_ceil((ISLANDS * ITERATIONS) as u64);
    let seeds = Mutex::new(first..first + clusters);
    let tally = Mutex::new(BTreeMap::<&str, usize>::new());
    let next_seed = || seeds.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..LABS_AT_ONCE {
            scope.spawn(|| {
                for outcome in std::iter::from_fn(next_seed).flat_map(compare) {
                    *tally.lock().unwrap().entry(outcome).or_default() += 1;
                }
            });
        }
    });
    let tally = tally.into_inner().unwrap();
    println!("{tally:#?}");
    assert!(!tally.contains_key(UNEXPLAINED), "hetplan and Slurm differ, as printed above");
    for outcome in ["agree: starts now", "agree: starts later", "agree: never runs"] {
        assert!(tally.contains_key(outcome), "no job's outcome was {outcome:?}");
    }
}

/// The outcome for each job of one cluster.
fn compare(seed: u64) -> Vec<&'static str> {
    let mut rng = Rng::with_seed(seed);
    let site = Site::new(seed, ISLANDS, &mut rng);
    let mut lab = site.up();
    let cases = Trial::run(&site, &lab, ITERATIONS, &mut rng);
    let outcomes: Vec<&str> = cases.iter().map(|case| outcome(&site, case)).collect();
    for (case, _) in cases.iter().zip(&outcomes).filter(|(_, outcome)| **outcome == UNEXPLAINED) {
        lab.keep_directory();
        println!("{}", describe(seed, &site, case));
    }
    outcomes
}

fn outcome(site: &Site, case: &Case) -> &'static str {
    if !case.is_agreed() {
        return known::difference(site, case).unwrap_or(UNEXPLAINED);
    }
    match case.slurm.verdict {
        Verdict::Now(_) => "agree: starts now",
        Verdict::Later => "agree: starts later",
        Verdict::Never => "agree: never runs",
        Verdict::NotNow => "agree: does not start now",
    }
}

fn describe(seed: u64, site: &Site, case: &Case) -> String {
    let Case { probe, job, slurm, hetplan, replay, neighbours, .. } = case;
    let island = &site.islands[probe.island];
    let neighbours: String =
        neighbours.iter().map(|job| format!("running: {} {}\n", job.user, job.options(""))).collect();
    format!(
        "seed {seed}, job {job:?} of {}: {}\nSlurm: {:?}, {}\nhetplan: {:?}, {}\nhetplan plan {replay}\n{}\n{}{}{neighbours}",
        probe.user,
        probe.options(""),
        slurm.verdict,
        slurm.words,
        hetplan.verdict,
        hetplan.words,
        site.summary(),
        island.conf,
        island.commands,
    )
}
