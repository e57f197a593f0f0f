//! Reads one row of a dump.

use rustc_hash::FxHashMap;

use super::header::SacctColumn::{self, *};
use super::header::SacctRow;
use crate::model::{JobId, Seconds, Time, Tres};
use crate::simulate::workload::{DEFAULT_QOS, Names, Shape, TraceComponent, TraceJob};
use crate::slurm::Zone;
use crate::slurm::units::{self, Parsed, quoted};

/// Slurm 20.11 and earlier could store `--mem-per-cpu` with this bit set, and print it as if per node.
const PER_CPU_BIT: u64 = 1 << 31;

/// The lists of TRES that have been read. Most rows repeat one, and a list is costly to read.
#[derive(Default)]
pub struct KnownTres(FxHashMap<String, Tres>);

impl KnownTres {
    const MOST: usize = 10_000;

    fn read(&mut self, text: &str) -> Parsed<&Tres> {
        if !self.0.contains_key(text) {
            if self.0.len() == Self::MOST {
                self.0.clear();
            }
            self.0.insert(text.to_owned(), units::tres(text)?);
        }
        Ok(&self.0[text])
    }
}

/// The job, component or step that a row describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RowIdentity {
    pub id: JobId,
    /// The component's offset in its hetjob, or else 0.
    pub offset: usize,
    pub is_step: bool,
}

/// Returns `None` for the row that stands for an array's pending tasks, `55_[1-9]`.
pub fn identity(row: &SacctRow, line: usize) -> Parsed<Option<RowIdentity>> {
    // `7.0` is a step, unless a spreadsheet has written the id of job 7 so.
    let id = |column| if row.names_owner() { row.number(column) } else { row.get(column) };
    let Some(text) = id(SacctColumn::JobId).or_else(|| id(JobIdRaw)) else {
        let is_step = row.leaves_empty(&[Timelimit, TimelimitRaw, Partition, User]);
        return Ok(Some(RowIdentity { id: (line as u32).into(), offset: 0, is_step }));
    };
    if text.contains('[') {
        return Ok(None);
    }
    let job = text.split('.').next().unwrap_or(text);
    let offset = job.split_once('+').and_then(|(_, offset)| offset.parse().ok());
    Ok(Some(RowIdentity { id: job.parse()?, offset: offset.unwrap_or(0), is_step: job.len() < text.len() }))
}

/// How one run of a job ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunOutcome {
    NeverStarted,
    StillRunning,
    /// Another run of the same job may follow.
    Interrupted,
    Final,
}

/// Reads one run of one component.
pub fn run(
    row: &SacctRow,
    id: JobId,
    zone: &Zone,
    names: &mut Names,
    known: &mut KnownTres,
) -> Parsed<(TraceJob, RunOutcome)> {
    let time = |column| parse_time(row.number(column), zone);
    let submit = time(Submit)?.ok_or("it has no submit time")?;
    let (start, end) = (time(Start)?, time(End)?);
    let elapsed = match (row.number(ElapsedRaw), row.get(Elapsed)) {
        (Some(seconds), _) => Some(Seconds::from(whole(seconds)?)),
        (None, Some(length)) => units::duration(length)?,
        (None, None) => start.zip(end).map(|(start, end)| (end - start).max(0)),
    };
    let time_limit = time_limit(row)?;
    let arrival = time(Eligible)?.filter(|&eligible| start.is_none_or(|start| eligible <= start));
    let has_start = start.is_some() || !row.has(Start);
    let outcome = outcome(row, elapsed.filter(|_| has_start));
    let record = TraceJob {
        id,
        user: names.get(row.get(User).unwrap_or("")),
        account: names.get(row.get(Account).unwrap_or("")),
        qos: names.get(&row.get(Qos).unwrap_or(DEFAULT_QOS).to_lowercase()),
        arrival: arrival.unwrap_or(submit).max(submit),
        time_limit,
        run_time: elapsed.unwrap_or(0).min(time_limit.unwrap_or(Seconds::MAX)).max(1),
        recorded_start: start,
        still_runs: outcome == RunOutcome::StillRunning,
        components: vec![TraceComponent {
            shape: shape(row, names, known)?,
            recorded_nodes: nodes(row).map(|list| names.get(list)),
        }],
    };
    Ok((record, outcome))
}

fn nodes<'a>(row: &SacctRow<'a>) -> Option<&'a str> {
    row.get(NodeList).filter(|list| !list.contains(' '))
}

