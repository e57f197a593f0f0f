//! One pass of the enforcer: fetch the cluster, reconcile, store the new state, and only then act.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::client::{ClusterSnapshot, Freshness, Interest, SlurmClient, Timer};
use super::command::{Action, Command};
use super::error::LoopError;
use super::executor::{Executor, record};
use super::observed::Observed;
use super::outcome::Pass;
use super::reconcile::rivals::{self, Conflict, Rivals};
use super::reconcile::{Mode, reconcile, reservations, signal};
use crate::model::{Scope, Seconds, Stop, Time};
use crate::problem::Result;
use crate::store::{EventKind, Preemption, StateStore};

/// The least time that planning gets. `bf_max_time` may be only a second or two, because it is meant for a
/// controller that is locked meanwhile.
const MIN_PLANNING_TIME: Seconds = 30;

/// The longest that a pass waits for the end of a grace, rather than be reading when it comes.
const LONGEST_WAIT: Seconds = 30;

/// Saves the snapshot on which a commitment was made.
type Archive = Box<dyn FnMut(&ClusterSnapshot)>;

/// Runs passes against a cluster and a state store.
pub struct Reconciler<C, S> {
    pub client: C,
    pub store: S,
    pub archive: Archive,
    rivals: Rivals,
    steady_since: Option<Time>,
    /// While a grace runs: what the last pass saw, and how long it took to read and plan.
    last: Option<(Rc<Observed>, Seconds)>,
}

impl<C: SlurmClient, S: StateStore> Reconciler<C, S> {
    pub fn new(client: C, store: S) -> Self {
        Self {
            rivals: Rivals::default(),
            client,
            store,
            archive: Box::new(|_| {}),
            steady_since: None,
            last: None,
        }
    }

    pub fn is_steady(&self) -> bool {
        self.steady_since.is_some()
    }

    /// Notes an outage of the controller, so that the time since the last pass counts towards no timeout.
    pub fn interrupt(&mut self) {
        self.steady_since = None;
        self.rivals.interrupt();
    }

    pub fn run_pass(&mut self, mode: Mode) -> Pass {
        let (mut pass, began) = (Pass::default(), self.client.now());
        pass.error = self.try_pass(mode, &mut pass).err();
        self.steady_since = self.steady_since.or(Some(began)).filter(|_| !self.rivals.is_waiting());
        if pass.error.is_some() {
            self.interrupt();
        }
        pass
    }

    fn try_pass(&mut self, mode: Mode, pass: &mut Pass) -> std::result::Result<(), LoopError> {
        let guard = self.guard_pins(mode)?;
        self.end_victims_first(pass)?;
        let (before, began) = (self.store.read()?, self.client.now());
        // Until a victim is signalled, the rules that allow its preemption must be up to date.
        let is_deciding = before.enforcer.preemptions.iter().any(|it| it.grace_from.is_none());
        let freshness = if is_deciding { Freshness::Fresh } else { Freshness::Cached };
        let scope = if let Mode::Enforce(config) = mode { &config.policy.scope } else { &Scope::Hetjobs };
        self.client.watch(Interest::of(scope, &before));
        let mut snapshot = self.client.fetch(freshness)?;
        let mut observed = Observed::new(&mut snapshot, self.steady_since);
        let could_start = before.ledger.commitments.iter().any(|it| it.clear_since.is_some());
        observed.last_backfill = could_start.then(|| self.client.last_backfill()).flatten();
        observed.read_by = self.client.now();
        let observed = Rc::new(observed);
        before.check_cluster(observed.cluster.settings.cluster_name.as_deref()).map_err(LoopError::Fatal)?;
        let client = &self.client;
        // Only time limits the cycle, because `bf_max_job_test` would hide hetjobs deep in the queue.
        let limit = client.now() + observed.cluster.settings.backfill.max_time.max(MIN_PLANNING_TIME);
        let mut budget = |_| (client.now() > limit).then_some(Stop::MaxTime);
        let reconciled = record(&mut self.store, pass, |state| {
            let duty = matches!(mode, Mode::Enforce(_)).then(|| self.rivals.review(&observed, state));
            duty.flatten().map_or_else(|| Ok(reconcile(&observed, mode, state, &mut budget)), Err)
        })?;
        let reconciled = match reconciled {
            Ok(reconciled) => reconciled,
            Err(conflict) => return self.give_way(conflict, observed, pass),
        };
        if pass.events.iter().any(|it| matches!(it.kind, EventKind::Committed(_) | EventKind::Repaired(_))) {
            (self.archive)(&snapshot);
        }
        drop(guard);
        let _guard = self.guard_pins(mode)?;
        let reading_time = (self.client.now() - began).clamp(0, LONGEST_WAIT);
        (pass.observed, pass.method) = (Some(Rc::clone(&observed)), reconciled.method);
        pass.notices.extend(reconciled.notices);
        self.act(&observed, reconciled.actions, pass)?;

        let (preemptions, now) = (self.store.read()?.enforcer.preemptions, self.client.now());
        let dues = preemptions.iter().filter(|it| it.ended_at.is_none()).filter_map(Preemption::due);
        let next = |due: Time| match due > observed.read_by {
            true => Some(due),
            false => (now <= due + signal::WAIT_TO_END).then_some(now + 1),
        };
        pass.next_due = dues.filter_map(next).min();
        self.last = pass.next_due.map(|_| (observed, reading_time));
        Ok(())
    }

