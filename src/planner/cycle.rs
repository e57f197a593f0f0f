//! One planning cycle.

use rustc_hash::{FxHashMap, FxHashSet};

use super::alternatives::{AlternativeBuilder, blocked_reason};
use super::backfill_limits::BackfillLimits;
use super::budget::Budget;
use super::commitments::{LedgerUpdate, NameIndex, Revalidation, revalidate, without_refused_nodes};
use super::decide::{Decider, Decision, StartBounds};
use super::dependencies::{Dependencies, Eligibility, includes};
use super::preempt::PreempteeCache;
use super::request::Alternative;
use super::search::StartSearch;
use super::state::{Caches, ClusterState, Holder};
use super::{diagnosis, notes, order};
use crate::model::{
    Cluster, Diagnosis, Entry, Job, JobId, JobIdx, Ledger, Obstacle, Plan, Policy, State, Stop, TaskSet,
    Time, Why,
};

/// When a job becomes eligible and what it waits for until then, or why it is skipped.
pub type Readiness = Result<(Time, Option<Obstacle>), (State, Why)>;

/// The error is a parent that must be decided first.
pub fn readiness(eligibility: Eligibility) -> Result<Readiness, JobIdx> {
    match eligibility {
        Eligibility::After(parent) => Err(parent),
        Eligibility::From(time, cause) => Ok(Ok((time, cause))),
        Eligibility::Never(outcome, why) => Ok(Err((outcome, why))),
    }
}

/// One planning cycle: the state, and all that is needed to decide the next job.
pub struct Cycle<'a, 'c> {
    state: ClusterState<'c>,
    caches: Caches<'c>,
    update: LedgerUpdate<'a>,
    preemptee_cache: PreempteeCache<'c>,
    dependencies: Dependencies,
    limits: BackfillLimits<'c>,
    budget: Budget<'a>,
    pub plan: Plan,
    /// The jobs that got their entry from a commitment, and so are not planned again.
    committed: FxHashSet<JobId>,
    /// The job to explain. The cycle ends with it.
    focus: Option<JobId>,
    pub diagnosis: Option<Diagnosis>,
}

impl<'a, 'c> Cycle<'a, 'c> {
    /// Loads the cluster's state and revalidates the commitments.
    pub fn begin(
        cluster: &'c Cluster,
        policy: &'a Policy,
        ledger: &Ledger,
        now: Time,
        budget: Budget<'a>,
    ) -> Self {
        let mut update = LedgerUpdate::open(cluster, policy, ledger, now);
        let names = NameIndex::new(cluster, &update.ledger);
        let stuck = update.observe(cluster, &names);
        let (mut state, mut caches) = ClusterState::load(cluster, &update.ledger, stuck, now);
        let mut preemptee_cache = PreempteeCache::default();
        let mut entries = revalidate(Revalidation {
            state: &mut state,
            caches: &mut caches,
            update: &mut update,
            names: &names,
            preemptee_cache: &mut preemptee_cache,
        });
        let mut dependencies = Dependencies::new(&state);
        entries.iter().for_each(|entry| dependencies.record(entry));
        let committed = entries.iter().map(|entry| entry.id).collect();
        entries.reserve(cluster.jobs.len());
        let (limits, plan) = (BackfillLimits::new(cluster), Plan { now, entries, ..Plan::default() });
        Self {
            state,
            caches,
            update,
            preemptee_cache,
            dependencies,
            limits,
            budget,
            plan,
            committed,
            focus: None,
            diagnosis: None,
        }
    }

    pub fn focus_on(&mut self, job: JobId) {
        self.focus = Some(job);
        if let Some(at) = self.plan.entries.iter().position(|entry| entry.id == job) {
            let entry = self.plan.entries.remove(at);
            self.diagnosis = Some(diagnosis::of_slot(&self.state, entry.slot.as_ref()));
            self.plan.entries.push(entry);
        }
    }

    /// Plans each job in turn. One that depends on a job later in the queue is planned right after that job.
    /// It ends with the last job that `is_needed`, or before the record of the job in focus, which it returns.
    pub fn plan_queue(&mut self, is_needed: &dyn Fn(JobIdx) -> bool) -> Option<(JobIdx, Readiness)> {
        let jobs = &self.state.cluster.jobs;
        let mut ahead = order::queue(self.state.cluster);
        ahead.reverse();
        let mut children: FxHashMap<JobIdx, Vec<JobIdx>> = FxHashMap::default();
        let mut left = ahead.iter().filter(|&&at| self.needs_entry(at, is_needed)).count();
        while let Some(at) = ahead.pop().filter(|_| self.diagnosis.is_none() && left > 0) {
            let eligibility = self.eligibility(&jobs[at]);
            left -=
                usize::from(!matches!(eligibility, Eligibility::After(_)) && self.needs_entry(at, is_needed));
            match readiness(eligibility) {
                Err(parent) => children.entry(parent).or_default().push(at),
                Ok(ready) if self.holds_focus(&jobs[at]) => return Some((at, ready)),
                Ok(ready) => self.plan_job_or_array((at, &jobs[at]), ready),
            }
            if !children.is_empty() && !self.dependencies.is_undecided(at) {
                ahead.extend(children.remove(&at).into_iter().flatten().rev());
            }
        }
        let mut in_a_circle: Vec<_> =
            children.into_iter().flat_map(|(on, all)| all.into_iter().map(move |at| (at, on))).collect();
        in_a_circle.sort_unstable();
        for (at, on) in in_a_circle {
            if self.diagnosis.is_none() && self.needs_entry(at, is_needed) {
                let why = Why::Dependency { on: Some(jobs[on].id), impossible: true };
                self.plan_job_or_array((at, &jobs[at]), Err((State::Blocked, why)));
            }
        }
        None
    }

