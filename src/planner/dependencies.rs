//! When a job's dependencies will be met, going by its parents' planned starts and ends.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::state::ClusterState;
use crate::model::{
    Component, Dependency, DependsOn, Entry, IndexVec, Job, JobId, JobIdx, JobState, Obstacle, State, Time,
    Why,
};

/// From this length on, a list of parents is not read from its beginning each time that one is decided.
const LONG_LIST: usize = 64;

/// What is known about a job that others wait for.
#[derive(Clone, Copy)]
enum ParentTimes {
    /// It is further back in the queue.
    Undecided,
    Runs {
        start: Time,
        end: Time,
    },
    /// It got no start, and has this state in the plan.
    Unplanned(State),
}

#[derive(Clone)]
pub enum Eligibility {
    From(Time, Option<Obstacle>),
    /// Unknown until this job has been decided.
    After(JobIdx),
    Never(State, Why),
}

#[derive(Clone, Default)]
pub struct Dependencies {
    /// For each of `Cluster::jobs`; empty when no job has a dependency.
    parent_times: IndexVec<JobIdx, ParentTimes>,
    by_number: FxHashMap<u32, Vec<JobIdx>>,
    /// The records of arrays: a task's own under its id, and those with many tasks under the array's number.
    by_task: FxHashMap<JobId, Vec<JobIdx>>,
    /// For each array of several records, the conditions on all of it that were worked out since it last changed.
    on_arrays: FxHashMap<u32, Vec<(DependsOn, Eligibility)>>,
    /// For each record with a long list of parents, how many of them are known to have a start.
    settled: FxHashMap<u32, usize>,
    /// For each job with `singleton`, its place in `namesakes`.
    namesakes_of: FxHashMap<JobId, usize>,
    namesakes: Vec<Namesakes>,
}

/// The jobs of one user and name.
#[derive(Clone, Default)]
struct Namesakes {
    /// By job number.
    all: Vec<JobIdx>,
    /// When all of them up to each have ended, as far as they are decided.
    ended: Vec<Eligibility>,
    /// Those that hold resources: first those that are pending again, then the last to end.
    holding: Vec<JobIdx>,
}

impl Dependencies {
    pub fn new(state: &ClusterState) -> Self {
        let (jobs, now) = (&state.cluster.jobs, state.grid.now);
        if !jobs.iter().any(Job::has_dependency) {
            return Self::default();
        }
        let mut by_number: FxHashMap<u32, Vec<JobIdx>> = FxHashMap::default();
        let times = |(at, job): (JobIdx, &Job)| {
            let numbers = job.components.iter().map(|each| each.number).filter(|&own| own != job.id.number);
            numbers.chain([job.id.number]).for_each(|number| by_number.entry(number).or_default().push(at));
            let start = job.run_id().map_or(now, |run| run.start);
            let end = state.running.end_of(at).unwrap_or(now);
            if job.is_pending() { ParentTimes::Undecided } else { ParentTimes::Runs { start, end } }
        };
        let parent_times = jobs.iter_enumerated().map(times).collect();
        let mut dependencies = Self { parent_times, by_number, ..Self::default() };
        for (at, job) in jobs.iter_enumerated() {
            if job.id.task.is_some() || job.pending_tasks.is_some() {
                let id = if job.pending_tasks.is_some() { job.id.number.into() } else { job.id };
                dependencies.by_task.entry(id).or_default().push(at);
            }
        }
        dependencies.find_namesakes(state);
        dependencies
    }

    fn find_namesakes(&mut self, state: &ClusterState) {
        let (jobs, mut places) = (&state.cluster.jobs, FxHashMap::default());
        let is_singleton = |job: &&Job| {
            job.components.iter().any(|it| it.dependency.conditions.contains(&DependsOn::Singleton))
        };
        for job in jobs.iter().filter(is_singleton) {
            let next = places.len();
            self.namesakes_of.insert(job.id, *places.entry((&job.user, &job.name)).or_insert(next));
        }
        self.namesakes.resize_with(places.len(), Namesakes::default);
        for (at, job) in jobs.iter_enumerated().filter(|_| !places.is_empty()) {
            let Some(&place) = places.get(&(&job.user, &job.name)) else { continue };
            self.namesakes[place].all.push(at);
            self.namesakes[place].holding.extend(job.run_id().map(|_| at));
        }
        for Namesakes { all, holding, .. } in &mut self.namesakes {
            all.sort_by_key(|&at| jobs[at].id.number);
            holding.sort_by_key(|&at| Reverse((jobs[at].is_pending(), state.running.end_of(at))));
        }
    }

