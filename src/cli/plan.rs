//! `hetplan plan`.

use std::path::PathBuf;

use super::likely::HistoryOptions;
use super::options::{FormatOption, SourceOptions, StateOption};
use super::output::{Outcome, Output, check_outputs, save};
use super::planning::{discard, run_cycle};
use super::what_if::{PlannedCluster, WhatIfOptions};
use crate::report::plan::{EntryFilter, PlanView};
use crate::store::Store;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    source: SourceOptions,

    #[command(flatten)]
    state: StateOption,

    #[command(flatten)]
    history: HistoryOptions,

    #[command(flatten)]
    format: FormatOption,

    /// Also write the plan as a self-contained HTML report
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,

    #[command(flatten)]
    filter: EntryFilter,

    #[command(flatten)]
    what_if: WhatIfOptions,
}

pub fn run(arguments: Arguments, out: &mut Output) -> Outcome {
    let Arguments { source, history, .. } = &arguments;
    check_outputs(&arguments.report, source.snapshots.iter().chain(&source.conf.file).chain(&history.dump))?;
    if arguments.what_if.is_asked() {
        let plans =
            arguments.what_if.plan_what_if(&arguments.source, arguments.state.directory.as_deref())?;
        arguments.filter.check(&plans.after.loaded.cluster)?;
        let PlannedCluster { loaded, plan, .. } = &plans.after;
        let estimates = history.find_for(source, loaded, plan)?.estimate(loaded, plan);
        return plans.show(
            &estimates,
            &arguments.filter,
            arguments.report.as_deref(),
            arguments.format.json,
            out,
        );
    }
    let (loaded, basis) = arguments.source.load(arguments.state.directory.as_deref())?;
    arguments.filter.check(&loaded.cluster)?;
    let plan = match &arguments.state.directory {
        Some(directory) => {
            let cluster_name = loaded.cluster.settings.cluster_name.as_deref();
            Store::update(directory, cluster_name, |ledger| run_cycle(&loaded, &basis.with_ledger(ledger)))?
        }
        None => run_cycle(&loaded, &basis).0,
    };
    let found = history.find_for_shown(source, &loaded, &plan, &arguments.filter)?;
    let estimates = found.estimate(&loaded, &plan);
    let clock = |time| loaded.zone.format(time);
    let view =
        PlanView::new(&loaded.cluster, &plan, &clock).filtered(&arguments.filter).with_estimates(&estimates);
    if let Some(path) = &arguments.report {
        save(path, view.page(loaded.zone.utc_offset(loaded.now), None))?;
    }
    if arguments.format.json {
        out.json(&view.json())?;
    } else {
        view.write_table(out, out.colour)?;
    }
    discard((loaded, plan, found));
    Ok(())
}
