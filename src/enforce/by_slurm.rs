//! Has Slurm preempt the victims that we chose.
//!
//! An immediate allocation that needs their CPUs fails, but begins their grace time; after the grace time
//! it ends them. For that moment the nodes are reserved, so that no job arrives, and the other preemptible
//! jobs on them are marked with a priority that exempts them.

use std::collections::BTreeSet;

use super::client::SlurmClient;
use super::command::{Command, PreemptOp};
use super::executor::Executor;
use super::footprint::{ReservationName, Role};
use super::observed::{Observed, is_running};
use super::reconcile::allocations::{self, Call};
use super::reconcile::{marks, preemptions, signal};
use crate::hostlist;
use crate::model::preempt_rules::preempt_time;
use crate::model::{Job, JobId, JobState, RunId, Seconds};
use crate::problem::Result;
use crate::store::StateStore;

const RESERVED_FOR: Seconds = 120;
/// How long Slurm's scheduler gets to act on a request that it had to queue.
const QUEUE_WAIT: Seconds = 8;

impl<C: SlurmClient, S: StateStore> Executor<'_, C, S> {
    /// Begins or ends the grace of each of `runs`. A later pass finds those that Slurm has left out.
    pub fn preempt_by_slurm(&mut self, observed: &Observed, runs: &[RunId]) -> Result<()> {
        let mut ids = signal::concerned(runs, &self.store.read()?);
        ids.extend(allocations::neighbours(observed, runs));
        let jobs = self.client.jobs(&Vec::from_iter(ids))?;
        let now = self.client.now();
        let (runs, is_retry, generation) = self.store.write(|state| {
            let runs = signal::confirm(PreemptOp::Signal, runs, &jobs, state);
            let is_retry = signal::record_call(&runs, now, state);
            state.enforcer.last_generation = now.max(state.enforcer.last_generation + 1);
            (runs, is_retry, state.enforcer.last_generation)
        })?;
        let Some(first) = runs.first() else { return Ok(()) };
        let name =
            ReservationName { job: first.job.number.into(), generation, role: Role::Preemption }.to_string();
        let calls = allocations::calls(observed, &jobs, &runs, &name, is_retry);
        let nodes = Vec::from_iter(calls.iter().flat_map(|call| call.allocation.nodes.clone()));
        let reserve = Command::CreateFence { name: name.clone(), nodes, end: now + RESERVED_FOR };
        if calls.is_empty() || !self.run(reserve, None)? {
            return Ok(());
        }

        // The nodes without bystanders need not wait for the marks.
        let (alone, shared): (Vec<_>, Vec<_>) = calls.iter().partition(|call| call.bystanders.is_empty());
        let mut is_queued = self.call_all(&alone)?;
        let marked = self.mark(&shared, &jobs)?;
        is_queued |= self.call_all(&shared)?;
        let called_at = self.client.now();

        let ids = Vec::from_iter(runs.iter().map(|run| run.job).chain(marked));
        let mut after = self.client.jobs(&ids)?;
        let is_left = |after: &[Job]| {
            let mut running = after.iter().filter(|job| runs.iter().any(|&run| is_running(job, run)));
            running.any(|job| preempt_time(job).is_none_or(|since| since < now))
        };
        let patience = self.client.now() + QUEUE_WAIT;
        while is_queued && is_left(&after) && self.client.now() < patience {
            self.client.pause_until(self.client.now() + 1);
            after = self.client.jobs(&ids)?;
        }
        let now = self.client.now();
        let unmark = self.record(|state| {
            signal::record_call_made(&runs, called_at, state);
            preemptions::record_slurms_victims(&after.iter().collect::<Vec<_>>(), now, state);
            marks::undo(after.iter(), state)
        })?;
        // A request that is still queued would hit the bystanders without their marks.
        let withdraw = is_queued.then(|| Command::Withdraw { reservation: name.clone() });
        let delete = Command::Delete { name };
        self.run_in_order(withdraw.into_iter().chain(unmark).chain([delete]).collect()).map(drop)
    }

    /// Marks the bystanders of these calls, and returns their ids.
    fn mark(&mut self, calls: &[&Call], jobs: &[Job]) -> Result<Vec<JobId>> {
        let Some(priority) = calls.first().map(|call| call.exempt_priority) else { return Ok(Vec::new()) };
        let ids = BTreeSet::from_iter(calls.iter().flat_map(|call| call.bystanders.iter().copied()));
        let bystanders = jobs.iter().filter(|job| ids.contains(&job.id));
        let notes = self.store.write(|state| marks::announce(bystanders, priority, state))?;
        // A job that has just ended refuses either step. Slurm's list of candidates decides.
        self.run(notes, None)?;
        let ids = Vec::from_iter(ids);
        let noted = self.client.jobs(&ids)?;
        let raise = self.store.write(|state| marks::raise(&noted, state))?;
        self.run(raise, None)?;
        Ok(ids)
    }

    /// Returns whether a request may be left in the queue.
    fn call_all(&mut self, calls: &[&Call]) -> Result<bool> {
        let mut is_queued = false;
        for call in calls {
            if self.hits_only_victims(call)? && !self.run(Command::Allocate(call.allocation.clone()), None)? {
                // Slurm allows no immediate allocation under `defer`, or during `CompleteWait`.
                let refusal = self.pass.refusals.pop();
                if !self.run(Command::Submit(call.allocation.clone()), None)? {
                    self.pass.refusals.extend(refusal);
                }
                is_queued = true;
            }
        }
        Ok(is_queued)
    }

    fn hits_only_victims(&mut self, call: &Call) -> Result<bool> {
        let Call { allocation, victims, bystanders, unlisted, exempt_priority } = call;
        // No list vouches for the marks of these, so they are read back.
        let unproved = Vec::from_iter(bystanders.iter().copied().filter(|id| unlisted.contains(id)));
        let has_unlisted_victim = unlisted.len() > BTreeSet::from_iter(&unproved).len();
        let read_back = if unproved.is_empty() { Vec::new() } else { self.client.jobs(&unproved)? };
        let unmarked = read_back.iter().filter(|job| {
            unproved.contains(&job.id)
                && job.all_are(JobState::Running)
                && job.leader().priority < *exempt_priority
        });
        let unmarked = Vec::from_iter(unmarked.map(|job| job.leader().number));
        let doubt = match self.client.candidates(allocation)? {
            // The victims have just ended, or the next try will show why not.
            Ok(listed) if listed.is_empty() && !has_unlisted_victim => return Ok(false),
            Ok(listed) => match listed.iter().chain(&unmarked).find(|number| !victims.contains(number)) {
                Some(stranger) => format!("it might take job {stranger} too"),
                None => return Ok(true),
            },
            Err(words) => words,
        };
        let nodes = hostlist::fold(allocation.nodes.iter().map(String::as_str));
        self.pass.notices.push(format!("Slurm is not asked to preempt on {nodes}: {doubt}"));
        Ok(false)
    }
}