    /// Eligibility once the namesakes that are older, or that run, have ended. A chain takes linear time.
    fn singleton(&mut self, state: &ClusterState, job: &Job) -> Eligibility {
        let (jobs, at_once) = (&state.cluster.jobs, Eligibility::From(state.grid.now, None));
        let Some(&place) = self.namesakes_of.get(&job.id) else { return at_once };
        let all = &self.namesakes[place].all;
        let older = all.partition_point(|&at| jobs[at].id.number < job.id.number);
        // If all waited for the oldest, each decision would wake the whole chain.
        if let Some(&previous) = all[..older].last().filter(|&&at| self.is_undecided(at)) {
            return Eligibility::After(previous);
        }
        for next in self.namesakes[place].ended.len()..older {
            let Namesakes { all, ended, .. } = &self.namesakes[place];
            let own = self.after(state, all[next], None);
            if matches!(own, Eligibility::After(_)) {
                return own;
            }
            let so_far = later(ended.last().unwrap_or(&at_once).clone(), own);
            self.namesakes[place].ended.push(so_far);
        }
        let Namesakes { ended, holding, .. } = &self.namesakes[place];
        let mut ready = ended[..older].last().unwrap_or(&at_once).clone();
        for &at in holding.iter().filter(|&&at| jobs[at].id.number != job.id.number) {
            ready = later(ready, self.after(state, at, None));
            if !jobs[at].is_pending() {
                break;
            }
        }
        ready
    }

    /// Records a planned start and end. For an array, those of its last task count.
    pub fn record(&mut self, entry: &Entry) {
        let Some(times) = self.parent_times.get_mut(entry.job) else { return };
        self.on_arrays.remove(&entry.id.number);
        *times = match (&entry.slot, *times) {
            (_, ParentTimes::Unplanned(state)) => ParentTimes::Unplanned(state),
            (None, _) => ParentTimes::Unplanned(entry.state),
            (Some(slot), ParentTimes::Undecided) => {
                ParentTimes::Runs { start: slot.start, end: slot.start + slot.duration }
            }
            (Some(slot), ParentTimes::Runs { start, end }) => {
                ParentTimes::Runs { start: start.max(slot.start), end: end.max(slot.start + slot.duration) }
            }
        };
    }

    pub fn is_undecided(&self, job: JobIdx) -> bool {
        matches!(self.parent_times.get(job), Some(ParentTimes::Undecided))
    }

    pub fn eligibility(&mut self, state: &ClusterState, job: &Job) -> Eligibility {
        if let Some(parent) = job.components.iter().find_map(|it| self.next_of_long_list(state, job, it)) {
            return Eligibility::After(parent);
        }
        let mut ready = Eligibility::From(state.grid.now, None);
        for dependency in job.components.iter().map(|component| &component.dependency) {
            let each = dependency.conditions.iter().map(|condition| self.condition(state, job, *condition));
            ready = later(ready, each.reduce(if dependency.any { sooner } else { later }));
        }
        ready
    }

    /// The next undecided parent of a component that has waited for another. `None` calls for the whole list.
    fn next_of_long_list(
        &mut self,
        state: &ClusterState,
        job: &Job,
        component: &Component,
    ) -> Option<JobIdx> {
        let Dependency { conditions, any } = &component.dependency;
        if *any || conditions.len() < LONG_LIST {
            return None;
        }
        let mut at = self.settled.insert(component.number, 0)?;
        let next = loop {
            match conditions.get(at).map(|&condition| self.condition(state, job, condition)) {
                Some(Eligibility::From(..)) => at += 1,
                Some(Eligibility::After(parent)) => break Some(parent),
                Some(Eligibility::Never(..)) | None => break None,
            }
        };
        self.settled.insert(component.number, at);
        next
    }

