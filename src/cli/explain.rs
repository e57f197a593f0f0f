//! `hetplan explain`.

use super::options::{FormatOption, SourceOptions, StateOption};
use super::output::{Outcome, Output};
use super::planning::{read_ledger, timer};
use crate::explain::cycle_input::CycleInput;
use crate::explain::job::explain;
use crate::model::{JobId, Policy};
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
    format: FormatOption,
}

pub fn run(arguments: Arguments, out: &mut Output) -> Outcome {
    let loaded = arguments.source.load()?;
    let cluster = &loaded.cluster;
    let ledger = read_ledger(&loaded, &arguments.source, arguments.state.directory.as_deref())?;
    let input = CycleInput { cluster, policy: &Policy::default(), ledger: &ledger, now: loaded.now };
    let explanation =
        explain(&input, arguments.job, &mut timer(cluster.settings.backfill.max_time, cluster.jobs.len()))?;
    let clock = |time| loaded.zone.format(time);
    let view = ExplanationView::new(cluster, &explanation, &clock);
    Ok(if arguments.format.json { out.json(&view.json()) } else { view.write_prose(out, out.colour) }?)
}
