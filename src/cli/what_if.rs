//! The what-if options of `hetplan plan`. They change neither the state directory nor the cluster.

use std::path::{Path, PathBuf};

use super::enforcer;
use super::operating::caller;
use super::options::SourceOptions;
use super::output::{Outcome, Output, save, tell};
use super::planning::{Basis, run_cycle, warn_if_stale};
use crate::estimate::Estimates;
use crate::explain::what_if;
use crate::model::{JobId, Plan, State, Stop};
use crate::problem::{Problem, Result};
use crate::report::plan::{EntryFilter, PlanView};
use crate::report::what_if::WhatIfView;
use crate::slurm::sbatch::{self, Submission, Submitter};
use crate::slurm::{self, Loaded, Source};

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
pub struct PlannedCluster {
    pub loaded: Loaded,
    basis: Basis,
    pub plan: Plan,
}

/// The current plan, and the plan with the changes.
pub struct WhatIf {
    before: PlannedCluster,
    pub after: PlannedCluster,
    submitted: Vec<JobId>,
    /// The options that made the changes.
    asked: String,
}

impl WhatIfOptions {
    pub fn is_asked(&self) -> bool {
        !self.as_arguments().is_empty()
    }

    fn as_arguments(&self) -> Vec<String> {
        let Self { submit, submit_script, drain, cancel, set } = self;
        let mut all: Vec<String> = submit.iter().map(|options| format!("--submit '{options}'")).collect();
        all.extend(submit_script.iter().map(|path| format!("--submit-script {}", path.display())));
        all.extend(drain.iter().map(|nodes| format!("--drain {nodes}")));
        all.extend(cancel.iter().map(|job| format!("--cancel {job}")));
        all.extend(set.iter().map(|setting| format!("--set {setting}")));
        all
    }

    pub fn plan_what_if(&self, source: &SourceOptions, state: Option<&Path>) -> Result<WhatIf> {
        let by_options = self.submit.iter().map(|text| Submission::from_command_line(text));
        let by_script = self.submit_script.iter().map(|path| Submission::from_script(path));
        let submissions = by_options.chain(by_script).collect::<Result<Vec<_>>>()?;
        let (mut current, mut changed) =
            slurm::load_both_ways(&Source { overrides: self.set.clone(), ..source.source() })?;
        let (outlook, ledger) = enforcer::look_up(&mut current, source, state)?;
        // The changed cluster needs the same notes and reservations, but starts from today's commitments.
        enforcer::look_up(&mut changed, source, state)?;
        tell(changed.warnings.iter().chain(submissions.iter().flat_map(|submission| &submission.warnings)));
        what_if::follow_preempt_mode(&mut changed.cluster, &current.cluster.settings);
        let submitted =
            submissions.iter().map(|submission| submit(submission, &mut changed)).collect::<Result<_>>()?;
        self.drain_and_cancel(&mut changed)?;
        warn_if_stale(&current, &ledger, source);
        let [before, after] = [current, changed].map(|mut loaded| {
            let basis = Basis::new(&mut loaded, &outlook, ledger.clone());
            PlannedCluster::of(loaded, basis)
        });
        let plans = WhatIf { before, after, submitted, asked: self.as_arguments().join(" ") };
        Ok(if plans.stops_short() { plans.deepened() } else { plans })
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

impl PlannedCluster {
    fn of(loaded: Loaded, basis: Basis) -> Self {
        Self { plan: run_cycle(&loaded, &basis).0, basis, loaded }
    }
}

impl WhatIf {
    /// Whether slurm.conf's `bf_max_job_test` ends the cycle before a submitted job. A value from `--set` is
    /// respected.
    fn stops_short(&self) -> bool {
        let depth = |side: &PlannedCluster| side.loaded.cluster.settings.backfill.max_job_test;
        let mut entries = self.after.plan.entries.iter();
        self.after.plan.stopped_by == Some(Stop::MaxJobTest)
            && depth(&self.before) == depth(&self.after)
            && entries.any(|entry| entry.state == State::Deferred && self.submitted.contains(&entry.id))
    }

    fn deepened(self) -> Self {
        let [before, after] =
            [self.before, self.after].map(|PlannedCluster { mut loaded, basis, .. }| {
                loaded.cluster.settings.backfill.max_job_test = u32::MAX;
                loaded
                    .cluster
                    .notes
                    .push("Both plans go beyond bf_max_job_test, to reach the new job.".into());
                PlannedCluster::of(loaded, basis)
            });
        Self { before, after, ..self }
    }

    pub fn show(
        &self,
        estimates: &Estimates,
        filter: &EntryFilter,
        report: Option<&Path>,
        json: bool,
        out: &mut Output,
    ) -> Outcome {
        let Loaded { zone, now, .. } = &self.after.loaded;
        let clock = |time| zone.format(time);
        let [before, after] = [&self.before, &self.after]
            .map(|side| PlanView::new(&side.loaded.cluster, &side.plan, &clock).filtered(filter));
        let after = after.with_estimates(estimates);
        if let Some(path) = report {
            save(path, after.page(zone.utc_offset(*now), Some(&self.asked)))?;
        }
        let view = WhatIfView::new(&before, &after, &self.submitted);
        Ok(if json { out.json(&view.json()) } else { view.write(out, out.colour) }?)
    }
}