    fn condition(&mut self, state: &ClusterState, job: &Job, condition: DependsOn) -> Eligibility {
        let (jobs, now) = (&state.cluster.jobs, state.grid.now);
        let unknown =
            |on, impossible| Eligibility::Never(State::Blocked, Why::Dependency { on: Some(on), impossible });
        let (parent, delay) = match condition {
            DependsOn::Impossible(parent) => return unknown(parent, true),
            DependsOn::Failure(parent) => return unknown(parent, false),
            DependsOn::Start(parent, delay) => (parent, Some(delay)),
            DependsOn::End(parent) | DependsOn::Success(parent) => (parent, None),
            DependsOn::Singleton => return self.singleton(state, job),
        };
        let mut known = self.on_arrays.get(&parent.number).into_iter().flatten();
        if let Some((_, eligibility)) = known.find(|(other, _)| *other == condition) {
            return eligibility.clone();
        }
        let lists = match parent.task {
            Some(_) => [self.by_task.get(&parent), self.by_task.get(&parent.number.into())],
            None => [self.by_number.get(&parent.number), None],
        };
        let is_split_array = parent.task.is_none() && lists[0].is_some_and(|records| records.len() > 1);
        let records = lists.into_iter().flatten().flatten().copied();
        let mut records = records.filter(|&at| includes(&jobs[at], parent)).peekable();
        let failed = |at: JobIdx| !condition.is_met_by_end(!jobs[at].all_are(JobState::Failed));
        if records.peek().is_none() {
            return unknown(parent, false);
        }
        let each = |at| if failed(at) { unknown(parent, true) } else { self.after(state, at, delay) };
        let eligibility = records.map(each).fold(Eligibility::From(now, None), later);
        if is_split_array {
            self.on_arrays.entry(parent.number).or_default().push((condition, eligibility.clone()));
        }
        eligibility
    }

    /// Eligibility at the parent's end, or `delay` after its start.
    fn after(&self, state: &ClusterState, at: JobIdx, delay: Option<i64>) -> Eligibility {
        let (parent, now) = (&state.cluster.jobs[at], state.grid.now);
        match self.parent_times[at] {
            ParentTimes::Undecided => Eligibility::After(at),
            ParentTimes::Unplanned(state) => {
                Eligibility::Never(state, Why::Dependency { on: Some(parent.id), impossible: false })
            }
            ParentTimes::Runs { start, end } => {
                // Slurm sees a parent's start only in a later cycle.
                let time = delay.map_or(end, |delay| start + delay.max(parent.is_pending().into()));
                let time =
                    if delay.is_some() && awaits_boot(state, parent) { time.max(now + 1) } else { time };
                Eligibility::From(time.max(now), (time > now).then_some(Obstacle::Dependency(parent.id)))
            }
        }
    }
}

/// To Slurm 26.05, a parent has not started while its nodes power up.
fn awaits_boot(state: &ClusterState, parent: &Job) -> bool {
    let shares = parent.components.iter().flat_map(|each| &each.run).flat_map(|run| &run.allocation);
    let mut nodes = shares.flat_map(|share| &share.nodes);
    !state.cluster.settings.is_before((26, 5))
        && nodes.any(|node| state.cluster.nodes[node as usize].state.powered_down)
}

/// Whether the record has the task that `id` names. Their numbers must be the same.
pub fn includes(job: &Job, id: JobId) -> bool {
    id.task.is_none_or(|task| {
        job.id.task == id.task || job.pending_tasks.as_ref().is_some_and(|all| all.contains(task))
    })
}

fn lateness(eligibility: &Eligibility) -> (u8, Time) {
    match eligibility {
        Eligibility::From(time, _) => (0, *time),
        Eligibility::After(_) => (1, 0),
        Eligibility::Never(_, why) => (2, matches!(why, Why::Dependency { impossible: true, .. }).into()),
    }
}

fn later(one: Eligibility, other: impl Into<Option<Eligibility>>) -> Eligibility {
    other.into().filter(|other| lateness(other) > lateness(&one)).unwrap_or(one)
}

fn sooner(one: Eligibility, other: Eligibility) -> Eligibility {
    std::cmp::min_by_key(one, other, lateness)
}