fn outcome(row: &SacctRow, elapsed: Option<Seconds>) -> RunOutcome {
    let state = row.get(State).unwrap_or("").split(' ').next().unwrap_or("").to_ascii_uppercase();
    let got_no_nodes = row.get(NodeList).is_some() && nodes(row).is_none();
    match (state.as_str(), elapsed) {
        // A component that was rolled back has a start, and stays pending.
        ("PENDING", _) | (_, None) | ("CANCELLED" | "DEADLINE" | "REVOKED", Some(0)) => {
            RunOutcome::NeverStarted
        }
        (_, Some(0)) if got_no_nodes => RunOutcome::NeverStarted,
        ("RUNNING" | "SUSPENDED", _) => RunOutcome::StillRunning,
        ("REQUEUED" | "PREEMPTED" | "NODE_FAIL" | "RESIZING" | "BOOT_FAIL", _) => RunOutcome::Interrupted,
        _ => RunOutcome::Final,
    }
}

fn parse_time(text: Option<&str>, zone: &Zone) -> Parsed<Option<Time>> {
    let is_known = |text: &&str| !units::is_among(text, &["Unknown", "None", "N/A"]);
    let read = |text| {
        zone.parse(text).ok_or_else(|| format!("{} is not a time such as 2026-01-31T09:30:00", quoted(text)))
    };
    text.filter(is_known).map(read).transpose()
}

fn whole(text: &str) -> Parsed<u32> {
    units::count(text)?.try_into().map_err(|_| format!("{} is too large", quoted(text)))
}

/// A word, such as `UNLIMITED` or `Partition_Limit`, leaves the limit to the partition.
fn time_limit(row: &SacctRow) -> Parsed<Option<Seconds>> {
    let text = row.number(Timelimit).or(row.number(TimelimitRaw));
    let length = text.filter(|text| text.starts_with(|c: char| c.is_ascii_digit())).map(units::duration);
    Ok(length.transpose()?.flatten().filter(|&limit| limit > 0))
}

/// Takes the allocation as the request, so that `--exclusive` and defaults are included.
fn shape(row: &SacctRow, names: &mut Names, known: &mut KnownTres) -> Parsed<Shape> {
    let tres = known.read(row.get(AllocTres).or(row.get(ReqTres)).unwrap_or(""))?;
    let count = |given: SacctColumn, name: &str, requested: SacctColumn| -> Parsed<Option<u32>> {
        let listed = tres.get(name).map(|&count| count.try_into().unwrap_or(u32::MAX));
        let read = |column| row.number(column).map(whole).transpose();
        Ok([read(given)?, listed, read(requested)?].into_iter().flatten().find(|&count| count > 0))
    };
    let nodes = count(AllocNodes, "node", ReqNodes)?;
    let cpus = count(AllocCpus, "cpu", ReqCpus)?.or(nodes).unwrap_or(1);
    let memory_mb = match (tres.get("mem"), row.get(ReqMem)) {
        (Some(&all), _) => Some(all),
        (None, Some(text)) => requested_memory(text, nodes.unwrap_or(1), cpus),
        (None, None) => None,
    };
    Ok(Shape {
        partitions: names.get(row.get(Partition).unwrap_or("")),
        nodes,
        cpus,
        gpus: gpus(row, tres, nodes.unwrap_or(1)).try_into().unwrap_or(u32::MAX),
        memory_mb: memory_mb.filter(|&all| all > 0),
    })
}

fn gpus(row: &SacctRow, tres: &Tres, nodes: u32) -> u64 {
    let typed = tres.iter().filter(|(name, _)| name.starts_with("gres/gpu:")).map(|(_, count)| *count);
    // Slurm 20.02 and earlier gave GRES for each node, in a column of their own.
    let per_node = || {
        let list = units::gres_list(row.get(AllocGres)?).ok()?;
        Some(list.iter().find(|gres| gres.name == "gpu")?.count.saturating_mul(nodes.into()))
    };
    tres.get("gres/gpu").copied().or_else(|| typed.reduce(u64::saturating_add)).or_else(per_node).unwrap_or(0)
}

/// Returns the job's total in MiB. Older releases print `4000Mc` per CPU and `64Gn` per node.
fn requested_memory(text: &str, nodes: u32, cpus: u32) -> Option<u64> {
    let size = units::megabytes(text.trim_end_matches(['c', 'n'])).ok()?;
    let (each, count) = match text.chars().last()? {
        'n' if size / PER_CPU_BIT == 1 => (size - PER_CPU_BIT, cpus),
        'n' => (size, nodes),
        'c' => (size, cpus),
        _ => (size, 1),
    };
    Some(each.saturating_mul(count.into()))
}
