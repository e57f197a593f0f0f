//! One pass of the enforcer: fetch the cluster, reconcile, store the new state, and only then act.

use std::collections::BTreeSet;

use super::client::{ClusterSnapshot, ExecError, Freshness, Interest, SlurmClient};
use super::command::{Action, Command, PreemptOp, Verdict, WillRun};
use super::error::LoopError;
use super::observed::Observed;
use super::reconcile::{Mode, defer, reconcile, reservations, signal, will_run};
use crate::model::{JobId, RunId, Scope, Seconds, Stop, Time};
use crate::problem::{Problem, Result};
use crate::store::{Event, EventKind, Preemption, StateStore, StoredState};

/// How far a generation may run ahead of the clock, when reservations are replaced within a second.
const GENERATION_SLACK: Seconds = 2;
/// The least time that planning gets. `bf_max_time` may be only a second or two, because it is meant for a
/// controller that is locked meanwhile.
const MIN_PLANNING_TIME: Seconds = 30;

/// What one pass saw and did, as far as it got.
#[derive(Default)]
pub struct Pass {
    pub observed: Option<Observed>,
    pub events: Vec<Event>,
    /// What stands in the way of jobs in scope.
    pub notices: Vec<String>,
    /// What a dry run would have done, and what Slurm did instead.
    pub dry_run_log: Vec<String>,
    /// The commands that Slurm accepted.
    pub done: Vec<Command>,
    /// Slurm's message for each command that it refused.
    pub refusals: Vec<String>,
    /// Whether it had commands to run. If so, the next pass must check their effect.
    pub acted: bool,
    /// The next end of a victim's grace.
    pub next_due: Option<Time>,
    pub error: Option<LoopError>,
}

impl Pass {
    pub fn failed(error: impl Into<LoopError>) -> Self {
        Self { error: Some(error.into()), ..Self::default() }
    }
}

/// Saves the snapshot on which a commitment was made.
type Archive = Box<dyn FnMut(&ClusterSnapshot)>;

/// Runs passes against a cluster and a state store.
pub struct Reconciler<C, S> {
    pub client: C,
    pub store: S,
    pub archive: Archive,
    started_at: Time,
    steady_since: Option<Time>,
}

impl<C: SlurmClient, S: StateStore> Reconciler<C, S> {
    pub fn new(client: C, store: S) -> Self {
        Self { started_at: client.now(), client, store, archive: Box::new(|_| {}), steady_since: None }
    }

    pub fn is_steady(&self) -> bool {
        self.steady_since.is_some()
    }

    /// Notes an outage of the controller, so that the time since the last pass counts towards no timeout.
    pub fn interrupt(&mut self) {
        self.steady_since = None;
    }

    pub fn run_pass(&mut self, mode: Mode) -> Pass {
        let (mut pass, began) = (Pass::default(), self.client.now());
        pass.error = self.try_pass(mode, &mut pass).err();
        self.steady_since = self.steady_since.or(Some(began)).filter(|_| pass.error.is_none());
        pass
    }

    fn try_pass(&mut self, mode: Mode, pass: &mut Pass) -> std::result::Result<(), LoopError> {
        let before = self.store.read()?;
        // Until a victim is signalled, the rules that allow its preemption must be up to date.
        let is_deciding = before.enforcer.preemptions.iter().any(|it| it.grace_from.is_none());
        let freshness = if is_deciding { Freshness::Fresh } else { Freshness::Cached };
        let scope = if let Mode::Enforce(config) = mode { &config.policy.scope } else { &Scope::Hetjobs };
        self.client.watch(Interest::of(scope, &before));
        let mut snapshot = self.client.fetch(freshness)?;
        let observed = Observed::new(&mut snapshot, self.steady_since);
        if matches!(mode, Mode::Enforce(_)) {
            self.refuse_other_enforcers(&observed, &before).map_err(LoopError::Fatal)?;
        }
        before.check_cluster(observed.cluster.settings.cluster_name.as_deref()).map_err(LoopError::Fatal)?;
        let client = &self.client;
        // Only time limits the cycle, because `bf_max_job_test` would hide hetjobs deep in the queue.
        let limit = client.now() + observed.cluster.settings.backfill.max_time.max(MIN_PLANNING_TIME);
        let mut budget = |_| (client.now() > limit).then_some(Stop::MaxTime);
        let reconciled =
            record(&mut self.store, pass, |state| reconcile(&observed, mode, state, &mut budget))?;
        if pass.events.iter().any(|it| matches!(it.kind, EventKind::Committed(_) | EventKind::Repaired(_))) {
            (self.archive)(&snapshot);
        }
        (pass.observed, pass.notices, pass.acted) =
            (Some(observed), reconciled.notices, !reconciled.actions.is_empty());

        let mut refused = BTreeSet::<JobId>::new();
        for action in reconciled.actions {
            if action.sets_up.is_none_or(|job| !refused.contains(&job)) && !self.run_action(&action, pass)? {
                refused.extend(action.sets_up);
            }
        }
        for test in reconciled.tests.iter().filter(|test| !refused.contains(&test.job)) {
            self.ask(test, pass)?;
        }
        let preemptions = self.store.read()?.enforcer.preemptions;
        pass.next_due =
            preemptions.iter().filter_map(Preemption::due).filter(|&due| due > snapshot.now).min();
        Ok(())
    }

