//! What happened, line by line.

use std::io::{self, Write};

use serde::Serialize;

use super::{SimulationReport, title};
use crate::explain::reason::release_cause;
use crate::model::Time;
use crate::report::text::{BAD, BOLD, Colour, GOOD, NOTICE, PLAIN, Table, safe};
use crate::simulate::{Happening, Step};
use crate::slurm::units::format_duration;

#[derive(Serialize)]
pub struct EventJson {
    time: Time,
    job: Option<String>,
    event: &'static str,
    detail: String,
}

impl SimulationReport<'_> {
    pub(super) fn event(&self, happening: &Happening) -> EventJson {
        let id = |index: usize| self.workload.records[index].id.to_string();
        let (event, detail) = match &happening.step {
            Step::Submitted => ("submit", String::new()),
            Step::Committed { nodes, victims } => {
                let victims: Vec<String> = victims.iter().map(|&victim| id(victim)).collect();
                let victims = if victims.is_empty() { "nobody".into() } else { victims.join(",") };
                ("commit", format!("to {nodes}, preempting {victims}"))
            }
            Step::Repaired { lost } => ("repair", format!("it lost {lost}")),
            Step::Released(cause) => ("release", release_cause(cause)),
            Step::Signalled { by, grace } => {
                ("signal", format!("for job {}, with {grace} s of grace", id(*by)))
            }
            Step::Evicted => ("kill", "its grace is over".into()),
            Step::LostNode => ("kill", "one of its nodes failed".into()),
            Step::Cancelled => ("cancel", String::new()),
            Step::Finished => ("finish", String::new()),
            Step::CleanedUp { nodes, requeued: true } => ("cleanup", format!("done on {nodes}; requeued")),
            Step::CleanedUp { nodes, requeued: false } => ("cleanup", format!("done on {nodes}")),
            Step::Started { nodes } => ("start", format!("on {nodes}")),
            Step::RolledBack { component, nodes } => {
                ("rollback", format!("component {component} gives up {nodes}"))
            }
            Step::NodeDown(node) => ("node-down", node.clone()),
            Step::NodeUp(node) => ("node-up", node.clone()),
        };
        EventJson { time: happening.time, job: happening.job.map(id), event, detail }
    }

    /// Writes the log of each replay that kept one.
    pub fn write_events(&self, out: &mut impl Write, colour: Colour) -> io::Result<()> {
        for column in &self.comparison.replays {
            let Some(log) = &column.history.log else { continue };
            let mut table = Table::new(&[">AFTER", ">JOBID", "EVENT", "DETAIL"]);
            for happening in log {
                let style = match happening.step {
                    Step::Started { .. } => GOOD,
                    Step::Committed { .. } | Step::Signalled { .. } | Step::Repaired { .. } => NOTICE,
                    Step::Released(_) | Step::RolledBack { .. } | Step::NodeDown(_) => BAD,
                    _ => PLAIN,
                };
                let EventJson { time, job, event, detail } = self.event(happening);
                let after = format_duration(time - self.workload.start);
                table.row(style, [after, job.unwrap_or_default(), event.into(), detail]);
            }
            writeln!(out, "{}", colour.paint(BOLD, format_args!("Under {}:", safe(&title(column)))))?;
            table.write(out, colour)?;
            writeln!(out)?;
        }
        Ok(())
    }
}
