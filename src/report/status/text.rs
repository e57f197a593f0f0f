//! The status as a terminal shows it.

use std::io::{self, Write};

use super::view::{BackoffRow, CommitmentRow, StatusReport, StuckRow, VictimRow};
use crate::model::{JobId, Stage};
use crate::report::events::sentence;
use crate::report::text::{BAD, BOLD, Colour, DIM, NOTICE, PLAIN, Table, safe};
use crate::slurm::Zone;
use crate::slurm::units::format_duration;
use crate::store::{Event, EventKind};

const JOBS_SHOWN: usize = 8;

impl StatusReport {
    pub fn write(
        &self,
        out: &mut impl Write,
        colour: Colour,
        zone: Zone,
        job: Option<JobId>,
    ) -> io::Result<()> {
        match job {
            None => self.write_overview(out, colour)?,
            Some(job) if self.is_empty() => {
                writeln!(out, "hetplan has neither committed nor preempted job {job}.")?
            }
            Some(_) => {}
        }
        for commitment in &self.commitments {
            commitment.write(out, colour, zone)?;
        }
        if !self.evictions.is_empty() {
            writeln!(out, "{}", colour.paint(BOLD, "Preemptions without a commitment"))?;
            write_victims(&self.evictions, out, colour, zone)?;
        }
        for BackoffRow { id, until } in &self.backoffs {
            let until = until.map_or(format!("`hetplan resume {id}`"), |until| zone.format(until));
            writeln!(out, "Job {id} makes no commitment until {until}.")?;
        }
        match &self.events {
            Some(events) => events.iter().try_for_each(|event| write_event(event, out, zone)),
            None => self.write_losses(out, colour),
        }
    }

    fn is_empty(&self) -> bool {
        let has_events = self.events.as_ref().is_some_and(|events| !events.is_empty());
        self.commitments.is_empty() && self.evictions.is_empty() && self.backoffs.is_empty() && !has_events
    }

    fn write_overview(&self, out: &mut impl Write, colour: Colour) -> io::Result<()> {
        if let Some(method) = &self.method {
            writeln!(out, "{}.", safe(method))?;
        }
        if let Some(sentence) = &self.enforcer {
            writeln!(out, "{}", safe(sentence))?;
        }
        if self.paused {
            writeln!(out, "{}", colour.paint(NOTICE, "New commitments are paused until `hetplan resume`."))?;
        }
        for StuckRow { nodes, job } in &self.stuck {
            let cause =
                job.as_ref().map_or("completing with no job".into(), |job| format!("occupied by job {job}"));
            writeln!(out, "{}", colour.paint(BAD, format!("Never cleared: {}, {cause}", safe(nodes))))?;
        }
        if self.commitments.is_empty() {
            writeln!(out, "No commitments.")?;
        }
        Ok(())
    }

    fn write_losses(&self, out: &mut impl Write, colour: Colour) -> io::Result<()> {
        if self.lost.is_empty() {
            return Ok(());
        }
        let mut table =
            Table::new(&["DATE", "USER", ">PREEMPTIONS", ">HOURS_LOST", ">CPU_HOURS", ">GPU_HOURS", "JOBS"]);
        for row in &self.lost {
            let [hours, cpu, gpu] =
                [row.hours, row.cpu_hours, row.gpu_hours].map(|hours| format!("{hours:.1}"));
            let jobs = row.jobs.iter().take(JOBS_SHOWN).map(String::as_str);
            let jobs: Vec<&str> = jobs.chain((row.jobs.len() > JOBS_SHOWN).then_some("...")).collect();
            let preemptions = row.jobs.len().to_string();
            table.row(PLAIN, [&row.date, &row.user, &preemptions, &hours, &cpu, &gpu, &jobs.join(",")]);
        }
        writeln!(out)?;
        table.write(out, colour)
    }
}

impl CommitmentRow {
    fn write(&self, out: &mut impl Write, colour: Colour, zone: Zone) -> io::Result<()> {
        let title = format!("Job {} of {} is committed to {}", self.id, self.user, self.nodes);
        let left = match self.time_left_s {
            left @ 0.. => format!("{} left", format_duration(left)),
            _ => "overdue".to_owned(),
        };
        let (expected, deadline) = (zone.format(self.expected_start), zone.format(self.deadline));
        writeln!(out, "{}", colour.paint(BOLD, safe(&title)))?;
        writeln!(out, "Expected start {expected}, commitment timeout {deadline} ({left})")?;
        if self.victims.is_empty() { Ok(()) } else { write_victims(&self.victims, out, colour, zone) }
    }
}

fn write_victims(victims: &[VictimRow], out: &mut impl Write, colour: Colour, zone: Zone) -> io::Result<()> {
    let mut table = Table::new(&[">VICTIM", "USER", "NODELIST", "STAGE", "GRACE_ENDS", "THEN", "MESSAGE"]);
    for victim in victims {
        let ends = victim.grace_ends.map_or("-".to_owned(), |end| zone.format(end));
        let style = if victim.stage == Stage::Gone.to_string() { DIM } else { PLAIN };
        table.row(
            style,
            [&victim.id, &victim.user, &victim.nodes, victim.stage, &ends, victim.action, &victim.message],
        );
    }
    table.write(out, colour)
}

fn write_event(event: &Event, out: &mut impl Write, zone: Zone) -> io::Result<()> {
    let snapshot = match &event.kind {
        EventKind::Committed(decision) | EventKind::Repaired(decision) => format!(" ({})", decision.snapshot),
        _ => String::new(),
    };
    writeln!(out, "{}  {}", zone.format(event.time), safe(&(sentence(&event.kind) + &snapshot)))
}
