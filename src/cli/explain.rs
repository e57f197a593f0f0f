//! `hetplan explain`.

use super::likely::HistoryOptions;
use super::options::{FormatOption, SourceOptions, StateOption};
use super::output::{Outcome, Output};
use super::planning::{run_cycle, timer};
use crate::estimate::{AmpleLimit, ample_limit};
use crate::explain::advice::earlier_start;
use crate::explain::cycle_input::CycleInput;
use crate::explain::edit::Edit;
use crate::explain::job::explain;
use crate::explain::left_to_slurm;
use crate::model::{JobId, Plan, State};
use crate::report::explanation::ExplanationView;

#[derive(clap::Args)]
pub struct Arguments {
    /// A job id, such as 101, 101+1 or 55_3
    job: JobId,

    #[command(flatten)]
    source: SourceOptions,

    #[command(flatten)]
    state: StateOption,

    #[command(flatten)]
    history: HistoryOptions,

    #[command(flatten)]
    format: FormatOption,
}

pub fn run(arguments: Arguments, out: &mut Output) -> Outcome {
    let (loaded, basis) = arguments.source.load(arguments.state.directory.as_deref())?;
    let cluster = &loaded.cluster;
    let input = CycleInput { cluster, policy: &basis.policy, ledger: &basis.ledger, now: loaded.now };
    let mut explanation =
        explain(&input, arguments.job, &mut timer(cluster.settings.backfill.max_time, cluster.jobs.len()))?;
    if let Some(waiting) = explanation.waiting.as_ref().filter(|_| basis.is_enforced) {
        explanation.plan.notes.extend(left_to_slurm::note([&waiting.entry]));
    }
    let entry = explanation.waiting.as_ref().map(|waiting| &waiting.entry);
    let waits = entry.is_some_and(|entry| matches!(entry.state, State::Planned | State::Deferred));
    let found = arguments.history.find(&arguments.source, &loaded, waits)?;
    // The explanation's plan ends at its job, but the jobs behind it may be backfilled before it.
    let whole = found.history.as_ref().and(entry).map(|_| run_cycle(&loaded, &basis).0);
    let estimates = found.estimate(&loaded, &whole.unwrap_or(Plan { now: loaded.now, ..Plan::default() }));
    let known = found.history.as_ref().zip(entry);
    let ample = known.and_then(|(history, entry)| {
        let ample = ample_limit(history, cluster, &cluster.jobs[entry.job], loaded.now)?;
        Some(AmpleLimit { start: earlier_start(&input, entry, &Edit::TimeLimit(ample.enough)), ..ample })
    });
    let clock = |time| loaded.zone.format(time);
    let view = ExplanationView::new(cluster, &explanation, &clock).with_history(&estimates, ample);
    Ok(if arguments.format.json { out.json(&view.json()) } else { view.write_prose(out, out.colour) }?)
}
