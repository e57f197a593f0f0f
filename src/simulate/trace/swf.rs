//! Reads the Standard Workload Format (SWF) of the Parallel Workloads Archive.

use std::fmt::Write;

use super::capacity::reserve_next_job;
use super::lines::{TraceLine, TraceLines};
use crate::problem::{Problem, Result};
use crate::simulate::workload::{
    DEFAULT_QOS, MachineSize, Name, Names, Shape, TraceComponent, TraceJob, Workload,
};
use crate::slurm::units::quoted;

const FIELDS: usize = 18;
/// Some 35,000 years, in seconds: above any real value, and safe to add up.
const LARGEST: i64 = 1 << 40;

// The fields that matter, counted from 0. In each, -1 stands for "not known".
const JOB: usize = 0;
const SUBMIT: usize = 1;
const WAIT: usize = 2;
const RUN: usize = 3;
const ALLOCATED: usize = 4;
const REQUESTED: usize = 7;
const LIMIT: usize = 8;
const STATUS: usize = 10;
const USER: usize = 11;

pub fn recognises(line: &str) -> bool {
    line.starts_with(';') || fields(line).is_ok()
}

/// The values of the header comments.
#[derive(Default)]
struct SwfHeader {
    epoch: i64,
    processors: Option<u32>,
    nodes: Option<u32>,
}

pub fn read(lines: &mut TraceLines) -> Result<Workload> {
    let (mut header, mut workload, mut names) = (SwfHeader::default(), Workload::default(), Names::default());
    let template = TraceJob { qos: Name::from(DEFAULT_QOS), ..TraceJob::default() };
    let mut user = String::new();
    while let Some(TraceLine { number, text, .. }) = lines.next()? {
        if let Some(comment) = text.strip_prefix(';') {
            header.read(comment);
            continue;
        }
        let fields = fields(text).map_err(|problem| problem.at_line(number))?;
        if let Some(cause) = cause_to_drop(&fields) {
            workload.drop_one(cause);
            continue;
        }
        user.clear();
        let _ = write!(user, "user{}", fields[USER].max(0));
        let record = TraceJob { user: names.get(&user), ..header.record(&fields, &template) };
        workload.records.push(record);
        reserve_next_job(&mut workload.records)?;
    }
    let size =
        header.processors.or(header.nodes).map(|processors| MachineSize { processors, nodes: header.nodes });
    Ok(Workload { size, ..workload })
}

impl SwfHeader {
    fn read(&mut self, comment: &str) {
        let Some((key, value)) = comment.split_once(':') else { return };
        let value = value.split_whitespace().next().and_then(number).filter(|&value| value > 0);
        let count = value.and_then(|count| count.try_into().ok());
        match key.trim().to_ascii_lowercase().as_str() {
            "maxprocs" => self.processors = count,
            "maxnodes" => self.nodes = count,
            "unixstarttime" => self.epoch = value.unwrap_or(0),
            _ => {}
        }
    }

    fn record(&self, fields: &[i64; FIELDS], template: &TraceJob) -> TraceJob {
        let arrival = self.epoch + fields[SUBMIT];
        let shape = Shape { cpus: width(fields).try_into().unwrap_or(u32::MAX), ..Shape::default() };
        TraceJob {
            id: u32::try_from(fields[JOB]).unwrap_or(0).into(),
            arrival,
            time_limit: Some(fields[LIMIT]),
            run_time: fields[RUN].min(fields[LIMIT]),
            recorded_start: (fields[WAIT] >= 0).then(|| arrival + fields[WAIT]),
            components: vec![TraceComponent { shape, recorded_nodes: None }],
            ..template.clone()
        }
    }
}

fn width(fields: &[i64; FIELDS]) -> i64 {
    if fields[REQUESTED] > 0 { fields[REQUESTED] } else { fields[ALLOCATED] }
}

fn cause_to_drop(fields: &[i64; FIELDS]) -> Option<&'static str> {
    let causes = [
        ((2..=4).contains(&fields[STATUS]), "only a part of a checkpointed job"),
        (fields[SUBMIT] < 0, "without a submit time"),
        (width(fields) <= 0, "without a processor count"),
        (fields[RUN] <= 0, "without a run time"),
        (fields[LIMIT] <= 0, "without a requested time"),
    ];
    causes.into_iter().find_map(|(applies, cause)| applies.then_some(cause))
}

fn fields(line: &str) -> Result<[i64; FIELDS]> {
    let mut words = line.split_ascii_whitespace();
    let mut fields = [0; FIELDS];
    for (index, field) in fields.iter_mut().enumerate() {
        let word = words.next().ok_or_else(|| {
            Problem::error(format!("this line has {index} of the {FIELDS} fields of an SWF job"))
                .hint("complete it, or begin it with ; to leave it out")
        })?;
        *field = number(word).ok_or_else(|| {
            Problem::error(format!("field {}, {}, is not a number up to {LARGEST}", index + 1, quoted(word)))
                .hint("write -1 for a value that is not known")
        })?;
    }
    Ok(fields)
}

fn number(word: &str) -> Option<i64> {
    let fraction =
        || word.parse::<f64>().ok().filter(|value| value.is_finite()).map(|value| value.round() as i64);
    word.parse().ok().or_else(fraction).filter(|value| (-LARGEST..=LARGEST).contains(value))
}
