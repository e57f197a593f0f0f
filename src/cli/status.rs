//! `hetplan status`: shows the stored state and the event log, sums the log up, or checks the enforcer's health.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::operating::StoreOptions;
use super::options::FormatOption;
use super::output::{CliFailure, Outcome, Output, check_outputs, save, tell};
use crate::enforce::health;
use crate::model::{JobId, Time};
use crate::problem::{Level, Problem, Result};
use crate::report::status::{History, StatusFilter, StatusReport};
use crate::report::summary::Summary;
use crate::report::text::safe;
use crate::slurm::{Zone, wall_clock};
use crate::store::{Owner, Query, Store, StoredState};

/// The enforcer removes the reservations of an ended commitment within this time.
const CLEANUP_TIME: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Arguments {
    /// Show one job's history: its commitments, or who preempted it and why
    job: Option<JobId>,

    #[command(flatten)]
    options: StoreOptions,

    #[command(flatten)]
    format: FormatOption,

    /// Fail on a stale loop, an overdue commitment or an orphan fence
    #[arg(long, conflicts_with = "job")]
    check: bool,

    /// Sum up the jobs served and declined, and the cost; after a dry run, beside what Slurm did
    #[arg(long, conflicts_with_all = ["job", "check", "users"])]
    summary: bool,

    /// Write that summary as a web page, with a row for each job
    #[arg(long, value_name = "FILE.html", conflicts_with_all = ["job", "check", "users"])]
    report: Option<PathBuf>,

    /// Add up only these users' preemptions; not with --summary or --report
    #[arg(short, long = "user", value_name = "LIST", value_delimiter = ',')]
    users: Vec<String>,

    /// Add up from this time on
    #[arg(long, value_name = "TIME", default_value = "now-30days")]
    since: String,
}

pub fn run(arguments: Arguments, out: &mut Output) -> Outcome {
    let Arguments { job, options, format, check, summary, report, users, since } = arguments;
    let (store, zone) = (options.store()?, Zone::local());
    let state = store.state()?;
    // A state that `plan` wrote is as of its last snapshot, whatever the clock says.
    let now = if state.owner == Owner::Plan { state.ledger.as_of } else { wall_clock() };
    let since = zone.parse_from(wall_clock(), &since).ok_or_else(|| {
        CliFailure::usage(format!("--since {since:?} is not a time such as 2026-01-31 or now-7days"))
    })?;
    let sums_up = summary || report.is_some();
    if !store.path().is_dir() {
        let absent = Problem::error("there is no state directory here").in_file(store.path().display());
        let absent = absent.hint("name it with --state");
        if sums_up {
            return Err(absent.into());
        }
        tell([&Problem { level: Level::Warning, ..absent }]);
    }
    if sums_up {
        if since > wall_clock() {
            return Err(CliFailure::usage(format!("--since {} is in the future", zone.format(since))));
        }
        check_outputs(&report, &store.files())?;
        let (summed, warnings) = Summary::read(&store, &state, since, wall_clock(), zone)?;
        tell(&warnings);
        return show_summary(&summed, report.as_deref(), summary, format.json, out);
    }
    let filter = StatusFilter { job, users, since };
    // A check that prints only its faults has no use for the log.
    let history =
        if check && !format.json { History::default() } else { history(&store, &state, &filter, zone)? };
    let mut status = StatusReport::new(&state.ledger, history, &filter, now);
    let stale = health::stale_loop(store.heartbeat().as_ref(), store.is_running(), wall_clock());
    if state.owner == Owner::Run {
        status.method.clone_from(&state.enforcer.method);
        status.enforcer =
            Some(stale.as_ref().map_or("`hetplan run` is running.".into(), |why| format!("Warning: {why}.")));
    }
    if check {
        status.faults = Some(stale.into_iter().chain(other_faults(&options, &store, &state, now)).collect());
    }
    let colour = out.colour;
    match &status.faults {
        _ if format.json => out.json(&status)?,
        Some(faults) if faults.is_empty() => writeln!(out, "OK")?,
        Some(faults) => faults.iter().try_for_each(|fault| writeln!(out, "{}", safe(fault)))?,
        None => status.write(out, colour, zone, job)?,
    }
    if status.faults.is_some_and(|faults| !faults.is_empty()) { Err(CliFailure::Reported) } else { Ok(()) }
}

fn history(store: &Store, state: &StoredState, filter: &StatusFilter, zone: Zone) -> Result<History> {
    let number = filter.job.map(|job| job.number.to_string());
    let query = match &number {
        // A job's history is told whole, however old it is.
        Some(number) => Query { since: 0, containing: number },
        None => Query { since: filter.since, containing: "\"evicted\"" },
    };
    let mut history = History::default();
    tell(&store.history(state, query, |event| history.add(event, filter, zone))?.warnings);
    Ok(history)
}

fn show_summary(
    summary: &Summary,
    page: Option<&Path>,
    as_text: bool,
    as_json: bool,
    out: &mut Output,
) -> Outcome {
    if let Some(path) = page {
        save(path, summary.page())?;
    }
    let colour = out.colour;
    match (as_json, as_text) {
        (true, _) => out.json(summary)?,
        (false, true) => summary.write(out, colour)?,
        (false, false) => {}
    }
    Ok(())
}

fn other_faults(options: &StoreOptions, store: &Store, state: &StoredState, now: Time) -> Vec<String> {
    let orphans = match lasting_orphans(options, store) {
        Ok(names) => names.iter().map(|name| format!("the reservation {name} is an orphan")).collect(),
        Err(problem) => vec![format!("cannot look for orphan fences: {problem}")],
    };
    health::overdue_commitments(state, now).chain(orphans).collect()
}

fn lasting_orphans(options: &StoreOptions, store: &Store) -> Result<Vec<String>> {
    let orphans = || -> Result<Vec<String>> {
        // A reservation is stored before it is created, so the state must be read second.
        let names = options.client().reservation_names()?;
        Ok(health::orphans(&store.state()?, &names).cloned().collect())
    };
    let mut found = orphans()?;
    if !found.is_empty() && store.is_running() != Some(false) {
        std::thread::sleep(CLEANUP_TIME);
        let later = orphans()?;
        found.retain(|name| later.contains(name));
    }
    Ok(found)
}