    fn holds_focus(&self, job: &Job) -> bool {
        self.focus.is_some_and(|focus| focus.number == job.id.number && includes(job, focus))
    }

    /// A copy that goes on without a budget, and whose plan is empty so far.
    pub fn fork(&self) -> Self {
        Self {
            state: self.state.clone(),
            caches: self.caches.clone(),
            update: self.update.clone(),
            preemptee_cache: self.preemptee_cache.clone(),
            dependencies: self.dependencies.clone(),
            limits: self.limits.clone(),
            budget: Budget::unlimited(),
            plan: Plan { now: self.plan.now, ..Plan::default() },
            committed: self.committed.clone(),
            focus: self.focus,
            diagnosis: self.diagnosis.clone(),
        }
    }

    /// Whether the cycle must go on until it has decided this job.
    fn needs_entry(&self, at: JobIdx, is_needed: &dyn Fn(JobIdx) -> bool) -> bool {
        let (cluster, policy) = (self.state.cluster, self.update.policy);
        let job = &cluster.jobs[at];
        let is_served =
            || (job.is_hetjob() || policy.scope.covers(cluster, job)) && !self.committed.contains(&job.id);
        is_needed(at) && (!policy.stop_after_scope || is_served())
    }

    pub fn eligibility(&mut self, job: &'c Job) -> Eligibility {
        if let Some(why) = blocked_reason(self.state.cluster, &mut self.caches.quotas, job) {
            return Eligibility::Never(State::Blocked, why);
        }

        match (self.dependencies.eligibility(&self.state, job), job.begin_time()) {
            (Eligibility::From(time, _), Some(begins)) if begins > time => {
                Eligibility::From(begins, Some(Obstacle::BeginTime))
            }
            (eligibility, _) => eligibility,
        }
    }

    /// Plans a job, or one by one the pending tasks of an array.
    pub fn plan_job_or_array(&mut self, (at, job): (JobIdx, &'c Job), ready: Readiness) {
        let cluster = self.state.cluster;
        let Some(tasks) = &job.pending_tasks else {
            if !self.committed.contains(&job.id) {
                let decision = self.decide(job, job.id, &ready, None);
                self.apply_decision((at, job), job.id, None, decision);
            }
            return;
        };
        let holds_focus = self.focus.is_some_and(|focus| focus.number == job.id.number);
        let mut planned_tasks = 0;
        for task in tasks.iter() {
            let id = JobId { task: Some(task), ..job.id };
            if self.committed.contains(&id) {
                continue;
            }
            let is_spent = planned_tasks >= cluster.settings.backfill.max_job_array_resv && !holds_focus;
            let decision = self.decide(job, id, &ready, is_spent.then_some("bf_max_job_array_resv"));
            let rest = matches!(decision, Decision::Skip(..)).then(|| tasks.starting_at(task));
            planned_tasks += u32::from(matches!(decision, Decision::Schedule(_, State::Planned, _)));
            let is_last = rest.is_some();
            self.apply_decision((at, job), id, rest.filter(|rest| rest.iter().nth(1).is_some()), decision);
            if is_last || self.diagnosis.is_some() {
                break;
            }
        }
    }

    fn decide(
        &mut self,
        job: &'c Job,
        id: JobId,
        ready: &Readiness,
        no_reserve: Option<&'static str>,
    ) -> Decision<'c> {
        let bounds = match (ready.clone(), self.plan.stopped_by) {
            (Err((outcome, why)), _) => return Decision::Skip(outcome, why),
            (_, Some(stop)) => return Decision::Skip(State::Deferred, Why::OutOfBudget(stop)),
            (Ok((not_before, cause)), None) => StartBounds { not_before, cause, no_reserve },
        };
        self.try_schedule(job, id, bounds).unwrap_or_else(|stop| {
            self.plan.stopped_by = Some(stop);
            Decision::Skip(State::Deferred, Why::OutOfBudget(stop))
        })
    }

