//! Where the history for likely starts comes from.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::options::SourceOptions;
use crate::estimate::{Estimates, History, estimate};
use crate::explain::words::count;
use crate::model::{Entry, Plan, State};
use crate::problem::{Problem, Result};
use crate::report::plan::EntryFilter;
use crate::simulate::{TraceJob, trace};
use crate::slurm::{self, Loaded, Zone};

/// A live plan that shows more waiting jobs than this gives likely starts only when asked, as they take far
/// longer than the plan.
const MOST_SHOWN: usize = 1000;

#[derive(clap::Args)]
pub struct HistoryOptions {
    /// Give likely starts from this dump of sacct -P [default: ask sacct, unless there is a --snapshot]
    #[arg(long = "history", value_name = "FILE")]
    pub dump: Option<PathBuf>,

    /// Give likely starts however many jobs wait
    #[arg(long, conflicts_with = "no_history")]
    likely: bool,

    /// Give no likely starts, and do not ask sacct
    #[arg(long, conflicts_with = "dump")]
    no_history: bool,
}

/// The history, if there is one, and what the user should know about it.
#[derive(Default)]
pub struct FoundHistory {
    pub history: Option<History>,
    notes: Vec<String>,
}

impl HistoryOptions {
    /// The database is asked only if `is_needed`.
    pub fn find(&self, source: &SourceOptions, loaded: &Loaded, is_needed: bool) -> Result<FoundHistory> {
        let began = Instant::now();
        let (records, mut notes) = match &self.dump {
            Some(path) => read_file(path, &loaded.zone)?,
            None if is_needed && self.asks_sacct(source) => match from_sacct(loaded) {
                Ok(read) => read,
                Err(cause) => {
                    return Ok(FoundHistory::none(format!(
                        "There are no likely starts without a history ({cause})."
                    )));
                }
            },
            None if self.likely && !self.asks_sacct(source) => {
                return Err(Problem::error("a snapshot has no history")
                    .hint("name a dump of sacct -P with --history"));
            }
            None => return Ok(FoundHistory::default()),
        };
        notes.extend(misfit(&records, loaded));
        tracing::info!(jobs = records.len(), took = ?began.elapsed(), "read the history");
        Ok(FoundHistory { history: Some(History::new(records, &loaded.cluster, loaded.now)), notes })
    }

    pub fn find_for(&self, source: &SourceOptions, loaded: &Loaded, plan: &Plan) -> Result<FoundHistory> {
        self.find(source, loaded, plan.entries.iter().any(waits))
    }

    /// The same for a plan of which only what `filter` admits is shown.
    pub fn find_for_shown(
        &self,
        source: &SourceOptions,
        loaded: &Loaded,
        plan: &Plan,
        filter: &EntryFilter,
    ) -> Result<FoundHistory> {
        let shown = plan.entries.iter().filter(|it| waits(it) && filter.admits(it, &loaded.cluster)).count();
        if shown > MOST_SHOWN && self.asks_sacct(source) && !self.likely {
            return Ok(FoundHistory::none(format!(
                "Likely starts for over {MOST_SHOWN} jobs need --likely. Or show fewer, with --user or --job."
            )));
        }
        self.find(source, loaded, shown > 0)
    }

    fn asks_sacct(&self, source: &SourceOptions) -> bool {
        self.dump.is_none() && !self.no_history && source.snapshots.is_empty()
    }
}

/// What makes a history a poor guide to this cluster.
fn misfit(records: &[TraceJob], Loaded { cluster, now, .. }: &Loaded) -> Option<String> {
    let user = &records.first()?.user;
    if records.iter().all(|job| job.arrival > *now) {
        Some(format!("All {} of the history came after the time of the plan.", count(records.len(), "job")))
    } else if user.is_empty() && records.iter().all(|job| job.user.is_empty()) {
        Some("The history has no User column, so no job can go by its owner's.".into())
    } else if records.iter().all(|job| job.user == *user) && cluster.jobs.iter().any(|job| job.user != **user)
    {
        Some(format!("The history has only the jobs of {user}, and says nothing of other users' jobs."))
    } else {
        None
    }
}

fn waits(entry: &Entry) -> bool {
    matches!(entry.state, State::Planned | State::Deferred)
}

impl FoundHistory {
    fn none(why: String) -> Self {
        Self { history: None, notes: vec![why] }
    }

    pub fn estimate(&self, loaded: &Loaded, plan: &Plan) -> Estimates {
        let began = Instant::now();
        let estimates = self.history.as_ref().map(|history| estimate(&loaded.cluster, plan, history));
        let mut estimates =
            estimates.inspect(|_| tracing::info!(took = ?began.elapsed(), "estimated")).unwrap_or_default();
        estimates.notes.extend_from_slice(&self.notes);
        estimates
    }
}

/// Past jobs, and notes on what is missing.
type Records = (Vec<TraceJob>, Vec<String>);

fn from_sacct(loaded: &Loaded) -> std::result::Result<Records, String> {
    let (dump, uncached) = slurm::history::recent_jobs(&loaded.cluster.settings);
    if let Some(cause) = dump.failure.as_ref().filter(|_| dump.text.is_empty()) {
        return Err(cause.clone());
    }
    let (records, mut notes) = read(&dump.text[..], "sacct", &Zone::Utc).map_err(|problem| problem.cause)?;
    let days = count(dump.days() as usize, "day");
    notes.extend(dump.failure.map(|cause| format!("The history has {days}, and is incomplete ({cause}).")));
    notes.extend(uncached.map(|Problem { cause, .. }| {
        format!("The history cannot be cached, so each call asks sacct ({cause}). Set XDG_CACHE_HOME.")
    }));
    Ok((records, notes))
}

fn read_file(path: &Path, zone: &Zone) -> Result<Records> {
    if path == Path::new("-") {
        return read(io::stdin().lock(), "standard input", zone);
    }
    let file = File::open(path).map_err(|error| Problem::io("read", path, &error))?;
    read(file, &path.display().to_string(), zone)
}

fn read(input: impl Read, name: &str, zone: &Zone) -> Result<Records> {
    let workload = trace::read_history(input, name, zone)?;
    let unreadable = workload.dropped.get(trace::UNREADABLE);
    let note =
        unreadable.map(|rows| format!("Rows of the history that cannot be read ({rows}) are left out."));
    Ok((workload.records, Vec::from_iter(note)))
}