    /// Fails if another enforcer serves this cluster, because each would delete the other's reservations.
    fn refuse_other_enforcers(&self, observed: &Observed, state: &StoredState) -> Result<()> {
        let newest_known = state.enforcer.last_generation.max(self.started_at + GENERATION_SLACK);
        let mut names = observed.footprint.reservations.iter().map(|(name, _)| name);
        let Some(name) = names.find(|name| name.generation > newest_known) else { return Ok(()) };
        let cause = format!("the reservation {name} is new, and is not recorded in this state directory");
        let hint = "stop the other `hetplan run` that serves this cluster, and start this one again";
        Err(Problem::error(cause).hint(hint))
    }

    fn ask(&mut self, test: &WillRun, pass: &mut Pass) -> Result<()> {
        let verdict = self.client.will_run(test)?;
        if let Verdict::Unknown(words) = &verdict {
            pass.notices.push(format!(
                "the plan for job {} goes ahead without Slurm's will-run test: {words}",
                test.job
            ));
        }
        pass.acted = true;
        let now = self.client.now();
        self.store.write(|state| will_run::record_verdict(test, &verdict, now, state))
    }

    /// Runs one action. Returns false when Slurm refused it.
    fn run_action(&mut self, action: &Action, pass: &mut Pass) -> Result<bool> {
        let command = match &action.command {
            Command::Preempt(op, runs) => match self.prepare(*op, runs)? {
                runs if runs.is_empty() => return Ok(true),
                runs => Command::Preempt(*op, runs),
            },
            other => other.clone(),
        };
        match self.client.execute(&command) {
            Ok(()) => self.record_success(&command, pass)?,
            Err(ExecError::NoAnswer(problem)) => return Err(problem),
            Err(ExecError::Refused(words)) => {
                if let Some(job) = action.sets_up {
                    self.store.write(|state| reservations::record_refusal(job, &words, state))?;
                }
                pass.refusals.push(words);
                return Ok(false);
            }
        }
        pass.done.push(command);
        Ok(true)
    }

    /// Reads the jobs once more, and stores and returns those of `runs` to which `op` still applies.
    fn prepare(&mut self, op: PreemptOp, runs: &[RunId]) -> Result<Vec<RunId>> {
        let preemptors = self.store.read()?.ledger.commitments.into_iter().map(|commitment| commitment.job);
        let jobs = self.client.jobs(&Vec::from_iter(runs.iter().map(|run| run.job).chain(preemptors)))?;
        let now = self.client.now();
        self.store.write(|state| {
            let runs = signal::confirm(op, runs, &jobs, state);
            if op != PreemptOp::RequeueFinished {
                signal::record_attempt(&runs, now, state);
            }
            runs
        })
    }

    fn record_success(&mut self, command: &Command, pass: &mut Pass) -> Result<()> {
        let now = self.client.now();
        match command {
            Command::Preempt(op, runs) if *op != PreemptOp::RequeueFinished => {
                record(&mut self.store, pass, |state| signal::record_signal(runs, now, state))
            }
            Command::Update(record, fields) if fields.dependency.is_some() => {
                self.store.write(|state| defer::record_restored(record, state))
            }
            _ => Ok(()),
        }
    }
}

/// Stores an edit, and adds the events that it records to those of the pass.
fn record<T>(
    store: &mut impl StateStore,
    pass: &mut Pass,
    edit: impl FnOnce(&mut StoredState) -> T,
) -> Result<T> {
    let (result, events) = store.write(|state| {
        let known = state.unlogged.len();
        (edit(state), state.unlogged[known..].to_vec())
    })?;
    pass.events.extend(events);
    Ok(result)
}
