//! `hetplan simulate`.

mod arguments;
mod backtest;
mod site;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::output::{CliFailure, Outcome, Output, check_outputs, save, tell, written};
use super::planning::discard;
use crate::model::Policy;
use crate::problem::{Problem, Result};
use crate::report::simulation::SimulationReport;
use crate::simulate::{self, Conditions, Experiment, Faults, Progress, Replay, ReplaySetup, SchedulerKind};
pub use arguments::Arguments;
use arguments::Sweep;
use site::{SimSite, own_setting};

/// The most combinations of values in a sweep.
const MAX_POINTS: usize = 100;
/// A shorter run shows no progress bar.
const QUICK: Duration = Duration::from_millis(500);

pub fn run(arguments: Arguments, out: &mut Output) -> Outcome {
    let Arguments { trace, source, csv, report, plot, .. } = &arguments;
    let inputs = source.snapshots.iter().chain(trace).chain(&source.conf.file);
    check_outputs([csv, report, plot].into_iter().flatten(), inputs)?;
    let points = points(&arguments)?;
    let mut site = site::prepare(&arguments, &points)?;
    if arguments.backtest {
        return backtest::run(&arguments, site, out);
    }
    let experiment = replay(&arguments, &site, &points)?;
    site.notes.extend(experiment.replays.iter().flat_map(|replay| replay.notes.clone()));
    if experiment.replays.iter().any(|replay| replay.history.cut_short) {
        site.notes.push("--until stopped the replay, so the jobs that arrive later are not counted.".into());
    }
    let clock = |time| site.zone.format(time);
    let SimSite { workload, notes, .. } = &site;
    let report = SimulationReport { experiment: &experiment, workload, notes, clock: &clock };
    // Files come first, because a closed pipe ends the command.
    let saved = save_files(&arguments, &report);
    if arguments.format.json {
        out.json(&report.json())?;
    } else {
        report.write_events(out, out.colour)?;
        report.write_table(out, out.colour)?;
    }
    discard((experiment, site));
    Ok(saved?)
}

/// Every combination of the swept values.
fn points(arguments: &Arguments) -> std::result::Result<Vec<Vec<String>>, CliFailure> {
    let mut points = vec![Vec::new()];
    let jobs = Sweep(arguments.jobs.iter().map(|kind| format!("Jobs={kind}")).collect());
    let sweeps = Vec::from_iter([&jobs].into_iter().chain(&arguments.sweep).filter(|it| !it.0.is_empty()));
    for (at, sweep) in sweeps.iter().enumerate() {
        if sweeps[..at].iter().any(|earlier| earlier.key().eq_ignore_ascii_case(sweep.key())) {
            let message = "two sweeps have the same key; give all of its values in one --sweep";
            return Err(CliFailure::usage(message));
        }
        if points.len() * sweep.0.len() > MAX_POINTS {
            let message = format!("--sweep gives more than {MAX_POINTS} combinations; sweep fewer values");
            return Err(CliFailure::usage(message));
        }
        let with_each = |point: &Vec<String>| {
            sweep.0.iter().map(|value| [&point[..], std::slice::from_ref(value)].concat()).collect::<Vec<_>>()
        };
        points = points.iter().flat_map(with_each).collect();
    }
    let is_stdin = |path: &&std::path::PathBuf| path.as_os_str() == "-";
    let readings = arguments.source.snapshots.iter().filter(is_stdin).count() * points.len();
    match readings + arguments.trace.iter().filter(is_stdin).count() {
        0 | 1 => Ok(points),
        _ => Err(CliFailure::usage("standard input would be read twice; save the snapshot to a file")),
    }
}

fn replay(arguments: &Arguments, site: &SimSite, points: &[Vec<String>]) -> Result<Experiment> {
    let policies = match (&arguments.policies[..], &arguments.trace) {
        ([], Some(_)) => &[SchedulerKind::Stock, SchedulerKind::Sticky],
        ([], None) => &[SchedulerKind::Sticky][..],
        (named, _) => named,
    };
    let Arguments { node_mtbf, repair_time, cancellations, seed, .. } = *arguments;
    let faults = Faults { node_mtbf, repair_time, cancellations };
    let conditions = Conditions {
        seed,
        cleanup: arguments.cleanup.clone(),
        faults: faults.draw(&site.clusters[0], &site.workload, seed)?,
        length: arguments.until,
        poolable: site.poolable,
        logged: arguments.events || arguments.trace.is_none(),
        shortcuts: true,
        policy: Policy::default(),
    };
    let with_policy = |policy: &Policy| Conditions { policy: policy.clone(), ..conditions.clone() };
    let conditions = Vec::from_iter(site.policies.iter().map(with_policy));
    let of_slurm =
        |point: &Vec<String>| point.iter().filter(|it| own_setting(it).is_none()).cloned().collect();
    let slurm_points: Vec<Vec<String>> = points.iter().map(of_slurm).collect();
    let mut replays = Vec::new();
    for &policy in policies {
        // The keys of `hetplan run` bear only on sticky, so the others are not replayed for each value.
        let is_sticky = policy == SchedulerKind::Sticky;
        for (at, (cluster, conditions)) in site.clusters.iter().zip(&conditions).enumerate() {
            let settings = if is_sticky { &points[at] } else { &slurm_points[at] };
            if is_sticky || !slurm_points[..at].contains(settings) {
                let setup = ReplaySetup { cluster, workload: &site.workload, conditions };
                replays.push(Replay { policy, settings, setup });
            }
        }
    }
    Ok(with_progress(&replays, (replays.len() * site.workload.records.len()) as u64))
}

/// The bar shows only on a terminal.
fn with_progress(replays: &[Replay], jobs: u64) -> Experiment {
    let style = ProgressStyle::with_template("replaying {wide_bar} {percent}%, {eta} left");
    let bar = ProgressBar::hidden().with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    bar.set_length(jobs);
    let (began, shown) = (Instant::now(), std::sync::Once::new());
    let experiment = simulate::compare(replays, &|progress| {
        if began.elapsed() > QUICK {
            shown.call_once(|| bar.set_draw_target(indicatif::ProgressDrawTarget::stderr()));
        }
        match progress {
            Progress::Ended(jobs) => bar.inc(jobs),
            Progress::Growth(cause) => {
                let hint = "the replay goes on, but ever more slowly; --until ends it sooner";
                bar.suspend(|| tell([&Problem::warning(cause).hint(hint)]));
            }
        }
    });
    bar.finish_and_clear();
    tracing::info!(replays = replays.len(), took = ?began.elapsed(), "replayed");
    experiment
}

fn save_files(arguments: &Arguments, report: &SimulationReport) -> Result<()> {
    let write_csv = |path: &Path| {
        let mut file = BufWriter::new(File::create(path)?);
        report.write_csv(&mut file).and_then(|()| file.flush())
    };
    arguments.csv.iter().try_for_each(|path| written(path, write_csv(path)))?;
    arguments.report.iter().try_for_each(|path| save(path, report.page()))?;
    arguments.plot.iter().try_for_each(|path| save(path, report.plot()))
}
