//! `hetplan simulate`.

mod arguments;
mod site;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::output::{Failure, Outcome, Output, check_outputs, save, written};
use super::planning::discard;
use crate::problem::Result;
use crate::report::simulation::SimulationReport;
use crate::simulate::{self, Comparison, Conditions, Faults, Policy, Run, Scenario};
pub use arguments::Arguments;
use site::Site;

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
    let comparison = replay(&arguments, &site, &points)?;
    site.notes.extend(comparison.replays.iter().find_map(|replay| replay.note.clone()));
    if comparison.replays.iter().any(|replay| replay.history.cut_short) {
        site.notes.push("--until stopped the replay, so the jobs that arrive later are not counted.".into());
    }
    let clock = |time| site.zone.format(time);
    let report = SimulationReport {
        comparison: &comparison,
        workload: &site.workload,
        notes: &site.notes,
        clock: &clock,
    };
    // Files come first, because a closed pipe ends the command.
    let saved = save_files(&arguments, &report);
    if arguments.format.json {
        out.json(&report.json())?;
    } else {
        let colour = out.colour;
        report.write_events(out, colour)?;
        report.write_table(out, colour)?;
    }
    discard((comparison, site));
    Ok(saved?)
}

/// Every combination of the swept values.
fn points(arguments: &Arguments) -> std::result::Result<Vec<Vec<String>>, Failure> {
    let mut points = vec![Vec::new()];
    for (at, sweep) in arguments.sweep.iter().enumerate() {
        if arguments.sweep[..at].iter().any(|earlier| earlier.key().eq_ignore_ascii_case(sweep.key())) {
            return Err(Failure::usage(
                "two sweeps have the same key; give all of its values in one --sweep",
            ));
        }
        if points.len() * sweep.0.len() > MAX_POINTS {
            return Err(Failure::usage(format!(
                "--sweep gives more than {MAX_POINTS} combinations; sweep fewer values"
            )));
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
        _ => Err(Failure::usage("standard input would be read twice; save the snapshot to a file")),
    }
}

fn replay(arguments: &Arguments, site: &Site, points: &[Vec<String>]) -> Result<Comparison> {
    let policies = match (&arguments.policies[..], &arguments.trace) {
        ([], Some(_)) => &[Policy::Stock, Policy::Sticky],
        ([], None) => &[Policy::Sticky][..],
        (named, _) => named,
    };
    let Arguments { node_mtbf, repair_time, cancellations, seed, .. } = *arguments;
    let conditions = Conditions {
        seed,
        cleanup: arguments.cleanup.clone(),
        faults: Faults { node_mtbf, repair_time, cancellations }.draw(
            &site.clusters[0],
            &site.workload,
            seed,
        )?,
        length: arguments.until,
        poolable: site.poolable,
        logged: arguments.events || arguments.trace.is_none(),
    };
    let mut runs = Vec::new();
    for &policy in policies {
        for (settings, cluster) in points.iter().zip(&site.clusters) {
            let scenario = Scenario { cluster, workload: &site.workload, conditions: &conditions };
            runs.push(Run { policy, settings, scenario });
        }
    }
    Ok(with_progress(&runs, (runs.len() * site.workload.records.len()) as u64))
}

/// The bar shows only on a terminal.
fn with_progress(runs: &[Run], jobs: u64) -> Comparison {
    let style = ProgressStyle::with_template("replaying {wide_bar} {percent}%, {eta} left");
    let bar = ProgressBar::hidden().with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    bar.set_length(jobs);
    let (began, shown) = (Instant::now(), std::sync::Once::new());
    let comparison = simulate::compare(runs, &|ended| {
        if began.elapsed() > QUICK {
            shown.call_once(|| bar.set_draw_target(indicatif::ProgressDrawTarget::stderr()));
        }
        bar.inc(ended);
    });
    bar.finish_and_clear();
    tracing::info!(replays = runs.len(), took = ?began.elapsed(), "replayed");
    comparison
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
