//! How a what-if plan differs from the current plan, as text and as JSON.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::plan::PlanView;
use super::text::{self, Colour, Table, safe};
use crate::explain::what_if::{DiffKind, JobDiff, PlanDiff};
use crate::explain::words::count;
use crate::model::{Entry, Eviction, JobId};
use crate::slurm::units::format_duration;

/// A what-if plan and its differences, ready to be rendered.
pub struct WhatIfView<'a> {
    /// The plan with the changes. Its cluster has the same nodes as the current one.
    after: &'a PlanView<'a>,
    diff: PlanDiff<'a>,
    submitted: &'a [JobId],
}

impl<'a> WhatIfView<'a> {
    /// A job's difference is shown if either view shows the job.
    pub fn new(before: &PlanView<'a>, after: &'a PlanView<'a>, submitted: &'a [JobId]) -> Self {
        let shown: std::collections::BTreeSet<JobId> =
            before.entries.iter().chain(&after.entries).map(|entry| entry.id).collect();
        let mut diff = PlanDiff::of(before.plan, after.plan);
        diff.jobs.retain(|job_diff| shown.contains(&job_diff.entry().id));
        Self { after, diff, submitted }
    }

    /// Writes the plan with the changes, then the differences.
    pub fn write(&self, out: &mut impl Write, colour: Colour) -> io::Result<()> {
        self.after.write_table(out, colour)?;
        let PlanDiff { jobs, new_victims, former_victims } = &self.diff;
        if jobs.is_empty() && new_victims.is_empty() && former_victims.is_empty() {
            return writeln!(out, "\n{}", colour.paint(text::BOLD, "Nothing differs from the current plan."));
        }
        writeln!(out, "\n{}", colour.paint(text::BOLD, "Compared with the current plan:"))?;
        let (elsewhere, listed): (Vec<_>, Vec<_>) =
            jobs.iter().partition(|job_diff| job_diff.kind == DiffKind::Elsewhere);
        if !listed.is_empty() {
            self.table(&listed).write(out, colour)?;
        }
        if !elsewhere.is_empty() {
            writeln!(out, "Same start on other nodes: {}", count(elsewhere.len(), "job"))?;
        }
        // An array has several entries, and starts with the first.
        let first_of = |id: &JobId| self.after.entries.iter().find(|entry| entry.id.number == id.number);
        for entry in self.submitted.iter().filter_map(first_of) {
            if let Some(sentence) = self.after.likely_sentence(entry) {
                writeln!(out, "Job {} is new. {sentence}", entry.label())?;
            }
        }
        for (title, victims) in [("Newly preempted", new_victims), ("No longer preempted", former_victims)] {
            let named = victims.iter().map(|victim| format!("{} ({})", victim.run.job, safe(&victim.user)));
            if !victims.is_empty() {
                writeln!(out, "{title}: {}", named.collect::<Vec<_>>().join(", "))?;
            }
        }
        Ok(())
    }

    fn table(&self, jobs: &[&JobDiff]) -> Table {
        let mut table = Table::new(&[">JOBID", "USER", "CHANGE", "BEFORE", "AFTER", "SCHEDNODES"]);
        for job_diff in jobs {
            let (style, change) = match job_diff.kind {
                DiffKind::Earlier(gain) => (text::GOOD, format!("{} earlier", format_duration(gain))),
                DiffKind::Later(delay) => (text::BAD, format!("{} later", format_duration(delay))),
                DiffKind::GainsStart => (text::GOOD, "gets a start".into()),
                DiffKind::LosesStart => (text::BAD, "loses its start".into()),
                DiffKind::Changed if self.when(job_diff.before) == self.when(job_diff.after) => {
                    (text::PLAIN, "other victims".into())
                }
                other => (text::PLAIN, other.to_string()),
            };
            let entry = job_diff.entry();
            // Jobs are only added at the end, so an index from the current plan is valid here too.
            let user = self.after.cluster.jobs[entry.job].user.clone();
            let nodes = job_diff.after.and_then(|entry| self.nodes(entry)).unwrap_or_else(|| "-".into());
            let [before, after] = [job_diff.before, job_diff.after].map(|entry| self.when(entry));
            table.row(style, [entry.label(), user, change, before, after, nodes]);
        }
        table
    }

    fn when(&self, entry: Option<&Entry>) -> String {
        let Some(entry) = entry else { return "-".into() };
        let start = entry.start().map(|start| format!(" {}", (self.after.clock)(start)));
        format!("{}{}", entry.state, start.unwrap_or_default())
    }

    fn nodes(&self, entry: &Entry) -> Option<String> {
        entry.slot.as_ref().map(|slot| self.after.planned_nodes(slot))
    }

    /// The JSON of the plan with the changes, and `what_if` beside its fields.
    pub fn json(&self) -> impl serde::Serialize {
        #[derive(serde::Serialize)]
        struct WhatIfJson<Plan> {
            #[serde(flatten)]
            plan: Plan,
            what_if: Value,
        }
        let ids = |victims: &[&Eviction]| {
            victims.iter().map(|victim| victim.run.job.to_string()).collect::<Vec<_>>()
        };
        let what_if = json!({
            "submitted": self.submitted.iter().map(JobId::to_string).collect::<Vec<_>>(),
            "moves": self.diff.jobs.iter().map(|job_diff| self.job_json(job_diff)).collect::<Vec<_>>(),
            "evicted": ids(&self.diff.new_victims),
            "spared": ids(&self.diff.former_victims),
        });
        WhatIfJson { plan: self.after.json(), what_if }
    }

    fn job_json(&self, job_diff: &JobDiff) -> Value {
        let side = |entry: &Entry| json!({"state": entry.state.to_string(), "start": entry.start(), "nodes": self.nodes(entry)});
        json!({
            "id": job_diff.entry().label(),
            "change": job_diff.kind.to_string(),
            "before": job_diff.before.map(side),
            "after": job_diff.after.map(side),
        })
    }
}