    /// Takes the place of a pass while another enforcer has reservations.
    fn give_way(
        &mut self,
        conflict: Conflict,
        observed: Rc<Observed>,
        pass: &mut Pass,
    ) -> std::result::Result<(), LoopError> {
        let (actions, notice, is_tie) = match conflict {
            Conflict::Wait { actions, notice, is_tie } => (actions, notice, is_tie),
            Conflict::Yield(problem) => return Err(LoopError::Fatal(problem)),
        };
        pass.notices.push(notice);
        (pass.observed, pass.next_due) = (Some(Rc::clone(&observed)), is_tie.then(|| self.client.now() + 1));
        self.act(&observed, actions, pass)?;
        self.rivals.record_done(&pass.done);
        Ok(())
    }

    /// Ends the victims whose grace is over, or would be during the reading, by what the last pass saw.
    fn end_victims_first(&mut self, pass: &mut Pass) -> Result<()> {
        let Some((observed, reading_time)) = self.last.take().filter(|_| self.is_steady()) else {
            return Ok(());
        };
        let (preemptions, horizon) =
            (self.store.read()?.enforcer.preemptions, self.client.now() + reading_time);
        let dues = preemptions.iter().filter(|it| it.ended_at.is_none()).filter_map(Preemption::due);
        for due in BTreeSet::from_iter(dues.filter(|due| (observed.read_by + 1..=horizon).contains(due))) {
            self.client.pause_until(due);
            let actions = self.store.write(|state| signal::end_victims(&observed, due, |_| true, state))?;
            self.act(&observed, actions, pass)?;
        }
        Ok(())
    }

    fn act(&mut self, observed: &Observed, actions: Vec<Action>, pass: &mut Pass) -> Result<()> {
        pass.acted |= !actions.is_empty();
        let mut executor = Executor { client: &mut self.client, store: &mut self.store, pass };
        let (mut refused, mut tests) = (BTreeSet::new(), Vec::new());
        for action in actions {
            match action {
                Action::Run(command) => _ = executor.run(command, None)?,
                Action::SetUp(job, _) if refused.contains(&job) => {}
                Action::SetUp(job, command @ Command::CreateFence { .. }) => {
                    let is_first_try = executor.record(|state| rivals::record_fence(job, state))?;
                    if !executor.run(command, Some(job))? {
                        executor.record(|state| rivals::record_refused_fence(job, is_first_try, state))?;
                        refused.insert(job);
                    }
                }
                Action::SetUp(job, command) => {
                    if !executor.run(command, Some(job))? {
                        refused.insert(job);
                    }
                }
                Action::Test(test) => tests.push(test),
                Action::InOrder(commands) => _ = executor.run_in_order(commands)?,
                Action::PreemptBySlurm(runs) => executor.preempt_by_slurm(observed, &runs)?,
            }
        }
        // Nothing need wait for a test.
        tests.retain(|test| !refused.contains(&test.job));
        executor.ask(&tests)
    }

    /// Keeps the pins from beginning while the result lives.
    fn guard_pins(&mut self, mode: Mode) -> Result<Timer> {
        let moves = reservations::late_moves(&self.store.read()?, self.client.now());
        Ok(self.client.execute_later(if matches!(mode, Mode::Enforce(_)) { moves } else { Vec::new() }))
    }
}
