//! The event log of each replay.

use std::io::{self, Write};

use serde::Serialize;

use super::view::{SimulationReport, title};
use crate::explain::reason::release_cause;
use crate::model::Time;
use crate::report::text::{BAD, BOLD, Colour, GOOD, NOTICE, PLAIN, Table, safe};
use crate::simulate::{LogEntry, LogKind, WorkloadIdx};
use crate::slurm::units::format_duration;

/// One log entry in words, for the JSON and the table alike.
#[derive(Serialize)]
pub struct EventJson {
    time: Time,
    job: Option<String>,
    event: &'static str,
    detail: String,
}

impl SimulationReport<'_> {
    pub(super) fn event(&self, entry: &LogEntry) -> EventJson {
        let id = |index: WorkloadIdx| self.workload.job(index).id.to_string();
        let (event, detail) = match &entry.kind {
            LogKind::Submitted => ("submit", String::new()),
            LogKind::Committed { nodes, victims } => {
                let victims: Vec<String> = victims.iter().map(|&victim| id(victim)).collect();
                let victims = if victims.is_empty() { "nobody".into() } else { victims.join(",") };
                ("commit", format!("to {nodes}, preempting {victims}"))
            }
            LogKind::Repaired { lost } => ("repair", format!("it lost {lost}")),
            LogKind::Released(cause) => ("release", release_cause(cause)),
            LogKind::Signalled { by, grace } => {
                ("signal", format!("for job {}, with {grace} s of grace", id(*by)))
            }
            LogKind::Preempted => ("kill", "its grace is over".into()),
            LogKind::LostNode => ("kill", "one of its nodes failed".into()),
            LogKind::Cancelled => ("cancel", String::new()),
            LogKind::Finished => ("finish", String::new()),
            LogKind::CleanedUp { nodes, requeued: true } => ("cleanup", format!("done on {nodes}; requeued")),
            LogKind::CleanedUp { nodes, requeued: false } => ("cleanup", format!("done on {nodes}")),
            LogKind::Started { nodes } => ("start", format!("on {nodes}")),
            LogKind::RolledBack { component, nodes } => {
                ("rollback", format!("component {component} gives up {nodes}"))
            }
            LogKind::Reordered => ("reorder", "its components get their age back, to end a deadlock".into()),
            LogKind::NodeDown(node) => ("node-down", node.clone()),
            LogKind::NodeUp(node) => ("node-up", node.clone()),
        };
        EventJson { time: entry.time, job: entry.job.map(id), event, detail }
    }

    /// Writes the log of each replay that kept one.
    pub fn write_events(&self, out: &mut impl Write, colour: Colour) -> io::Result<()> {
        for result in &self.experiment.replays {
            let Some(log) = &result.history.log else { continue };
            let mut table = Table::new(&[">AFTER", ">JOBID", "EVENT", "DETAIL"]);
            for entry in log {
                let style = match entry.kind {
                    LogKind::Started { .. } => GOOD,
                    LogKind::Committed { .. } | LogKind::Signalled { .. } | LogKind::Repaired { .. } => {
                        NOTICE
                    }
                    LogKind::Released(_) | LogKind::RolledBack { .. } | LogKind::NodeDown(_) => BAD,
                    _ => PLAIN,
                };
                let EventJson { time, job, event, detail } = self.event(entry);
                let after = format_duration(time - self.workload.start);
                table.row(style, [after, job.unwrap_or_default(), event.into(), detail]);
            }
            writeln!(out, "{}", colour.paint(BOLD, format_args!("Under {}:", safe(&title(result)))))?;
            table.write(out, colour)?;
            writeln!(out)?;
        }
        Ok(())
    }
}
