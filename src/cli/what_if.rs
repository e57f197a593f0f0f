//! The what-if options of `hetplan plan`. They touch neither the store nor the cluster.

use std::path::{Path, PathBuf};

use super::operating::caller;
use super::options::SourceOptions;
use super::output::{Outcome, Output, save, tell};
use super::plan::cycle;
use super::planning::{ledger_of_run, warn_if_overtaken};
use crate::explain::what_if;
use crate::model::{JobId, Ledger, Plan, State, Stop};
use crate::problem::{Problem, Result};
use crate::report::plan::{Filter, PlanView};
use crate::report::what_if::WhatIfView;
use crate::slurm::sbatch::{self, Submission, Submitter};
use crate::slurm::{self, Loaded, Source};
use crate::store::Store;

#[derive(clap::Args)]
#[command(next_help_heading = "What if (each may be repeated; nothing is changed or stored)")]
pub struct WhatIfOptions {
    /// Add a job with these options, with : between the components of a hetjob
    #[arg(long, value_name = "SBATCH OPTIONS", allow_hyphen_values = true)]
    submit: Vec<String>,

    /// Add the job of this script's #SBATCH lines
    #[arg(long, value_name = "FILE")]
    submit_script: Vec<PathBuf>,

    /// Drain these nodes
    #[arg(long, value_name = "NODES")]
    drain: Vec<String>,

    /// Cancel these jobs, pending or running
    #[arg(long, value_name = "JOB", value_delimiter = ',')]
    cancel: Vec<JobId>,

    /// Set a key of slurm.conf, or an option such as bf_window
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

/// A cluster with its plan.
pub struct Side {
    pub loaded: Loaded,
    plan: Plan,
}

/// The plain plan, and the one with the changes.
pub struct Imagined {
    before: Side,
    pub after: Side,
    submitted: Vec<JobId>,
    /// The options that made the changes.
    asked: String,
}

impl WhatIfOptions {
    pub fn is_asked(&self) -> bool {
        !self.spelt().is_empty()
    }

    fn spelt(&self) -> Vec<String> {
        let Self { submit, submit_script, drain, cancel, set } = self;
        let mut all: Vec<String> = submit.iter().map(|options| format!("--submit '{options}'")).collect();
        all.extend(submit_script.iter().map(|path| format!("--submit-script {}", path.display())));
        all.extend(drain.iter().map(|nodes| format!("--drain {nodes}")));
        all.extend(cancel.iter().map(|job| format!("--cancel {job}")));
        all.extend(set.iter().map(|setting| format!("--set {setting}")));
        all
    }

    pub fn imagine(&self, source: &SourceOptions, state: Option<&Path>) -> Result<Imagined> {
        let by_options = self.submit.iter().map(|text| Submission::from_command_line(text));
        let by_script = self.submit_script.iter().map(|path| Submission::from_script(path));
        let submissions = by_options.chain(by_script).collect::<Result<Vec<_>>>()?;
        let (mut plain, mut changed) =
            slurm::load_both_ways(&Source { overrides: self.set.clone(), ..source.source() })?;
        for loaded in [&mut plain, &mut changed] {
            crate::enforce::Footprint::take_from(&mut loaded.cluster);
        }
        tell(changed.warnings.iter().chain(submissions.iter().flat_map(|submission| &submission.warnings)));
        what_if::follow_preempt_mode(&mut changed.cluster, &plain.cluster.settings);
        let submitted =
            submissions.iter().map(|submission| submit(submission, &mut changed)).collect::<Result<_>>()?;
        self.drain_and_cancel(&mut changed)?;
        let ledger = match state {
            Some(folder) => Store::read(folder, plain.cluster.settings.cluster_name.as_deref())?,
            None => ledger_of_run(&plain, source),
        };
        warn_if_overtaken(&plain, &ledger, source);
        let (before, after) = (Side::of(plain, &ledger), Side::of(changed, &ledger));
        let imagined = Imagined { before, after, submitted, asked: self.spelt().join(" ") };
        Ok(if imagined.stops_short() { imagined.deepened(&ledger) } else { imagined })
    }

    fn drain_and_cancel(&self, Loaded { cluster, .. }: &mut Loaded) -> Result<()> {
        for list in &self.drain {
            let nodes = sbatch::nodes_named(cluster, list)
                .map_err(|cause| Problem::error(format!("--drain: {cause}")))?;
            what_if::drain(cluster, &nodes);
        }
        for &job in &self.cancel {
            if !what_if::cancel(cluster, job) {
                let problem = Problem::error(format!("--cancel: no job {job} is pending or running"));
                return Err(problem.hint("name each job once, as squeue shows it"));
            }
        }
        Ok(())
    }
}

fn submit(submission: &Submission, Loaded { cluster, now, zone, .. }: &mut Loaded) -> Result<JobId> {
    let user = caller().unwrap_or_else(|| "nobody".to_owned());
    let (job, assumed) = submission.job(&Submitter { cluster, user: &user, now: *now, zone })?;
    let id = job.id;
    cluster.jobs.push(job);
    cluster.notes.push(assumed);
    Ok(id)
}

impl Side {
    fn of(loaded: Loaded, ledger: &Ledger) -> Self {
        Self { plan: cycle(&loaded, ledger).0, loaded }
    }
}

impl Imagined {
    /// Whether the conf's `bf_max_job_test` ends the cycle before a new job. One that `--set` gave stands.
    fn stops_short(&self) -> bool {
        let depth = |side: &Side| side.loaded.cluster.settings.backfill.max_job_test;
        let mut entries = self.after.plan.entries.iter();
        self.after.plan.stopped_by == Some(Stop::MaxJobTest)
            && depth(&self.before) == depth(&self.after)
            && entries.any(|entry| entry.state == State::Deferred && self.submitted.contains(&entry.id))
    }

    fn deepened(self, ledger: &Ledger) -> Self {
        let [before, after] = [self.before, self.after].map(|Side { mut loaded, .. }| {
            loaded.cluster.settings.backfill.max_job_test = u32::MAX;
            loaded.cluster.notes.push("Both plans go beyond bf_max_job_test, to reach the new job.".into());
            Side::of(loaded, ledger)
        });
        Self { before, after, ..self }
    }

    pub fn show(&self, filter: &Filter, report: Option<&Path>, json: bool, out: &mut Output) -> Outcome {
        let Loaded { zone, now, .. } = &self.after.loaded;
        let clock = |time| zone.format(time);
        let [before, after] = [&self.before, &self.after]
            .map(|side| PlanView::new(&side.loaded.cluster, &side.plan, &clock).filtered(filter));
        if let Some(path) = report {
            save(path, after.page(zone.utc_offset(*now), Some(&self.asked)))?;
        }
        let view = WhatIfView::new(&before, &after, &self.submitted);
        Ok(if json { out.json(&view.json()) } else { view.write(out, out.colour) }?)
    }
}
