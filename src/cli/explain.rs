//! `hetplan explain`.

use super::options::{FormatOption, SourceOptions, StateOption};
use super::output::{Outcome, Output};
use super::planning::{ledger_of_run, timer, warn_if_overtaken};
use crate::explain::job::{Situation, explain};
use crate::model::{JobId, Policy};
use crate::report::explanation::ExplanationView;
use crate::store::Store;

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
    let ledger = match &arguments.state.folder {
        Some(folder) => Store::read(folder, cluster.settings.cluster_name.as_deref())?,
        None => ledger_of_run(&loaded, &arguments.source),
    };
    warn_if_overtaken(&loaded, &ledger, &arguments.source);
    let situation = Situation { cluster, policy: &Policy::default(), ledger: &ledger, now: loaded.now };
    let explanation = explain(
        &situation,
        arguments.job,
        &mut timer(cluster.settings.backfill.max_time, cluster.jobs.len()),
    )?;
    let clock = |time| loaded.zone.format(time);
    let view = ExplanationView::new(cluster, &explanation, &clock);
    Ok(if arguments.format.json { out.json(&view.json()) } else { view.write_prose(out, out.colour) }?)
}
