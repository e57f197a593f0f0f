//! One pass over the queue.

use rustc_hash::{FxHashMap, FxHashSet};

use super::backfill::Backfill;
use super::board::{Board, Who};
use super::commitments::{self, Books, Directory};
use super::decision::{Decider, Decision, Terms};
use super::dependencies::{Dependencies, Readiness};
use super::meter::Meter;
use super::prey::PreyFinder;
use super::rations::Rations;
use super::{diagnosis, notes, options, order};
use crate::model::{
    Cluster, Diagnosis, Entry, JobId, Ledger, Obstacle, Plan, Policy, State, Stop, TaskSet, Time, Why,
};

pub struct Cycle<'a, 'c> {
    board: Board<'c>,
    books: Books<'a>,
    finder: PreyFinder<'c>,
    dependencies: Dependencies,
    rations: Rations<'c>,
    meter: Meter<'a>,
    plan: Plan,
    /// The jobs whose commitments have been served.
    served: FxHashSet<JobId>,
    /// The job to explain. The cycle ends with it.
    focus: Option<JobId>,
    pub diagnosis: Option<Diagnosis>,
}

impl<'a, 'c> Cycle<'a, 'c> {
    /// Sets up the timeline and serves the commitments.
    pub fn begin(
        cluster: &'c Cluster,
        policy: &'a Policy,
        ledger: &Ledger,
        now: Time,
        meter: Meter<'a>,
    ) -> Self {
        let mut books = Books::open(cluster, policy, ledger, now);
        let directory = Directory::new(cluster, &books.ledger);
        let stuck = books.observe(cluster, &directory);
        let mut board = Board::new(cluster, &books.ledger, stuck, now);
        let mut finder = PreyFinder::default();
        let mut entries = commitments::serve(&mut board, &mut books, &directory, &mut finder);
        let mut dependencies = Dependencies::new(&board);
        entries.iter().for_each(|entry| dependencies.record(entry));
        let served = entries.iter().map(|entry| entry.id).collect();
        entries.reserve(cluster.jobs.len());
        let (rations, plan) = (Rations::new(cluster), Plan { now, entries, ..Plan::default() });
        Self {
            board,
            books,
            finder,
            dependencies,
            rations,
            meter,
            plan,
            served,
            focus: None,
            diagnosis: None,
        }
    }

    pub fn focus_on(&mut self, job: JobId) {
        self.focus = Some(job);
        if let Some(at) = self.plan.entries.iter().position(|entry| entry.id == job) {
            let entry = self.plan.entries.remove(at);
            self.diagnosis = Some(diagnosis::of_slot(&self.board, entry.slot.as_ref()));
            self.plan.entries.push(entry);
        }
    }

    /// A job whose parent is further back in the queue has its turn right after that parent.
    pub fn plan_queue(&mut self) {
        let mut ahead = order::queue(self.board.cluster);
        ahead.reverse();
        let mut children: FxHashMap<usize, Vec<usize>> = FxHashMap::default();
        while let Some(at) = ahead.pop().filter(|_| self.diagnosis.is_none()) {
            match self.readiness(at) {
                Readiness::After(parent) => children.entry(parent).or_default().push(at),
                Readiness::From(time, cause) => self.plan_record(at, Ok((time, cause))),
                Readiness::Never(state, why) => self.plan_record(at, Err((state, why))),
            }
            if !children.is_empty() && !self.dependencies.is_undecided(at) {
                ahead.extend(children.remove(&at).into_iter().flatten().rev());
            }
        }
        let mut in_a_circle: Vec<_> =
            children.into_iter().flat_map(|(on, all)| all.into_iter().map(move |at| (at, on))).collect();
        in_a_circle.sort_unstable();
        for (at, on) in in_a_circle {
            if self.diagnosis.is_none() {
                let why = Why::Dependency { on: Some(self.board.cluster.jobs[on].id), impossible: true };
                self.plan_record(at, Err((State::Blocked, why)));
            }
        }
    }

    fn readiness(&mut self, at: usize) -> Readiness {
        let job = &self.board.cluster.jobs[at];
        if let Some(why) = options::blocked_reason(&mut self.board, job) {
            return Readiness::Never(State::Blocked, why);
        }
        let begin_time = job.components.iter().filter_map(|component| component.eligible_time).max();
        match (self.dependencies.readiness(&self.board, job), begin_time) {
            (Readiness::From(time, _), Some(begins)) if begins > time => {
                Readiness::From(begins, Some(Obstacle::BeginTime))
            }
            (readiness, _) => readiness,
        }
    }

