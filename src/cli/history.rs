//! Where the history for likely starts comes from.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::options::SourceOptions;
use crate::estimate::{Estimates, History, estimate};
use crate::model::{Plan, State};
use crate::problem::{Problem, Result};
use crate::simulate::{TraceJob, trace};
use crate::slurm::{self, Loaded, Zone};

#[derive(clap::Args)]
pub struct HistoryOptions {
    /// Give likely starts from this dump of sacct -P [default: ask sacct, unless there is a --snapshot]
    #[arg(long = "history", value_name = "FILE")]
    pub dump: Option<PathBuf>,

    /// Give no likely starts, and do not ask sacct
    #[arg(long, conflicts_with = "dump")]
    no_history: bool,
}

/// The history, if there is one, and what the user should know about it.
#[derive(Default)]
pub struct FoundHistory {
    pub history: Option<History>,
    note: Option<String>,
}

impl HistoryOptions {
    /// The database is asked only if `is_needed`.
    pub fn find(&self, source: &SourceOptions, loaded: &Loaded, is_needed: bool) -> Result<FoundHistory> {
        let began = Instant::now();
        let (records, note) = match &self.dump {
            Some(path) => read_file(path, &loaded.zone)?,
            None if self.no_history || !is_needed || !source.snapshots.is_empty() => {
                return Ok(FoundHistory::default());
            }
            None => {
                let read =
                    |dump: Vec<u8>| read(&dump[..], "sacct", &Zone::Utc).map_err(|problem| problem.cause);
                match slurm::history::recent_jobs(&loaded.cluster.settings).and_then(read) {
                    Ok(read) => read,
                    Err(cause) => {
                        let note = format!("There are no likely starts without a history ({cause}).");
                        return Ok(FoundHistory { history: None, note: Some(note) });
                    }
                }
            }
        };
        tracing::info!(jobs = records.len(), took = ?began.elapsed(), "read the history");
        Ok(FoundHistory { history: Some(History::new(records, &loaded.cluster, loaded.now)), note })
    }

    pub fn find_for(&self, source: &SourceOptions, loaded: &Loaded, plan: &Plan) -> Result<FoundHistory> {
        let waits = plan.entries.iter().any(|entry| matches!(entry.state, State::Planned | State::Deferred));
        self.find(source, loaded, waits)
    }
}

impl FoundHistory {
    pub fn estimate(&self, loaded: &Loaded, plan: &Plan) -> Estimates {
        let began = Instant::now();
        let estimates = self.history.as_ref().map(|history| estimate(&loaded.cluster, plan, history));
        let mut estimates =
            estimates.inspect(|_| tracing::info!(took = ?began.elapsed(), "estimated")).unwrap_or_default();
        estimates.notes.extend(self.note.clone());
        estimates
    }
}

fn read_file(path: &Path, zone: &Zone) -> Result<(Vec<TraceJob>, Option<String>)> {
    if path == Path::new("-") {
        return read(io::stdin().lock(), "standard input", zone);
    }
    let file = File::open(path).map_err(|error| Problem::io("read", path, &error))?;
    read(file, &path.display().to_string(), zone)
}

/// The jobs, and a note if some rows cannot be read.
fn read(input: impl Read, name: &str, zone: &Zone) -> Result<(Vec<TraceJob>, Option<String>)> {
    let workload = trace::read_history(input, name, zone)?;
    let unreadable = workload.dropped.get(trace::UNREADABLE);
    let note =
        unreadable.map(|rows| format!("Rows of the history that cannot be read ({rows}) are left out."));
    Ok((workload.records, note))
}
