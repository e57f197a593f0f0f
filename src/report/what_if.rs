//! What moves against the plain plan, as text and as JSON.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::names::state_name;
use super::plan::PlanView;
use super::text::{self, Colour, Table, safe};
use crate::explain::what_if::{Comparison, Move, Shift};
use crate::explain::words::count;
use crate::model::{Entry, Eviction, JobId, NodeSet, nodes_of};
use crate::slurm::units::format_duration;

pub struct WhatIfView<'a> {
    /// The plan with the changes. Both plans have its nodes.
    after: &'a PlanView<'a>,
    comparison: Comparison<'a>,
    submitted: &'a [JobId],
}

impl<'a> WhatIfView<'a> {
    /// A move is shown when either view shows its job.
    pub fn new(before: &PlanView<'a>, after: &'a PlanView<'a>, submitted: &'a [JobId]) -> Self {
        let shown: std::collections::BTreeSet<JobId> =
            before.entries.iter().chain(&after.entries).map(|entry| entry.id).collect();
        let mut comparison = Comparison::of(before.plan, after.plan);
        comparison.moves.retain(|moved| shown.contains(&moved.entry().id));
        Self { after, comparison, submitted }
    }

    /// The plan with the changes, then what moves.
    pub fn write(&self, out: &mut impl Write, colour: Colour) -> io::Result<()> {
        self.after.write_table(out, colour)?;
        let Comparison { moves, evicted, spared } = &self.comparison;
        if moves.is_empty() && evicted.is_empty() && spared.is_empty() {
            return writeln!(out, "\n{}", colour.paint(text::BOLD, "Nothing differs from the current plan."));
        }
        writeln!(out, "\n{}", colour.paint(text::BOLD, "Compared with the current plan:"))?;
        let (elsewhere, listed): (Vec<_>, Vec<_>) =
            moves.iter().partition(|moved| moved.shift == Shift::Elsewhere);
        if !listed.is_empty() {
            self.table(&listed).write(out, colour)?;
        }
        if !elsewhere.is_empty() {
            writeln!(out, "Same start on other nodes: {}", count(elsewhere.len(), "job"))?;
        }
        for (title, victims) in [("Newly preempted", evicted), ("No longer preempted", spared)] {
            let named = victims.iter().map(|victim| format!("{} ({})", victim.run.job, safe(&victim.user)));
            if !victims.is_empty() {
                writeln!(out, "{title}: {}", named.collect::<Vec<_>>().join(", "))?;
            }
        }
        Ok(())
    }

    fn table(&self, moves: &[&Move]) -> Table {
        let mut table = Table::new(&[">JOBID", "USER", "CHANGE", "BEFORE", "AFTER", "SCHEDNODES"]);
        for moved in moves {
            let (style, change) = match moved.shift {
                Shift::Earlier(gain) => (text::GOOD, format!("{} earlier", format_duration(gain))),
                Shift::Later(delay) => (text::BAD, format!("{} later", format_duration(delay))),
                Shift::GainsStart => (text::GOOD, "gets a start".into()),
                Shift::LosesStart => (text::BAD, "loses its start".into()),
                Shift::Changed if self.when(moved.before) == self.when(moved.after) => {
                    (text::PLAIN, "other victims".into())
                }
                other => (text::PLAIN, shift_name(other).into()),
            };
            let entry = moved.entry();
            // Jobs are only ever added at the end, so an index of the plain plan holds here too.
            let user = self.after.cluster.jobs[entry.job].user.clone();
            let nodes = moved.after.and_then(|entry| self.nodes(entry)).unwrap_or_else(|| "-".into());
            table.row(
                style,
                [entry.label(), user, change, self.when(moved.before), self.when(moved.after), nodes],
            );
        }
        table
    }

    fn when(&self, entry: Option<&Entry>) -> String {
        let Some(entry) = entry else { return "-".into() };
        let start = entry.start().map(|start| format!(" {}", (self.after.clock)(start)));
        format!("{}{}", state_name(entry.state), start.unwrap_or_default())
    }

    fn nodes(&self, entry: &Entry) -> Option<String> {
        let placements = entry.slot.as_ref()?.placements.iter();
        Some(self.after.hostlist(&placements.fold(NodeSet::new(), |all, at| all | nodes_of(&at.allocation))))
    }

    /// The JSON of the plan with the changes, and `what_if` beside its fields.
    pub fn json(&self) -> impl serde::Serialize {
        #[derive(serde::Serialize)]
        struct Document<Plan> {
            #[serde(flatten)]
            plan: Plan,
            what_if: Value,
        }
        let ids = |victims: &[&Eviction]| {
            victims.iter().map(|victim| victim.run.job.to_string()).collect::<Vec<_>>()
        };
        let what_if = json!({
            "submitted": self.submitted.iter().map(JobId::to_string).collect::<Vec<_>>(),
            "moves": self.comparison.moves.iter().map(|moved| self.move_json(moved)).collect::<Vec<_>>(),
            "evicted": ids(&self.comparison.evicted),
            "spared": ids(&self.comparison.spared),
        });
        Document { plan: self.after.json(), what_if }
    }

    fn move_json(&self, moved: &Move) -> Value {
        let side = |entry: &Entry| json!({"state": state_name(entry.state), "start": entry.start(), "nodes": self.nodes(entry)});
        json!({
            "id": moved.entry().label(),
            "change": shift_name(moved.shift),
            "before": moved.before.map(side),
            "after": moved.after.map(side),
        })
    }
}

fn shift_name(shift: Shift) -> &'static str {
    match shift {
        Shift::Added => "added",
        Shift::Removed => "removed",
        Shift::GainsStart => "gains_start",
        Shift::LosesStart => "loses_start",
        Shift::Earlier(_) => "earlier",
        Shift::Later(_) => "later",
        Shift::Changed => "changed",
        Shift::Elsewhere => "elsewhere",
    }
}
