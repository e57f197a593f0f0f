//! Reads a trace, which is recognised by its content: SWF or `sacct -P`, gzipped or not.

mod capacity;
mod lines;
mod sacct;
mod swf;
#[cfg(test)]
mod tests;

use std::io::Read;

use super::workload::Workload;
use crate::problem::{Problem, Result};
use crate::slurm::Zone;
use lines::{TraceLine, TraceLines};
pub use sacct::UNREADABLE;

/// A prompt or a title may take this many lines above the trace.
const MAX_PREAMBLE: usize = 50;

/// `columns` names those of an sacct dump that has no header, with commas between them.
pub fn read(input: impl Read, name: &str, columns: Option<&str>, zone: &Zone) -> Result<Workload> {
    let read = TraceLines::new(input).and_then(|lines| read_records(lines, columns, zone));
    let mut workload = read.map_err(|problem| problem.in_file(name))?;
    workload.records.sort_by_key(|record| record.arrival);
    workload.start = workload.records.first().map_or(0, |first| first.arrival);
    workload.require_jobs().map_err(|problem| problem.in_file(name))?;
    Ok(workload)
}

/// A history may be empty, and its jobs are left in the order of the file.
pub fn read_history(input: impl Read, name: &str, zone: &Zone) -> Result<Workload> {
    let read = TraceLines::new(input).and_then(|mut lines| {
        if lines.next()?.is_none() {
            return Ok(Workload::default());
        }
        lines.put_back();
        read_records(lines, None, zone)
    });
    read.and_then(|workload| require_history(&workload).map(|()| workload)).map_err(|it| it.in_file(name))
}

/// A replay can do without recorded starts and time limits, but likely starts cannot.
pub fn require_history(Workload { records, lacks_limits, .. }: &Workload) -> Result<()> {
    let missing = match records.iter().all(|job| job.recorded_start.is_none()) {
        _ if records.is_empty() => return Ok(()),
        true => "Start",
        false if *lacks_limits => "Timelimit",
        false => return Ok(()),
    };
    Err(Problem::error(format!("likely starts need the {missing} of each job, which this trace lacks"))
        .hint(sacct::COMMAND))
}

fn read_records(mut lines: TraceLines, columns: Option<&str>, zone: &Zone) -> Result<Workload> {
    if let Some(columns) = columns {
        let header = sacct::SacctHeader::named(columns, lines.next()?.map_or("", |first| first.text))?;
        lines.put_back();
        return sacct::read(&mut lines, header, zone);
    }
    let mut has_fields = false;
    for _ in 0..MAX_PREAMBLE {
        let Some(TraceLine { number, text, untrimmed }) = lines.next()? else { break };
        if let Some(header) = sacct::SacctHeader::recognise(untrimmed) {
            return sacct::read(&mut lines, header.map_err(|problem| problem.at_line(number))?, zone);
        }
        if swf::recognises(text) {
            lines.put_back();
            return swf::read(&mut lines);
        }
        has_fields |= text.matches(sacct::DELIMITERS).count() > 2;
    }
    Err(match has_fields {
        true => Problem::error("this dump has no header line, so no column is known to be Submit")
            .hint("make it without --noheader; simulate also takes the names of its columns with --columns"),
        false => Problem::error("this is neither an SWF log nor the output of sacct -P").hint(sacct::COMMAND),
    })
}
