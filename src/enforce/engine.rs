//! One round: look, step, store, and only then act.

use std::collections::BTreeSet;

use super::controller::{Blow, Command, Controller, Fault, Sight};
use super::step::{Duty, Order, View, step};
use super::{blows, gates, hold};
use crate::model::{JobId, RunId, Seconds, Stop, Time};
use crate::problem::{Problem, Result};
use crate::store::{self, Ending, Event, Happening, Store, Stored};

/// How far a stamp may run ahead of the clock, when a hold is replaced within a second.
const STAMP_SLACK: Seconds = 2;
/// `bf_max_time` is sized for a controller that holds its locks meanwhile, and may be a second or two.
const MIN_PLANNING_TIME: Seconds = 30;

/// Where the state is kept.
pub trait Journal {
    fn read(&self) -> Result<Stored>;
    /// The edit is safe from a crash when this returns `Ok`.
    fn write<T>(&mut self, edit: impl FnOnce(&mut Stored) -> T) -> Result<T>;
}

impl Journal for Store {
    fn read(&self) -> Result<Stored> {
        self.state()
    }

    fn write<T>(&mut self, edit: impl FnOnce(&mut Stored) -> T) -> Result<T> {
        self.change(edit)
    }
}

/// In memory, for tidying up when the store is damaged.
impl Journal for Stored {
    fn read(&self) -> Result<Stored> {
        Ok(self.clone())
    }

    fn write<T>(&mut self, edit: impl FnOnce(&mut Stored) -> T) -> Result<T> {
        Ok(edit(self))
    }
}

#[derive(Debug, PartialEq)]
pub enum Trouble {
    /// The controller or the disk failed. A later round carries on.
    Passing(Problem),
    /// Going on could do harm.
    Fatal(Problem),
}

impl From<Problem> for Trouble {
    fn from(problem: Problem) -> Self {
        Self::Passing(problem)
    }
}

/// What a round saw and did, as far as it got.
#[derive(Default)]
pub struct Round {
    pub view: Option<View>,
    pub events: Vec<Event>,
    pub notices: Vec<String>,
    /// The commands that Slurm accepted, and its words for the others.
    pub done: Vec<Command>,
    pub refusals: Vec<String>,
    /// It had something to do, so the next round must read that back.
    pub acted: bool,
    /// The next end of a victim's grace.
    pub next_due: Option<Time>,
    pub trouble: Option<Trouble>,
}

type Archive = Box<dyn FnMut(&Sight)>;

pub struct Engine<C, J> {
    pub controller: C,
    pub journal: J,
    /// Saves the snapshot behind a commitment.
    pub archive: Archive,
    born: Time,
    steady_since: Option<Time>,
}

impl<C: Controller, J: Journal> Engine<C, J> {
    pub fn new(controller: C, journal: J) -> Self {
        Self { born: controller.now(), controller, journal, archive: Box::new(|_| {}), steady_since: None }
    }

    pub fn is_steady(&self) -> bool {
        self.steady_since.is_some()
    }

    /// The controller was out of reach, so the time since the last round proves nothing.
    pub fn interrupt(&mut self) {
        self.steady_since = None;
    }

    pub fn round(&mut self, duty: Duty) -> Round {
        let (mut round, began) = (Round::default(), self.controller.now());
        round.trouble = self.try_round(duty, &mut round).err();
        self.steady_since = self.steady_since.or(Some(began)).filter(|_| round.trouble.is_none());
        round
    }

