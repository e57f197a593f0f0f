//! A plan as text: commitments and their victims, the queue as `squeue --start` has it, a summary.

use std::io::{self, Write};

use anstyle::Style;

use super::view::PlanView;
use crate::explain::reason::FULL_LIMITS;
use crate::hostlist;
use crate::model::{Entry, NodeSet, Slot, State, nodes_of};
use crate::report::text::{self, Colour, Table, safe};

/// Longer job names are cut, as `squeue` cuts them. JSON has them whole.
const LONGEST_NAME: usize = 16;
/// The columns of likely starts come after `START_TIME`.
const LIKELY_AT: usize = 6;

impl<'a> PlanView<'a> {
    pub fn write_table(&self, out: &mut impl Write, colour: Colour) -> io::Result<()> {
        for change in self.changes() {
            writeln!(out, "{}\n", colour.paint(text::NOTICE, safe(&change.message)))?;
        }
        for entry in &self.entries {
            if let Some(slot) = entry.slot.as_ref().filter(|slot| !slot.victims.is_empty()) {
                writeln!(out, "{}", colour.paint(text::BOLD, safe(&self.headline(entry, slot))))?;
                self.victim_table(entry).write(out, colour)?;
                writeln!(out)?;
            }
        }
        if !self.entries.is_empty() {
            self.queue_table().write(out, colour)?;
            writeln!(out)?;
        }
        let has_later_starts = self.entries.iter().any(|entry| entry.state == State::Planned);
        let caveat = match self.has_likely_starts() {
            true => Some(
                "START_TIME assumes that jobs run for their full time limits. Nine jobs in ten start by LIKELY_BY.",
            ),
            false => {
                has_later_starts.then_some("Later starts assume that jobs run for their full time limits.")
            }
        };
        for note in self.notes().chain(caveat) {
            writeln!(out, "{} {}", colour.paint(text::NOTICE, "note:"), safe(note))?;
        }
        writeln!(out, "{}", self.summary())
    }

    fn has_likely_starts(&self) -> bool {
        self.entries.iter().any(|entry| self.likely(entry).is_some())
    }

    fn headline(&self, entry: &Entry, slot: &Slot) -> String {
        let (id, nodes, start) = (entry.label(), self.planned_nodes(slot), (self.clock)(slot.start));
        let deadline =
            slot.deadline.map(|deadline| format!(" (commitment timeout {})", (self.clock)(deadline)));
        format!("Job {id} takes {nodes} at {start}{}, and preempts:", deadline.unwrap_or_default())
    }

    fn victim_table(&self, entry: &'a Entry) -> Table {
        let titles = [">VICTIM", "USER", ">CPUS", ">GPUS", "NODELIST", "ACTION", "STAGE", "MESSAGE"];
        let mut table = Table::new(&titles);
        for victim in self.victims(entry) {
            let cells = [
                victim.run.job.to_string(),
                victim.user.clone(),
                victim.cpus.to_string(),
                victim.gpus.to_string(),
                hostlist::fold(victim.nodes.iter().map(String::as_str)),
                victim.action.to_string(),
                victim.stage.to_string(),
                victim.message.clone(),
            ];
            table.row(text::BAD, cells);
        }
        table
    }

    fn queue_table(&self) -> Table {
        let mut titles = vec![
            ">JOBID",
            "PARTITION",
            "NAME",
            "USER",
            "STATE",
            "START_TIME",
            ">NODES",
            "SCHEDNODES",
            "REASON",
        ];
        let has_likely = self.has_likely_starts();
        titles.splice(LIKELY_AT..LIKELY_AT, ["LIKELY_START", "LIKELY_BY"].into_iter().filter(|_| has_likely));
        let mut table = Table::new(&titles);
        for entry in &self.entries {
            for offset in 0..self.cluster.jobs[entry.job].components.len() {
                let mut row = self.queue_row(entry, offset).to_vec();
                if has_likely {
                    let times = self.likely(entry).map(|likely| [likely.start, likely.by].map(self.clock));
                    row.splice(LIKELY_AT..LIKELY_AT, times.unwrap_or_else(|| ["N/A"; 2].map(String::from)));
                }
                table.row(style_of(entry.state), row);
            }
        }
        table
    }

    /// A hetjob has a row for each component, and its reason on the first.
    fn queue_row(&self, entry: &Entry, offset: usize) -> [String; 9] {
        let job = &self.cluster.jobs[entry.job];
        let component = &job.components[offset];
        let placement = entry.slot.as_ref().and_then(|slot| slot.placements.get(offset));
        let partition = placement.map(|placement| self.cluster.partitions[placement.partition].name.clone());
        let nodes = placement.map(|placement| nodes_of(&placement.allocation));
        [
            if job.is_hetjob() { format!("{}+{offset}", entry.id) } else { entry.label() },
            partition.unwrap_or_else(|| component.partitions.join(",")),
            shortened(&job.name),
            job.user.clone(),
            entry.state.to_string(),
            entry.start().map_or_else(|| "N/A".into(), self.clock),
            nodes.as_ref().map_or(component.request.min_nodes.into(), NodeSet::len).to_string(),
            nodes.map_or_else(|| "-".into(), |nodes| self.hostlist(&nodes)),
            if offset == 0 { without_caveat(self.reason(entry)) } else { String::new() },
        ]
    }
}

/// Removes the caveat about time limits, which the table prints once below its rows.
fn without_caveat(mut reason: String) -> String {
    let mut commas = reason.match_indices(',').map(|(at, _)| at);
    if let Some(at) = commas.find(|&at| reason[at..].starts_with(FULL_LIMITS)) {
        reason.replace_range(at..at + FULL_LIMITS.len(), "");
    }
    reason
}

fn shortened(name: &str) -> String {
    match name.chars().nth(LONGEST_NAME) {
        Some(_) => name.chars().take(LONGEST_NAME - 1).chain(['+']).collect(),
        None => name.to_owned(),
    }
}

fn style_of(state: State) -> Style {
    match state {
        State::Start => text::GOOD,
        State::Preempting => text::NOTICE,
        State::Planned => text::PLAIN,
        State::Blocked | State::Deferred => text::DIM,
    }
}
