//! `hetplan plan`.

use std::path::PathBuf;

use super::options::{FormatOption, SourceOptions, StateOption};
use super::output::{Outcome, Output, check_outputs, save};
use super::planning::{discard, ledger_of_run, run_cycle, warn_if_stale};
use super::what_if::WhatIfOptions;
use crate::model::{Cluster, JobId, Ledger};
use crate::problem::{Problem, Result};
use crate::report::plan::{EntryFilter, PlanView};
use crate::store::Store;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    source: SourceOptions,

    #[command(flatten)]
    state: StateOption,

    #[command(flatten)]
    format: FormatOption,

    /// Also write the plan as a self-contained HTML report
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,

    #[command(flatten)]
    filter: FilterOptions,

    #[command(flatten)]
    what_if: WhatIfOptions,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Filters (the whole queue is planned all the same)")]
struct FilterOptions {
    /// Show only these users' jobs
    #[arg(short, long = "user", value_name = "LIST", value_delimiter = ',')]
    users: Vec<String>,

    /// Show only the jobs in these partitions
    #[arg(short, long = "partition", value_name = "LIST", value_delimiter = ',')]
    partitions: Vec<String>,

    /// Show only these jobs
    #[arg(short, long = "job", alias = "jobs", value_name = "LIST", value_delimiter = ',')]
    jobs: Vec<JobId>,
}

pub fn run(arguments: Arguments, out: &mut Output) -> Outcome {
    check_outputs(&arguments.report, arguments.source.snapshots.iter().chain(&arguments.source.conf.file))?;
    if arguments.what_if.is_asked() {
        let plans = arguments.what_if.plan_what_if(&arguments.source, arguments.state.folder.as_deref())?;
        let filter = arguments.filter.checked_against(&plans.after.loaded.cluster)?;
        return plans.show(&filter, arguments.report.as_deref(), arguments.format.json, out);
    }
    let loaded = arguments.source.load()?;
    let filter = arguments.filter.checked_against(&loaded.cluster)?;
    let plan_from = |ledger: &Ledger| {
        warn_if_stale(&loaded, ledger, &arguments.source);
        run_cycle(&loaded, ledger)
    };
    let plan = match &arguments.state.folder {
        Some(folder) => {
            let cluster_name = loaded.cluster.settings.cluster_name.as_deref();
            Store::update(folder, cluster_name, plan_from)?
        }
        None => plan_from(&ledger_of_run(&loaded, &arguments.source)).0,
    };
    let clock = |time| loaded.zone.format(time);
    let view = PlanView::new(&loaded.cluster, &plan, &clock).filtered(&filter);
    if let Some(path) = &arguments.report {
        save(path, view.page(loaded.zone.utc_offset(loaded.now), None))?;
    }
    if arguments.format.json {
        out.json(&view.json())?;
    } else {
        view.write_table(out, out.colour)?;
    }
    discard((loaded, plan));
    Ok(())
}

impl FilterOptions {
    /// A misspelt partition would look like an empty queue.
    fn checked_against(self, cluster: &Cluster) -> Result<EntryFilter> {
        let Self { users, partitions, jobs } = self;
        let components = cluster.jobs.iter().flat_map(|job| &job.components);
        let is_known = |name: &String| {
            cluster.partition(name).is_some()
                || components.clone().any(|component| component.partitions.contains(name))
        };
        if let Some(unknown) = partitions.iter().find(|name| !is_known(name)) {
            let names: Vec<&str> = cluster.partitions.iter().map(|known| known.name.as_str()).collect();
            let problem = Problem::error(format!("there is no partition {unknown:?}"));
            return Err(problem.hint(format!("the partitions are {}", names.join(", "))));
        }
        Ok(EntryFilter { users, partitions, jobs })
    }
}
