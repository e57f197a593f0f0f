//! `hetplan status`.

use std::io::Write;
use std::time::Duration;

use super::operating::StoreOptions;
use super::options::FormatOption;
use super::output::{Failure, Outcome, Output, tell};
use crate::enforce::health;
use crate::model::{JobId, Time};
use crate::problem::{Problem, Result};
use crate::report::status::{Selection, Status};
use crate::report::text::safe;
use crate::slurm::{Zone, wall_clock};
use crate::store::{Owner, Store, Stored};

/// A hold that has just ended is removed within this time.
const TIDYING_TIME: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Arguments {
    /// Tell this job's story: its commitments, or who preempted it and why
    job: Option<JobId>,

    #[command(flatten)]
    options: StoreOptions,

    #[command(flatten)]
    format: FormatOption,

    /// Fail on a stale loop, an overdue commitment or an orphan fence
    #[arg(long, conflicts_with = "job")]
    check: bool,

    /// Add up only these users' evictions
    #[arg(short, long = "user", value_name = "LIST", value_delimiter = ',')]
    users: Vec<String>,

    /// Add up the evictions from this time on
    #[arg(long, value_name = "TIME", default_value = "now-30days")]
    since: String,
}

pub fn run(arguments: Arguments, out: &mut Output) -> Outcome {
    let Arguments { job, options, format, check, users, since } = arguments;
    let (store, zone) = (options.store()?, Zone::local());
    let stored = store.state()?;
    // The store of `plan` lives in the time of its snapshots.
    let now = if stored.owner == Owner::Plan { stored.ledger.as_of } else { wall_clock() };
    let since = zone.parse_from(wall_clock(), &since).ok_or_else(|| {
        Failure::usage(format!("--since {since:?} is not a time such as 2026-01-31 or now-7days"))
    })?;
    let history = store.history(&stored)?;
    if let Some(&line) = history.unreadable_lines.first() {
        let cause = format!("lines that are not events were skipped: {}", history.unreadable_lines.len());
        tell([&Problem::warning(cause).in_file(store.log_path().display()).at_line(line)]);
    }
    if !store.folder().is_dir() {
        let absent = Problem::warning("there is no store here").in_file(store.folder().display());
        tell([&absent.hint("name its folder with --state")]);
    }
    let mut status = Status::new(&stored, history.events, &Selection { job, users, since }, now, zone);
    let stale = health::stale_loop(store.pulse().as_ref(), store.is_claimed(), wall_clock());
    if stored.owner == Owner::Run {
        status.enforcer =
            Some(stale.as_ref().map_or("`hetplan run` is running.".into(), |why| format!("Warning: {why}.")));
    }
    if check {
        status.faults = Some(stale.into_iter().chain(other_faults(&options, &store, &stored, now)).collect());
    }
    let colour = out.colour;
    match &status.faults {
        _ if format.json => out.json(&status)?,
        Some(faults) if faults.is_empty() => writeln!(out, "OK")?,
        Some(faults) => faults.iter().try_for_each(|fault| writeln!(out, "{}", safe(fault)))?,
        None => status.write(out, colour, zone, job)?,
    }
    if status.faults.is_some_and(|faults| !faults.is_empty()) { Err(Failure::Reported) } else { Ok(()) }
}

fn other_faults(options: &StoreOptions, store: &Store, stored: &Stored, now: Time) -> Vec<String> {
    let orphans = match lasting_orphans(options, store) {
        Ok(names) => names.iter().map(|name| format!("the reservation {name} is an orphan")).collect(),
        Err(problem) => vec![format!("cannot look for orphan fences: {problem}")],
    };
    health::overdue_commitments(stored, now).chain(orphans).collect()
}

fn lasting_orphans(options: &StoreOptions, store: &Store) -> Result<Vec<String>> {
    let orphans = || -> Result<Vec<String>> {
        // A hold is stored before it is made, so the store is read second.
        let names = options.controller().reservation_names()?;
        Ok(health::orphans(&store.state()?, &names).cloned().collect())
    };
    let mut suspects = orphans()?;
    if !suspects.is_empty() && store.is_claimed() != Some(false) {
        std::thread::sleep(TIDYING_TIME);
        let later = orphans()?;
        suspects.retain(|name| later.contains(name));
    }
    Ok(suspects)
}