    /// Plans a job, or one by one the pending tasks of an array.
    fn plan_record(&mut self, at: usize, ready: Result<(Time, Option<Obstacle>), (State, Why)>) {
        let cluster = self.board.cluster;
        let job = &cluster.jobs[at];
        let Some(tasks) = &job.pending_tasks else {
            if !self.served.contains(&job.id) {
                let decision = self.decide(at, job.id, &ready, None);
                self.enter(at, job.id, None, decision);
            }
            return;
        };
        let holds_focus = self.focus.is_some_and(|focus| focus.number == job.id.number);
        let mut slots = 0;
        for task in tasks.iter() {
            let id = JobId { task: Some(task), ..job.id };
            if self.served.contains(&id) {
                continue;
            }
            let is_spent = slots >= cluster.settings.backfill.max_job_array_resv && !holds_focus;
            let decision = self.decide(at, id, &ready, is_spent.then_some("bf_max_job_array_resv"));
            let rest = matches!(decision, Decision::Leave(..)).then(|| tasks.starting_at(task));
            slots += u32::from(matches!(decision, Decision::Book(_, State::Planned, _)));
            let is_last = rest.is_some();
            self.enter(at, id, rest.filter(|rest| rest.iter().nth(1).is_some()), decision);
            if is_last || self.diagnosis.is_some() {
                break;
            }
        }
    }

    fn decide(
        &mut self,
        at: usize,
        id: JobId,
        ready: &Result<(Time, Option<Obstacle>), (State, Why)>,
        no_slot: Option<&'static str>,
    ) -> Decision<'c> {
        let terms = match (ready.clone(), self.plan.stopped_by) {
            (Err((state, why)), _) => return Decision::Leave(state, why),
            (_, Some(stop)) => return Decision::Leave(State::Deferred, Why::OutOfBudget(stop)),
            (Ok((not_before, cause)), None) => Terms { not_before, cause, no_slot },
        };
        self.test(at, id, terms).unwrap_or_else(|stop| {
            self.plan.stopped_by = Some(stop);
            Decision::Leave(State::Deferred, Why::OutOfBudget(stop))
        })
    }

    fn test(&mut self, at: usize, id: JobId, mut terms: Terms) -> Result<Decision<'c>, Stop> {
        let (job, now) = (&self.board.cluster.jobs[at], self.board.grid.now);
        let ways = match options::ways(&mut self.board, job) {
            Ok(ways) => ways,
            Err(why) => return Ok(Decision::Leave(State::Blocked, why)),
        };
        let options = match options::options(&mut self.board, job, &ways) {
            Ok(options) => options,
            Err(why) => return Ok(Decision::Leave(State::Blocked, why)),
        };
        let is_focus = self.is_focus(at, id, None);
        if self.focus.is_none() {
            if self.rations.starts_are_spent() {
                return Err(Stop::MaxJobStart);
            }
            if let Err(option) = self.rations.test(job) {
                return Ok(Decision::Leave(State::Deferred, Why::Untested(option)));
            }
        }
        self.meter.poll()?;
        let partitions = ways.iter().flatten().map(|part| part.guest.partition);
        terms.no_slot = terms.no_slot.or_else(|| self.rations.denies_slot(job, partitions, now));
        let terms_in_focus = is_focus.then(|| terms.clone());
        let search = Backfill { board: &mut self.board, meter: &mut self.meter, job, id, broken_limit: None };
        let decision =
            Decider { search, books: &self.books, options: &options, terms }.decide(&mut self.finder)?;
        self.meter.tested += 1;
        if let Some(terms) = terms_in_focus {
            self.diagnosis = Some(diagnosis::of_decision(&mut self.board, &options, &decision, &terms));
        }
        Ok(decision)
    }

    /// An array's id without a task stands for its first pending task.
    fn is_focus(&self, at: usize, id: JobId, rest: Option<&TaskSet>) -> bool {
        self.focus.is_some_and(|focus| {
            let job = &self.board.cluster.jobs[at];
            let in_rest = |task| focus.number == id.number && rest.is_some_and(|rest| rest.contains(task));
            focus == id || focus == job.id || focus.task.is_some_and(in_rest)
        })
    }

    fn enter(&mut self, at: usize, id: JobId, tasks: Option<TaskSet>, decision: Decision<'c>) {
        let cluster = self.board.cluster;
        if self.is_focus(at, id, tasks.as_ref()) {
            self.diagnosis.get_or_insert_default();
        }
        let (state, why, slot) = match decision {
            Decision::Leave(state, why) => (state, why, None),
            Decision::Book(statement, state, why) => {
                let commits = matches!(statement.who, Who::Fence(_));
                let (mut slot, evictions) = self.board.apply(statement);
                if commits {
                    self.books.commit(cluster, &cluster.jobs[at], id, &mut slot, evictions);
                }
                (state, why, Some(slot))
            }
        };
        let id = if tasks.is_some() { id.number.into() } else { id };
        let entry = Entry { job: at.into(), id, tasks, state, why, slot };
        self.rations.count(&entry);
        self.dependencies.record(&entry);
        self.plan.entries.push(entry);
    }

    pub fn end(self, before: &Ledger) -> (Plan, Ledger) {
        let Self { board, books, finder, mut plan, .. } = self;
        let mut listed = FxHashSet::default();
        let victims =
            plan.entries.iter().filter_map(|entry| entry.slot.as_ref()).flat_map(|slot| &slot.victims);
        plan.evictions = victims
            .filter(|&&run| listed.insert(run))
            .filter_map(|&run| books.eviction(run).cloned())
            .collect();
        plan.notes = notes::of(
            &board,
            &plan,
            books.is_stale && !before.commitments.is_empty(),
            finder.passed_over_suspension,
        );
        let ledger;
        (ledger, plan.changes) = books.close(board.cluster, before);
        (plan, ledger)
    }
}
