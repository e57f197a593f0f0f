//! `hetplan preempt`: preempts the named jobs, with their grace time and a message.

use std::io::{self, IsTerminal, Write};

use super::operating::{StoreOptions, operator};
use super::output::{Outcome, Output, tell};
use crate::enforce::{
    CleanupScope, CliClient, Freshness, Mode, PollSchedule, Reconciler, SlurmClient, operator, sleep_until,
};
use crate::explain::words::count;
use crate::hostlist;
use crate::model::{Eviction, JobId, Seconds, Time};
use crate::problem::Problem;
use crate::report::events::sentence;
use crate::report::text::{PLAIN, Table, safe};
use crate::slurm::units::format_duration;
use crate::slurm::wall_clock;
use crate::store::{Event, EventKind, Query, Store, StoredState};

const LONGEST_REASON: usize = 500;
const INTERVAL: Seconds = 2;

#[derive(clap::Args)]
pub struct Arguments {
    /// The jobs to preempt; any id of a hetjob names all of it
    #[arg(required = true, value_name = "JOB")]
    jobs: Vec<JobId>,

    /// Why, as the victims are told
    #[arg(long, value_name = "TEXT", value_parser = reason)]
    reason: Option<String>,

    /// Do not ask first
    #[arg(short, long)]
    yes: bool,

    /// Only show what would be ended
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    options: StoreOptions,
}

fn reason(text: &str) -> Result<String, String> {
    match text.chars().count() {
        ..=LONGEST_REASON => Ok(safe(text.trim()).into_owned()),
        _ => Err(format!("a reason may have {LONGEST_REASON} characters")),
    }
}

pub fn run(arguments: Arguments, out: &mut Output) -> Outcome {
    let mut client = arguments.options.client();
    let mut snapshot = client.fetch(Freshness::Fresh)?;
    let (cluster_name, user_signals) = (
        snapshot.cluster.settings.cluster_name.clone(),
        snapshot.cluster.settings.preemption.send_user_signal,
    );
    let (evictions, why_signals) = operator::evictions(
        &mut snapshot,
        &arguments.jobs,
        operator().as_deref(),
        arguments.reason.as_deref(),
    )?;
    show(&evictions, snapshot.now, out)?;
    match &why_signals {
        Some(why) => writeln!(out, "hetplan signals victims itself, because {}.", safe(why))?,
        None => writeln!(out, "Slurm itself preempts the victims.")?,
    }
    if user_signals && why_signals.is_some() {
        tell([&Problem::warning("Slurm does not show a job's --signal, so the victims get SIGTERM")]);
    }
    if arguments.dry_run {
        return Ok(writeln!(out, "This was a dry run: nobody was preempted.")?);
    }
    tell(&client.check_rights().map_err(Problem::from)?);
    if !arguments.yes && io::stdin().is_terminal() && !confirmed(evictions.len())? {
        return Err(Problem::error("nobody was preempted").into());
    }
    let store = Store::at(arguments.options.store()?.path(), cluster_name.as_deref());
    // Wait for a pass in progress, whose snapshot may be older than these runs.
    let lock = store.lock_cluster()?;
    store.change(|state| state.take_over().map(|()| operator::evict(&evictions, state)))??;
    drop(lock);
    await_victims(&evictions, client, &store, out)
}

fn show(evictions: &[Eviction], now: Time, out: &mut Output) -> Outcome {
    let mut table = Table::new(&[">JOBID", ">COMPONENTS", "USER", ">TIME", ">GRACE", "THEN", "NODELIST"]);
    for eviction in evictions {
        let (id, components) = (eviction.run.job.to_string(), eviction.records.len().to_string());
        let [ran, grace] = [(now - eviction.run.start).max(0), eviction.grace].map(format_duration);
        let nodes = hostlist::fold(eviction.nodes.iter().map(String::as_str));
        table.row(
            PLAIN,
            [id, components, eviction.user.clone(), ran, grace, eviction.action.to_string(), nodes],
        );
    }
    let colour = out.colour;
    table.write(out, colour)?;
    if let Some(first) = evictions.first() {
        writeln!(out, "Message: {}", first.message)?;
    }
    Ok(out.flush()?)
}

fn confirmed(jobs: usize) -> io::Result<bool> {
    write!(io::stderr(), "Preempt {}? [y/N] ", count(jobs, "job"))?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

/// Runs passes until the victims are gone. The lock keeps them apart from those of `hetplan run`.
fn await_victims(evictions: &[Eviction], client: CliClient, store: &Store, out: &mut Output) -> Outcome {
    let mut reconciler = Reconciler::new(client, store.clone());
    let (mut schedule, began) = (PollSchedule::default(), wall_clock());
    // A closed pipe must not leave the victims half preempted.
    let _ = writeln!(out, "Waiting out the grace. If this is interrupted, `hetplan run` finishes it.")
        .and_then(|()| out.flush());
    loop {
        let lock = store.lock_cluster()?;
        let pass = reconciler.run_pass(Mode::Cleanup(CleanupScope::None));
        drop(lock);
        tell(&Vec::from_iter(pass.refusals.iter().map(Problem::warning)));
        let next = schedule.next_pass_at(&pass, wall_clock(), INTERVAL);
        tell(&pass.error.map(|error| Problem::warning(format!("waiting: {}", Problem::from(error)))));
        let state = store.state()?;
        if !evictions.iter().any(|eviction| is_in_progress(eviction, &state)) {
            let mut events = Vec::new();
            store.history(&state, Query::since(began), |event| events.push(event))?;
            return report(evictions, &events, out);
        }
        sleep_until(next, || false);
    }
}

fn is_in_progress(eviction: &Eviction, state: &StoredState) -> bool {
    let is_deferred = state.enforcer.deferrals.iter().any(|it| it.victims.contains(&eviction.run));
    is_deferred
        || !state.enforcer.marks.is_empty()
        || state.enforcer.requeued.iter().any(|&(job, _)| job == eviction.run.job)
        || state.enforcer.preemption(eviction.run).is_some()
}

/// Reads the outcomes from the event log, because `hetplan run` may have ended a victim.
fn report(evictions: &[Eviction], events: &[Event], out: &mut Output) -> Outcome {
    let mut missed = Vec::new();
    for job in evictions.iter().map(|eviction| eviction.run.job.to_string()) {
        let mut recent = events.iter().rev();
        match recent.find(|it| matches!(&it.kind, EventKind::Evicted { victim, .. } if victim.job == job)) {
            Some(event) => writeln!(out, "{}", safe(&sentence(&event.kind)))?,
            None => missed.push(job),
        }
    }
    let problem = Problem::error(format!("not preempted: {}", missed.join(",")));
    if missed.is_empty() { Ok(()) } else { Err(problem.hint("it ended first, or Slurm refused").into()) }
}
