//! Decides when to poll. An idle cluster costs one cheap query per interval, and a failing one fewer.

use std::collections::BTreeSet;
use std::time::{Duration, Instant, SystemTime};

use crate::enforce::client::SlurmClient;
use crate::enforce::config::Config;
use crate::enforce::observed::Observed;
use crate::enforce::outcome::Pass;
use crate::enforce::pass::Reconciler;
use crate::enforce::reconcile::Mode;
use crate::model::{Seconds, Time};
use crate::problem::Result;
use crate::store::StateStore;

/// How often an idle cluster is searched for reservations that were left behind.
const CLEANUP_PERIOD: Seconds = 600;
/// The longest time between fetches while a hetjob in scope waits. A job may commit 30 s before its begin
/// time, and must be seen by then.
const LONGEST_FETCH_PERIOD: Seconds = 20;
const LONGEST_BACK_OFF: Seconds = 30;
/// How many passes may follow each other without a pause.
const LONGEST_BURST: u32 = 6;

/// Times the passes: at once after commands, at the end of a grace, and ever later after failures.
#[derive(Default)]
pub struct PollSchedule {
    pub detector: ChangeDetector,
    failures: u32,
    burst: u32,
}

impl PollSchedule {
    /// Runs a pass if there is anything to do.
    pub fn poll<C: SlurmClient, S: StateStore>(
        &mut self,
        reconciler: &mut Reconciler<C, S>,
        config: &Config,
    ) -> Pass {
        let began = Instant::now();
        let pass = match self.has_work(reconciler) {
            Ok(true) => reconciler.run_pass(Mode::Enforce(config)),
            Ok(false) => Pass::default(),
            Err(problem) => {
                reconciler.interrupt();
                Pass::failed(problem)
            }
        };
        if let Some(observed) = &pass.observed {
            self.detector.record_fetch(observed, config);
        }
        if pass.acted {
            self.detector.force_fetch();
        }
        Pass { took: began.elapsed(), ..pass }
    }

    fn has_work<C: SlurmClient, S: StateStore>(&self, reconciler: &mut Reconciler<C, S>) -> Result<bool> {
        let state = reconciler.store.read()?;
        let is_busy =
            !reconciler.is_steady() || !state.enforcer.is_idle() || !state.ledger.commitments.is_empty();
        Ok(is_busy || self.detector.needs_fetch(&mut reconciler.client)?)
    }

    /// The time at which the pass after this one is due.
    pub fn next_pass_at(&mut self, pass: &Pass, now: Time, interval: Seconds) -> Time {
        self.failures = if pass.error.is_some() { self.failures + 1 } else { 0 };
        let reads_back = pass.acted && pass.refusals.is_empty() && self.failures == 0;
        self.burst = if reads_back { self.burst + 1 } else { 0 };
        match self.failures {
            0 if (1..=LONGEST_BURST).contains(&self.burst) => now,
            0 => pass.next_due.into_iter().fold(now + interval, Time::min),
            failures => now + (interval << (failures - 1).min(5)).min(LONGEST_BACK_OFF.max(interval)),
        }
    }
}

/// Tells from the ids of the pending jobs whether fetching the cluster is worth its cost.
#[derive(Default)]
pub struct ChangeDetector {
    pending: BTreeSet<u32>,
    last_fetch: Time,
    period: Seconds,
}

impl ChangeDetector {
    pub fn needs_fetch(&self, client: &mut impl SlurmClient) -> Result<bool> {
        let age = client.now() - self.last_fetch;
        Ok(!(0..self.period).contains(&age) || !client.pending()?.is_subset(&self.pending))
    }

    pub fn record_fetch(&mut self, Observed { cluster, now, .. }: &Observed, config: &Config) {
        let pending: Vec<_> = cluster.jobs.iter().filter(|job| job.is_pending()).collect();
        let one_waits = pending.iter().any(|job| config.covers(job));
        let while_waiting = cluster.settings.backfill.interval.min(LONGEST_FETCH_PERIOD);
        *self = Self {
            pending: pending.iter().map(|job| job.id.number).collect(),
            last_fetch: *now,
            period: if one_waits { while_waiting } else { CLEANUP_PERIOD },
        };
    }

    /// Makes the next pass fetch the cluster, whatever is pending.
    pub fn force_fetch(&mut self) {
        self.period = 0;
    }
}

/// Sleeps until `time`, or until `is_woken`. A clock that steps back does not prolong it.
pub fn sleep_until(time: Time, is_woken: impl Fn() -> bool) {
    const NAP: Duration = Duration::from_millis(100);
    let wake = SystemTime::UNIX_EPOCH + Duration::from_secs(time.max(0).unsigned_abs());
    let left = || wake.duration_since(SystemTime::now()).unwrap_or_default();
    for _ in 0..=left().div_duration_f32(NAP) as u32 {
        if !is_woken() {
            std::thread::sleep(left().min(NAP));
        }
    }
}
