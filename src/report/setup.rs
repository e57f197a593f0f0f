//! The findings of `hetplan setup`, as text and as JSON.

use std::io::{self, Write};

use serde_json::json;

use super::text::{self, Colour, safe};
use crate::explain::words::count;
use crate::setup::{Change, Finding, Status};

/// What was found, and what `--apply` has done or would do.
pub struct Readiness {
    pub findings: Vec<Finding>,
    pub applied: Vec<Change>,
    pub to_apply: Vec<Change>,
}

impl Readiness {
    pub fn is_ready(&self) -> bool {
        self.with_status(Status::Missing) == 0
    }

    fn with_status(&self, status: Status) -> usize {
        self.findings.iter().filter(|finding| finding.status == status).count()
    }

    pub fn write(&self, out: &mut impl Write, colour: Colour) -> io::Result<()> {
        for finding in &self.findings {
            let style = match finding.status {
                Status::Ok => text::GOOD,
                Status::Warning => text::NOTICE,
                Status::Missing => text::BAD,
            };
            let status = colour.paint(style, format!("{:7}", finding.status.to_string()));
            let topic = finding.topic.to_string().replace('_', " ");
            writeln!(out, "{status}  {topic}: {}", safe(&finding.message))?;
            if let Some(share) = finding.touches.filter(|share| share.pending > 0) {
                let (percent, queue) = (100.0 * share.jobs as f64 / share.pending as f64, share.pending);
                let touched = format!("{} of {} ({percent:.0}%)", share.jobs, count(queue, "pending job"));
                writeln!(out, "         touches {touched}, {} in scope", share.in_scope)?;
            }
            if let Some(cure) = &finding.cure {
                writeln!(out, "         cure: {}", safe(cure))?;
            }
        }
        for (title, changes) in [("Applied", &self.applied), ("--apply would run", &self.to_apply)] {
            if !changes.is_empty() {
                writeln!(out, "\n{title}:")?;
                write_changes(changes, out)?;
            }
        }
        let warnings = count(self.with_status(Status::Warning), "warning");
        match self.with_status(Status::Missing) {
            0 => writeln!(out, "\n{}, with {warnings}.", colour.paint(text::GOOD, "Ready")),
            missing => {
                writeln!(out, "\n{}: {missing} missing, {warnings}.", colour.paint(text::BAD, "Not ready"))
            }
        }
    }

    pub fn json(&self) -> serde_json::Value {
        let commands = |changes: &[Change]| Vec::from_iter(changes.iter().map(Change::to_string));
        json!({
            "ready": self.is_ready(),
            "findings": self.findings,
            "applied": commands(&self.applied),
            "to_apply": commands(&self.to_apply),
        })
    }
}

pub fn write_changes(changes: &[Change], out: &mut impl Write) -> io::Result<()> {
    changes.iter().try_for_each(|change| writeln!(out, "  {}", safe(&change.to_string())))
}
