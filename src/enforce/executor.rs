//! Runs the commands of a pass, and stores what must be known before and after each.

use super::client::{ExecError, SlurmClient};
use super::command::{Command, PreemptOp, Verdict, WillRun};
use super::outcome::Pass;
use super::reconcile::{defer, reservations, signal, will_run};
use crate::model::{JobId, RunId};
use crate::problem::Result;
use crate::store::{StateStore, StoredState};

pub struct Executor<'a, C, S> {
    pub client: &'a mut C,
    pub store: &'a mut S,
    pub pass: &'a mut Pass,
}

impl<C: SlurmClient, S: StateStore> Executor<'_, C, S> {
    /// Stores an edit, and adds the events that it records to those of the pass.
    pub fn record<T>(&mut self, edit: impl FnOnce(&mut StoredState) -> T) -> Result<T> {
        record(self.store, self.pass, edit)
    }

    /// Returns false when Slurm refused the command.
    pub fn run(&mut self, command: Command, sets_up: Option<JobId>) -> Result<bool> {
        let command = match command {
            Command::Preempt(op, runs) => match self.prepare(op, &runs)? {
                runs if runs.is_empty() => return Ok(true),
                runs => Command::Preempt(op, runs),
            },
            Command::Together(commands) if commands.is_empty() => return Ok(true),
            other => other,
        };
        match self.client.execute(&command) {
            Ok(()) => self.record_success(&command)?,
            Err(ExecError::NoAnswer(problem)) => return Err(problem),
            Err(ExecError::Refused(words)) => {
                if let Some(job) = sets_up {
                    self.store.write(|state| reservations::record_refusal(job, &words, state))?;
                }
                self.pass.refusals.push(words);
                return Ok(false);
            }
        }
        self.pass.done.push(command);
        Ok(true)
    }

    /// Runs the commands until Slurm refuses one, and returns whether it accepted all.
    pub fn run_in_order(&mut self, commands: Vec<Command>) -> Result<bool> {
        for command in commands {
            if !self.run(command, None)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn ask(&mut self, tests: &[WillRun]) -> Result<()> {
        let verdicts = self.client.will_run(tests)?;
        let now = self.client.now();
        for (test, verdict) in tests.iter().zip(verdicts) {
            if let Verdict::Unknown(words) = &verdict {
                let notice =
                    format!("the plan for job {} goes ahead without Slurm's will-run test", test.job);
                self.pass.notices.push(format!("{notice}: {words}"));
            }
            self.store.write(|state| will_run::record_verdict(test, &verdict, now, state))?;
        }
        Ok(())
    }

    /// Reads the jobs concerned once more, and stores and returns those of `runs` to which `op` still applies.
    fn prepare(&mut self, op: PreemptOp, runs: &[RunId]) -> Result<Vec<RunId>> {
        let jobs = self.client.jobs(&Vec::from_iter(signal::concerned(runs, &self.store.read()?)))?;
        let now = self.client.now();
        self.store.write(|state| {
            let runs = signal::confirm(op, runs, &jobs, state);
            signal::record_attempt(op, &runs, now, state);
            runs
        })
    }

    fn record_success(&mut self, command: &Command) -> Result<()> {
        let now = self.client.now();
        match command {
            Command::Preempt(op, runs) if *op != PreemptOp::RequeueFinished => {
                self.record(|state| signal::record_signal(runs, now, state))
            }
            Command::Update(record, fields) if fields.dependency.is_some() => {
                self.store.write(|state| defer::record_restored(record, state))
            }
            _ => Ok(()),
        }
    }
}

pub fn record<T>(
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
