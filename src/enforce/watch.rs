//! When to look. An idle cluster costs one question a turn, and a failing one ever fewer.

use std::collections::BTreeSet;

use super::Config;
use super::controller::Controller;
use super::decide::covers;
use super::engine::{Engine, Journal, Round};
use super::step::Duty;
use crate::model::{Cluster, Seconds, Time};
use crate::problem::Result;

/// How often an idle cluster is searched for leftovers.
const SWEEP_PERIOD: Seconds = 600;
/// While a hetjob in scope waits. A job may commit 30 s before its begin time, and must be seen then.
const LONGEST_WATCH_PERIOD: Seconds = 20;
const LONGEST_BACK_OFF: Seconds = 30;
/// How many rounds may follow each other without a pause.
const LONGEST_BURST: u32 = 6;

#[derive(Default)]
pub struct Watch {
    pub sentry: Sentry,
    failures: u32,
    burst: u32,
}

impl Watch {
    /// One turn of the loop, and when the next is due.
    pub fn turn<C: Controller, J: Journal>(
        &mut self,
        engine: &mut Engine<C, J>,
        config: &Config,
    ) -> (Round, Time) {
        let round = match self.has_work(engine) {
            Ok(true) => engine.round(Duty::Enforce(config)),
            Ok(false) => Round::default(),
            Err(problem) => {
                engine.interrupt();
                Round { trouble: Some(problem.into()), ..Round::default() }
            }
        };
        if let Some(view) = &round.view {
            self.sentry.saw(&view.cluster, view.now, config);
        }
        if round.acted {
            self.sentry.rouse();
        }
        let next = self.next_turn(&round, engine.controller.now(), config.interval);
        (round, next)
    }

    fn has_work<C: Controller, J: Journal>(&self, engine: &mut Engine<C, J>) -> Result<bool> {
        let stored = engine.journal.read()?;
        let is_busy =
            !engine.is_steady() || !stored.enforcer.is_idle() || !stored.ledger.commitments.is_empty();
        Ok(is_busy || self.sentry.wants_a_look(&mut engine.controller)?)
    }

    /// When the turn after this round is due.
    pub fn next_turn(&mut self, round: &Round, now: Time, interval: Seconds) -> Time {
        self.failures = if round.trouble.is_some() { self.failures + 1 } else { 0 };
        let reads_back = round.acted && round.refusals.is_empty() && self.failures == 0;
        self.burst = if reads_back { self.burst + 1 } else { 0 };
        match self.failures {
            0 if (1..=LONGEST_BURST).contains(&self.burst) => now,
            0 => round.next_due.into_iter().fold(now + interval, Time::min),
            failures => now + (interval << (failures - 1).min(5)).min(LONGEST_BACK_OFF.max(interval)),
        }
    }
}

/// Tells from the cheap question whether a whole look is worth its cost.
#[derive(Default)]
pub struct Sentry {
    pending: BTreeSet<u32>,
    last_look: Time,
    period: Seconds,
}

impl Sentry {
    pub fn wants_a_look(&self, controller: &mut impl Controller) -> Result<bool> {
        let age = controller.now() - self.last_look;
        Ok(!(0..self.period).contains(&age) || !controller.pending_hetjobs()?.is_subset(&self.pending))
    }

    pub fn saw(&mut self, cluster: &Cluster, now: Time, config: &Config) {
        let pending: Vec<_> = cluster.jobs.iter().filter(|job| job.is_hetjob() && job.is_pending()).collect();
        let one_waits = pending.iter().any(|job| covers(&config.policy.scope, job));
        let while_waiting = cluster.settings.backfill.interval.min(LONGEST_WATCH_PERIOD);
        *self = Self {
            pending: pending.iter().map(|job| job.id.number).collect(),
            last_look: now,
            period: if one_waits { while_waiting } else { SWEEP_PERIOD },
        };
    }

    /// The next turn looks, whatever is pending.
    pub fn rouse(&mut self) {
        self.period = 0;
    }
}
