//! hetplan against slurmctld, job by job, on "can start now" and "can never run".
//!
//! Each 125 jobs get a cluster of their own. `HETPLAN_LAB_JOBS` says how many jobs there are, the
//! clusters' seeds count up from `HETPLAN_LAB_SEED`, and `HETPLAN_LAB_CLUSTERS` of them run at once.

mod grammar;
mod hardware;
mod known;
mod probe;
mod request;
mod site;
mod trial;
mod verdict;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::{env, thread};

use fastrand::Rng;

use crate::harness::Release;
use site::Site;
use trial::{Case, Trial};
use verdict::Verdict;

const ISLANDS: usize = 25;
const ITERATIONS: usize = 5;
const DEFAULT_JOBS: u64 = 250;
/// Faults are looked for on lower seeds, so that these stay a fair sample.
const DEFAULT_SEED: u64 = 1000;
/// The share of jobs on which the two may differ, for a listed reason or not. The aim is 2%.
const CEILING: f64 = 0.05;
const AGREED: &str = "agree: ";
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
    let (release, first) = (Release::default(), setting("HETPLAN_LAB_SEED", DEFAULT_SEED));
    let clusters = setting("HETPLAN_LAB_JOBS", DEFAULT_JOBS).div_ceil((ISLANDS * ITERATIONS) as u64);
    let seeds = Mutex::new(first..first + clusters);
    let outcomes = Mutex::new(Vec::new());
    let next_seed = || seeds.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..setting("HETPLAN_LAB_CLUSTERS", 2) {
            scope.spawn(|| {
                for outcome in std::iter::from_fn(next_seed).flat_map(|seed| compare(release, seed)) {
                    outcomes.lock().unwrap().push(outcome);
                }
            });
        }
    });
    judge(release, &outcomes.into_inner().unwrap());
}

/// What Slurm did with a job, and how hetplan's answer compares.
type Outcome = (Verdict, &'static str);

fn judge(release: Release, outcomes: &[Outcome]) {
    let mut tally = BTreeMap::<&str, usize>::new();
    outcomes.iter().for_each(|(_, outcome)| *tally.entry(outcome).or_default() += 1);
    let jobs = outcomes.len();
    let never = outcomes.iter().filter(|(verdict, _)| *verdict == Verdict::Never).count();
    let agreed = outcomes.iter().filter(|(_, outcome)| outcome.starts_with(AGREED)).count();
    let other = tally.get(UNEXPLAINED).copied().unwrap_or(0);
    let percent = |count: usize| 100.0 * count as f64 / jobs as f64;
    println!(
        "{tally:#?}\nSlurm {}: {jobs} jobs, {:.1}% can never run, {:.1}% agree outright, {} excused and {other} other differences",
        release.name(),
        percent(never),
        percent(agreed),
        jobs - agreed - other,
    );
    assert!(never * 4 <= jobs, "over a quarter of the jobs can never run, and those are easy to agree on");
    assert!(jobs - agreed <= most_differences(jobs), "more than {} differences", most_differences(jobs));
    for outcome in ["agree: starts now", "agree: starts later", "agree: never runs"] {
        assert!(tally.contains_key(outcome), "no job's outcome was {outcome:?}");
    }
}

/// A sample of under 1,000 jobs may pass the ceiling by two standard deviations.
fn most_differences(jobs: usize) -> usize {
    let expected = CEILING * jobs as f64;
    (expected + if jobs < 1000 { 2.0 * expected.sqrt() } else { 0.0 }) as usize
}

/// The outcome for each job of one cluster. Each difference is printed, and its files are kept.
fn compare(release: Release, seed: u64) -> Vec<Outcome> {
    let mut rng = Rng::with_seed(seed);
    let site = Site::new(release, seed, ISLANDS, &mut rng);
    let mut lab = site.up();
    let cases = Trial::run(&site, &lab, ITERATIONS, &mut rng);
    for case in cases.iter().filter(|case| !case.is_agreed()) {
        lab.keep_directory();
        println!("{}: {}", outcome(&site, case), describe(seed, &site, case));
    }
    cases.iter().map(|case| (case.slurm.verdict, outcome(&site, case))).collect()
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
        "seed {seed}, job {job:?} of {}: {}\nSlurm: {:?}, {}\nhetplan: {:?}, {}\nhetplan plan {replay}\n{} {:?}\n{}{}{}{neighbours}",
        probe.user,
        probe.options(""),
        slurm.verdict,
        slurm.words,
        hetplan.verdict,
        hetplan.words,
        site.summary(),
        island.network,
        island.conf,
        island.accounting,
        island.commands,
    )
}
