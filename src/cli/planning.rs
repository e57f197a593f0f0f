//! What the planning subcommands share: loading the cluster, finding the ledger, and running a cycle in
//! time.

use std::path::Path;
use std::time::{Duration, Instant};

use super::options::SourceOptions;
use super::output::tell;
use crate::enforce::{self, Footprint};
use crate::model::{Ledger, Plan, Policy, Seconds};
use crate::planner;
use crate::problem::{Level, Problem, Result};
use crate::slurm::{self, Loaded, Source};
use crate::store::{Owner, Store};

impl SourceOptions {
    pub fn source(&self) -> Source {
        let (conf, snapshots, now) = (self.conf.file.clone(), self.snapshots.clone(), self.now.clone());
        Source { conf, snapshots, now, ..Source::default() }
    }

    /// Reads the cluster, and prints the warnings about its input.
    pub fn load(&self) -> Result<Loaded> {
        let began = Instant::now();
        let mut loaded = slurm::load(&self.source())?;
        Footprint::take_from(&mut loaded.cluster, loaded.now);
        tell(&loaded.warnings);
        let (nodes, jobs) = (loaded.cluster.nodes.len(), loaded.cluster.jobs.len());
        tracing::info!(nodes, jobs, took = ?began.elapsed(), "read the cluster");
        Ok(loaded)
    }
}

/// One cycle, within `bf_max_time` and `bf_max_job_test`.
pub fn run_cycle(loaded: &Loaded, ledger: &Ledger) -> (Plan, Ledger) {
    let (began, backfill) = (Instant::now(), &loaded.cluster.settings.backfill);
    let mut budget = planner::budget(backfill, timer(backfill.max_time, loaded.cluster.jobs.len()));
    let (plan, ledger) = planner::cycle(&loaded.cluster, &Policy::default(), ledger, loaded.now, &mut budget);
    let (entries, commitments) = (plan.entries.len(), ledger.commitments.len());
    tracing::info!(entries, commitments, took = ?began.elapsed(), "planned the queue");
    (plan, ledger)
}

/// The ledger for a command that only reads: that in the `--state` directory, or else that of `hetplan run`.
pub fn read_ledger(loaded: &Loaded, source: &SourceOptions, state: Option<&Path>) -> Result<Ledger> {
    let ledger = match state {
        Some(directory) => Store::read(directory, loaded.cluster.settings.cluster_name.as_deref())?,
        None => ledger_of_run(loaded, source),
    };
    warn_if_stale(loaded, &ledger, source);
    Ok(ledger)
}

/// The commitments of `hetplan run`, if it serves this cluster. The user did not name its state directory,
/// so one that cannot be read only draws a warning.
pub fn ledger_of_run(loaded: &Loaded, source: &SourceOptions) -> Ledger {
    let directory = enforce::state_directory(loaded.conf.as_ref());
    let state = match Store::at(&directory, None).state() {
        Ok(state) => state,
        Err(problem) => {
            let cause = format!("planning without the commitments of `hetplan run`: {}", problem.cause);
            tell([&Problem { level: Level::Warning, cause, ..problem }]);
            return Ledger::default();
        }
    };
    let same_cluster = match (&state.cluster, &loaded.cluster.settings.cluster_name) {
        (Some(stored), Some(seen)) => stored.eq_ignore_ascii_case(seen),
        // A snapshot without a name may come from anywhere.
        _ => source.snapshots.is_empty(),
    };
    if state.owner != Owner::Run || !same_cluster {
        return Ledger::default();
    }
    tracing::info!(directory = %directory.display(), "read the state directory of `hetplan run`");
    state.ledger
}

/// Warns if a saved snapshot is older than the ledger. A live one may lag `hetplan run` briefly, which is
/// normal.
pub fn warn_if_stale(loaded: &Loaded, ledger: &Ledger, source: &SourceOptions) {
    if loaded.now < ledger.as_of && !source.snapshots.is_empty() {
        let [taken, stored] = [loaded.now, ledger.as_of].map(|time| loaded.zone.format(time));
        let cause = format!(
            "the snapshot ({taken}) is older than the state directory ({stored}), so commitments and their victims are \
             shown as they were stored, and none is made or changed"
        );
        tell([
            &Problem::warning(cause).hint("take a newer snapshot, or name an empty directory with --state")
        ]);
    }
}

/// A check that says when a cycle over `jobs` jobs must stop to finish within `limit`. Searches call it in
/// their inner loops, so while calls come fast it reads the clock for only some of them.
pub fn timer(limit: Seconds, jobs: usize) -> impl FnMut() -> bool {
    const SKIPPED_POLLS: u32 = 15;
    const FAST: Duration = Duration::from_micros(200);
    // Time is kept back to end the current search and to list the jobs that were not reached.
    let to_finish = Duration::from_millis(20) + Duration::from_micros(jobs as u64);
    let limit = Duration::from_secs(limit.max(0).unsigned_abs());
    let (began, limit) = (Instant::now(), limit - to_finish.min(limit / 2));
    let (mut skips, mut last_seen) = (0, Duration::ZERO);
    move || {
        if skips > 0 {
            skips -= 1;
            return false;
        }
        let seen = began.elapsed();
        if seen < limit && seen - last_seen < FAST {
            skips = SKIPPED_POLLS;
        }
        last_seen = seen;
        seen >= limit
    }
}

/// Frees something big on another thread, so that the process can end without waiting for that.
pub fn discard(big: impl Send + 'static) {
    // If no thread can be spawned, it is freed here.
    let _ = std::thread::Builder::new().spawn(move || drop(big));
}

#[cfg(test)]
mod tests {
    use super::super::options::ConfOption;
    use super::*;

    #[test]
    fn only_the_store_that_run_keeps_for_this_cluster_is_read() {
        let cases =
            [(Owner::Run, "scenario", true), (Owner::Plan, "scenario", false), (Owner::Run, "other", false)];
        for (owner, cluster, is_read) in cases {
            let directory = tempfile::tempdir().unwrap();
            let (directory, conf) = (directory.path(), directory.path().join("slurm.conf"));
            std::fs::write(&conf, "ClusterName=scenario").unwrap();
            std::fs::write(directory.join("hetplan.conf"), format!("StateDir={}", directory.display()))
                .unwrap();
            Store::at(directory, Some(cluster))
                .change(|state| (state.owner, state.ledger.as_of) = (owner, 7))
                .unwrap();
            let snapshots = vec![concat!(env!("CARGO_MANIFEST_DIR"), "/conf/scenario/2-wait.txt").into()];
            let source = SourceOptions { conf: ConfOption { file: Some(conf) }, snapshots, now: None };
            assert_eq!(ledger_of_run(&source.load().unwrap(), &source).as_of == 7, is_read);
        }
    }

    #[test]
    fn a_timer_that_has_run_out_stays_so() {
        let (mut over, mut ample) = (timer(0, 1), timer(3600, 1));
        assert!((0..100).all(|_| over() && !ample()));
    }
}