    fn try_round(&mut self, duty: Duty, round: &mut Round) -> std::result::Result<(), Trouble> {
        let before = self.journal.read()?;
        // The rules that allow an eviction are read afresh until it has begun.
        let is_deciding = before.enforcer.endings.iter().any(|ending| ending.grace_from.is_none());
        let mut sight = self.controller.look(is_deciding)?;
        let view = View::new(std::mem::take(&mut sight.cluster), sight.now, sight.zone, self.steady_since);
        if matches!(duty, Duty::Enforce(_)) {
            self.refuse_rivals(&view, &before)?;
        }
        if let (Some(stored), Some(seen)) = (&before.cluster, &view.cluster.settings.cluster_name) {
            store::check_cluster(stored, seen).map_err(Trouble::Fatal)?;
        }
        let controller = &self.controller;
        // A count of tests would hide the hetjobs that lie deep in the queue, so only time counts.
        let limit = controller.now() + view.cluster.settings.backfill.max_time.max(MIN_PLANNING_TIME);
        let mut budget = |_| (controller.now() > limit).then_some(Stop::MaxTime);
        let step = record(&mut self.journal, round, |stored| step(&view, duty, stored, &mut budget))?;
        if round.events.iter().any(|it| matches!(it.what, Happening::Committed(_) | Happening::Repaired(_))) {
            (self.archive)(&sight);
        }
        (round.view, round.notices, round.acted) = (Some(view), step.notices, !step.orders.is_empty());

        let mut refused = BTreeSet::<JobId>::new();
        for order in step.orders {
            if order.sets_up.is_none_or(|job| !refused.contains(&job)) && !self.carry_out(&order, round)? {
                refused.extend(order.sets_up);
            }
        }
        let endings = self.journal.read()?.enforcer.endings;
        round.next_due = endings.iter().filter_map(Ending::due).filter(|&due| due > sight.now).min();
        Ok(())
    }

    /// Two enforcers would each take the other's reservations for leftovers.
    fn refuse_rivals(&self, view: &View, stored: &Stored) -> std::result::Result<(), Trouble> {
        let newest_known = stored.enforcer.last_stamp.max(self.born + STAMP_SLACK);
        match view.footprint.reservations.iter().find(|(name, _)| name.stamp > newest_known) {
            None => Ok(()),
            Some((name, _)) => Err(Trouble::Fatal(
                Problem::error(format!("the reservation {name} is new, and this store did not make it"))
                    .hint("stop the other `hetplan run` that serves this cluster, and start this one again"),
            )),
        }
    }

    /// False when Slurm refused it.
    fn carry_out(&mut self, order: &Order, round: &mut Round) -> Result<bool> {
        let command = match &order.command {
            Command::End(blow, runs) => match self.prepare(*blow, runs)? {
                runs if runs.is_empty() => return Ok(true),
                runs => Command::End(*blow, runs),
            },
            other => other.clone(),
        };
        match self.controller.execute(&command) {
            Ok(()) => self.note_success(&command, round)?,
            Err(Fault::NoAnswer(problem)) => return Err(problem),
            Err(Fault::Refused(words)) => {
                if let Some(job) = order.sets_up {
                    self.journal.write(|stored| hold::refused(job, &words, stored))?;
                }
                round.refusals.push(words);
                return Ok(false);
            }
        }
        round.done.push(command);
        Ok(true)
    }

    /// Looks at the jobs once more, and stores which of `runs` the blow will fall on.
    fn prepare(&mut self, blow: Blow, runs: &[RunId]) -> Result<Vec<RunId>> {
        let jobs = self.controller.jobs()?;
        let now = self.controller.now();
        self.journal.write(|stored| {
            let runs = blows::confirm(blow, runs, &jobs, stored);
            if blow != Blow::Revive {
                blows::before_blow(&runs, now, stored);
            }
            runs
        })
    }

    fn note_success(&mut self, command: &Command, round: &mut Round) -> Result<()> {
        let now = self.controller.now();
        match command {
            Command::End(blow, runs) if *blow != Blow::Revive => {
                record(&mut self.journal, round, |stored| blows::after_blow(runs, now, stored))
            }
            Command::Update(address, fields) if fields.dependency.is_some() => {
                self.journal.write(|stored| gates::rewritten(address, stored))
            }
            _ => Ok(()),
        }
    }
}

/// Stores an edit, and adds its events to the round's.
fn record<T>(
    journal: &mut impl Journal,
    round: &mut Round,
    edit: impl FnOnce(&mut Stored) -> T,
) -> Result<T> {
    let (result, events) = journal.write(|stored| {
        let known = stored.unlogged.len();
        (edit(stored), stored.unlogged[known..].to_vec())
    })?;
    round.events.extend(events);
    Ok(result)
}
