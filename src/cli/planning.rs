//! What the planning subcommands share: loading the cluster, and running a cycle in time.

use std::path::Path;
use std::time::{Duration, Instant};

use super::enforcer;
use super::options::SourceOptions;
use super::output::tell;
use crate::enforce::Outlook;
use crate::explain::left_to_slurm;
use crate::model::{Ledger, Plan, Policy, Seconds};
use crate::planner;
use crate::problem::{Problem, Result};
use crate::slurm::{self, Loaded, Source};

impl SourceOptions {
    pub fn source(&self) -> Source {
        let (conf, snapshots, now) = (self.conf.file.clone(), self.snapshots.clone(), self.now.clone());
        Source { conf, own_conf: self.conf.files().own, snapshots, now, ..Source::default() }
    }

    /// Reads the cluster and what is known of its enforcer, and prints the warnings about the input.
    pub fn load(&self, state: Option<&Path>) -> Result<(Loaded, Basis)> {
        let began = Instant::now();
        let mut loaded = slurm::load(&self.source())?;
        let (outlook, ledger) = enforcer::look_up(&mut loaded, self, state)?;
        let basis = Basis::new(&mut loaded, &outlook, ledger);
        tell(&loaded.warnings);
        warn_if_stale(&loaded, &basis.ledger, self);
        let (nodes, jobs) = (loaded.cluster.nodes.len(), loaded.cluster.jobs.len());
        tracing::info!(nodes, jobs, took = ?began.elapsed(), "read the cluster");
        Ok((loaded, basis))
    }
}

/// What a cycle starts from, besides the cluster.
#[derive(Default)]
pub struct Basis {
    pub policy: Policy,
    pub ledger: Ledger,
    /// The policy is that of `hetplan run`.
    pub is_enforced: bool,
    /// The enforcer's own commitments, stored or rebuilt.
    enforced: Ledger,
}

impl Basis {
    pub fn new(loaded: &mut Loaded, outlook: &Outlook, ledger: Ledger) -> Self {
        Self {
            policy: outlook.policy(loaded),
            ledger,
            is_enforced: outlook.is_enforced(),
            enforced: outlook.ledger().clone(),
        }
    }

    /// The same with a ledger that has been read again, under the lock of its directory.
    pub fn with_ledger(&self, stored: &Ledger) -> Self {
        let ledger = enforcer::with_commitments_of(&self.enforced, stored.clone());
        Self { ledger, policy: self.policy.clone(), enforced: self.enforced.clone(), ..*self }
    }
}

/// One cycle, within `bf_max_time` and `bf_max_job_test`.
pub fn run_cycle(loaded: &Loaded, basis: &Basis) -> (Plan, Ledger) {
    let (began, backfill) = (Instant::now(), &loaded.cluster.settings.backfill);
    let mut budget = planner::budget(backfill, timer(backfill.max_time, loaded.cluster.jobs.len()));
    let (mut plan, ledger) =
        planner::cycle(&loaded.cluster, &basis.policy, &basis.ledger, loaded.now, &mut budget);
    if basis.is_enforced {
        plan.notes.extend(left_to_slurm::note(&plan.entries));
    }
    let (entries, commitments) = (plan.entries.len(), ledger.commitments.len());
    tracing::info!(entries, commitments, took = ?began.elapsed(), "planned the queue");
    (plan, ledger)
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
    use super::*;

    #[test]
    fn a_timer_that_has_run_out_stays_so() {
        let (mut over, mut ample) = (timer(0, 1), timer(3600, 1));
        assert!((0..100).all(|_| over() && !ample()));
    }
}
