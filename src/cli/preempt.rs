//! `hetplan preempt`.

use std::io::{self, IsTerminal, Write};

use super::operating::{StoreOptions, operator, sleep_until, take_over};
use super::output::{Outcome, Output, tell};
use crate::enforce::{Controller, Duty, Engine, Leftovers, Slurm, Watch, operator};
use crate::explain::words::count;
use crate::hostlist;
use crate::model::{Eviction, JobId, Seconds, Time};
use crate::problem::Problem;
use crate::report::events::sentence;
use crate::report::names::action_name;
use crate::report::text::{PLAIN, Table, safe};
use crate::slurm::units::format_duration;
use crate::slurm::wall_clock;
use crate::store::{Happening, Store, Stored};

const LONGEST_REASON: usize = 500;
const INTERVAL: Seconds = 2;

#[derive(clap::Args)]
pub struct Arguments {
    /// The jobs to evict; any id of a hetjob names all of it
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
    let mut slurm = arguments.options.controller();
    let sight = slurm.look(true)?;
    let evictions =
        operator::evictions(&sight, &arguments.jobs, operator().as_deref(), arguments.reason.as_deref())?;
    show(&evictions, sight.now, out)?;
    if sight.cluster.settings.preemption.send_user_signal {
        tell([&Problem::warning("Slurm does not show a job's --signal, so the victims get SIGTERM")]);
    }
    if arguments.dry_run {
        return Ok(writeln!(out, "This was a dry run: nobody was preempted.")?);
    }
    tell(&slurm.check_rights().map_err(Problem::from)?);
    if !arguments.yes && io::stdin().is_terminal() && !confirmed(evictions.len())? {
        return Err(Problem::error("nobody was preempted").into());
    }
    let store =
        Store::at(arguments.options.store()?.folder(), sight.cluster.settings.cluster_name.as_deref());
    // A round that is under way may have looked before these runs began.
    let turn = store.take_turn()?;
    store.change(|stored| take_over(stored).map(|()| operator::evict(&evictions, stored)))??;
    drop(turn);
    see_through(&evictions, Engine::new(slurm, store), out)
}

fn show(evictions: &[Eviction], now: Time, out: &mut Output) -> Outcome {
    let mut table = Table::new(&[">JOBID", ">COMPONENTS", "USER", ">TIME", ">GRACE", "THEN", "NODELIST"]);
    for eviction in evictions {
        let (id, components) = (eviction.run.job.to_string(), eviction.records.len().to_string());
        let [ran, grace] = [(now - eviction.run.start).max(0), eviction.grace].map(format_duration);
        let nodes = hostlist::fold(eviction.nodes.iter().map(String::as_str));
        table.row(
            PLAIN,
            [id, components, eviction.user.clone(), ran, grace, action_name(eviction.action).into(), nodes],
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

/// Stays until the victims are gone. If `hetplan run` is running, the two take turns at the same work.
fn see_through(evictions: &[Eviction], mut engine: Engine<Slurm, Store>, out: &mut Output) -> Outcome {
    let (store, mut watch, began) = (engine.journal.clone(), Watch::default(), wall_clock());
    // A reader that goes away must not leave the victims half evicted.
    let _ = writeln!(out, "Waiting out the grace. If this is interrupted, `hetplan run` finishes it.")
        .and_then(|()| out.flush());
    loop {
        let turn = store.take_turn()?;
        let round = engine.round(Duty::Tidy(Leftovers::Nobodys));
        drop(turn);
        tell(&Vec::from_iter(round.refusals.iter().map(Problem::warning)));
        let next = watch.next_turn(&round, wall_clock(), INTERVAL);
        tell(&round.trouble.map(|trouble| Problem::warning(format!("waiting: {}", Problem::from(trouble)))));
        let stored = store.state()?;
        if !evictions.iter().any(|eviction| is_in_progress(eviction, &stored)) {
            return report(evictions, &store, &stored, began, out);
        }
        sleep_until(next, || false);
    }
}

fn is_in_progress(eviction: &Eviction, stored: &Stored) -> bool {
    let is_gated = stored.enforcer.gates.iter().any(|gate| gate.victims.contains(&eviction.run));
    is_gated || stored.enforcer.ending(eviction.run).is_some()
}

/// From the log, since either process may have dealt the last blow.
fn report(evictions: &[Eviction], store: &Store, stored: &Stored, since: Time, out: &mut Output) -> Outcome {
    let events = store.history(stored)?.events;
    let mut missed = Vec::new();
    for job in evictions.iter().map(|eviction| eviction.run.job.to_string()) {
        let mut recent = events.iter().rev().take_while(|event| event.time >= since);
        match recent.find(|it| matches!(&it.what, Happening::Evicted { victim, .. } if victim.job == job)) {
            Some(event) => writeln!(out, "{}", safe(&sentence(&event.what)))?,
            None => missed.push(job),
        }
    }
    match missed.is_empty() {
        true => Ok(()),
        false => Err(Problem::error(format!("not preempted: {}", missed.join(",")))
            .hint("it ended first, or Slurm refused")
            .into()),
    }
}