    fn try_schedule(
        &mut self,
        job: &'c Job,
        id: JobId,
        mut bounds: StartBounds,
    ) -> Result<Decision<'c>, Stop> {
        let now = self.state.grid.now;
        let mut builder = AlternativeBuilder::new(&self.state, &mut self.caches);
        let alts = match builder.component_alternatives(job) {
            Ok(alts) => alts,
            Err(why) => return Ok(Decision::Skip(State::Blocked, why)),
        };
        let job_alts = match builder.job_alternatives(&alts) {
            Ok(job_alts) => job_alts,
            Err(why) => return Ok(Decision::Skip(State::Blocked, why)),
        };
        let is_focus = self.is_focus(job, id, None);
        if self.focus.is_none() {
            if self.limits.starts_are_spent() {
                return Err(Stop::MaxJobStart);
            }
            if let Err(setting) = self.limits.test(job) {
                return Ok(Decision::Skip(State::Deferred, Why::Untested(setting)));
            }
        }
        self.budget.poll()?;
        let partitions = alts.iter().flatten().map(|alt| alt.sharing.partition);
        bounds.no_reserve =
            bounds.no_reserve.or_else(|| self.limits.denies_reservation(job, partitions, now));
        let refusal = self.update.policy.refusals_of(id).last().map(|refusal| refusal.words.as_str());
        let elsewhere = refusal.map(|_| self.commit_elsewhere(id, &alts, &bounds)).transpose()?.flatten();
        let bounds_in_focus = is_focus.then(|| bounds.clone());
        let (state, caches, budget) = (&self.state, &mut self.caches, &mut self.budget);
        let search = StartSearch { state, caches, budget, id, job_alts: &job_alts, broken_limit: None };
        let (preemptees, update) = (&mut self.preemptee_cache, &self.update);
        let decision = match elsewhere {
            Some(decision) => decision,
            None => Decider { search, preemptees, update, bounds, refusal }.decide()?,
        };
        self.budget.tested += 1;
        if let Some(bounds) = bounds_in_focus {
            self.diagnosis =
                Some(diagnosis::of_decision(state, &mut self.caches, &job_alts, &decision, &bounds));
        }
        Ok(decision)
    }

    /// A commitment that avoids the nodes that Slurm has refused for the job, if there is one.
    fn commit_elsewhere(
        &mut self,
        id: JobId,
        alts: &[Vec<Alternative<'c>>],
        bounds: &StartBounds,
    ) -> Result<Option<Decision<'c>>, Stop> {
        let Self { state, caches, budget, update, preemptee_cache: preemptees, .. } = self;
        let Some(alts) = without_refused_nodes(state, caches, update.policy, id, alts) else {
            return Ok(None);
        };
        let Ok(job_alts) = AlternativeBuilder::new(state, caches).job_alternatives(&alts) else {
            return Ok(None);
        };
        let search = StartSearch { state, caches, budget, id, job_alts: &job_alts, broken_limit: None };
        let decision =
            Decider { search, preemptees, update, bounds: bounds.clone(), refusal: None }.decide()?;
        let commits = matches!(&decision, Decision::Schedule(it, ..) if it.holder == Holder::Committed(id));
        Ok(commits.then_some(decision))
    }

    /// An array's id without a task stands for its first pending task.
    fn is_focus(&self, job: &Job, id: JobId, rest: Option<&TaskSet>) -> bool {
        self.focus.is_some_and(|focus| {
            let in_rest = |task| focus.number == id.number && rest.is_some_and(|rest| rest.contains(task));
            focus == id || focus == job.id || focus.task.is_some_and(in_rest)
        })
    }

    fn apply_decision(
        &mut self,
        (at, job): (JobIdx, &Job),
        id: JobId,
        tasks: Option<TaskSet>,
        decision: Decision<'c>,
    ) {
        let cluster = self.state.cluster;
        if self.is_focus(job, id, tasks.as_ref()) {
            self.diagnosis.get_or_insert_default();
        }
        let (outcome, why, slot) = match decision {
            Decision::Skip(outcome, why) => (outcome, why, None),
            Decision::Schedule(job_booking, outcome, why) => {
                let commits = matches!(job_booking.holder, Holder::Committed(_));
                if commits && self.update.policy.lets_share(job, job_booking.assignments().count()) {
                    self.state.shared_fences.extend(job_booking.assignments().map(|on| on.node));
                }
                let (mut slot, evictions) = self.state.apply(&mut self.caches.views, job_booking);
                if commits {
                    self.update.commit(cluster, job, id, &mut slot, evictions);
                }
                (outcome, why, Some(slot))
            }
        };
        let id = if tasks.is_some() { id.number.into() } else { id };
        let entry = Entry { job: at, id, tasks, state: outcome, why, slot };
        self.limits.count(&entry);
        self.dependencies.record(&entry);
        self.plan.entries.push(entry);
    }

    pub fn end(self, before: &Ledger) -> (Plan, Ledger) {
        let Self { state, caches, mut update, preemptee_cache, mut plan, .. } = self;
        update.hand_over_victims(state.cluster);
        let mut listed = FxHashSet::default();
        let victims =
            plan.entries.iter().filter_map(|entry| entry.slot.as_ref()).flat_map(|slot| &slot.victims);
        plan.evictions = victims
            .filter(|&&run| listed.insert(run))
            .filter_map(|&run| update.eviction(run).cloned())
            .collect();
        let is_stale = update.is_stale && !before.commitments.is_empty();
        plan.notes = notes::of(&state, &caches.quotas, &preemptee_cache, &plan, is_stale);
        let ledger;
        (ledger, plan.changes) = update.close(state.cluster, before);
        (plan, ledger)
    }
}
