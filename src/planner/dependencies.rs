//! When a job's dependencies will be met, going by its parents' planned starts and ends.

use rustc_hash::FxHashMap;

use super::board::Board;
use crate::model::{DependsOn, Entry, Job, JobId, JobState, Obstacle, State, Time, Why};

/// What is known about a job that others wait for.
#[derive(Clone, Copy)]
enum Prospect {
    /// It is further back in the queue.
    Undecided,
    Runs {
        start: Time,
        end: Time,
    },
    /// It has no start, and this state.
    Unplanned(State),
}

pub enum Readiness {
    From(Time, Option<Obstacle>),
    /// Ask again when the job at this index has been decided.
    After(usize),
    Never(State, Why),
}

#[derive(Default)]
pub struct Dependencies {
    /// For each of `Cluster::jobs`; empty when no job has a dependency.
    prospects: Vec<Prospect>,
    by_number: FxHashMap<u32, Vec<usize>>,
}

impl Dependencies {
    pub fn new(board: &Board) -> Self {
        let (jobs, now) = (&board.cluster.jobs, board.grid.now);
        if jobs
            .iter()
            .flat_map(|job| &job.components)
            .all(|component| component.dependency.conditions.is_empty())
        {
            return Self::default();
        }
        let mut by_number: FxHashMap<u32, Vec<usize>> = FxHashMap::default();
        let prospect = |(at, job): (usize, &Job)| {
            let own_numbers =
                job.components.iter().map(|component| component.number).filter(|&own| own != job.id.number);
            own_numbers
                .chain([job.id.number])
                .for_each(|number| by_number.entry(number).or_default().push(at));
            let start = job.run_id().map_or(now, |run| run.start);
            let end = board.lodgers.end_of(at).unwrap_or(now);
            if job.is_pending() { Prospect::Undecided } else { Prospect::Runs { start, end } }
        };
        Self { prospects: jobs.iter().enumerate().map(prospect).collect(), by_number }
    }

    /// Takes in an entry. An array's record has as many as it has tasks, and is done with the last.
    pub fn record(&mut self, entry: &Entry) {
        let Some(prospect) = self.prospects.get_mut(entry.job.index()) else { return };
        *prospect = match (&entry.slot, *prospect) {
            (_, Prospect::Unplanned(state)) => Prospect::Unplanned(state),
            (None, _) => Prospect::Unplanned(entry.state),
            (Some(slot), Prospect::Undecided) => {
                Prospect::Runs { start: slot.start, end: slot.start + slot.duration }
            }
            (Some(slot), Prospect::Runs { start, end }) => {
                Prospect::Runs { start: start.max(slot.start), end: end.max(slot.start + slot.duration) }
            }
        };
    }

    pub fn is_undecided(&self, job: usize) -> bool {
        matches!(self.prospects.get(job), Some(Prospect::Undecided))
    }

    pub fn readiness(&self, board: &Board, job: &Job) -> Readiness {
        let mut ready = Readiness::From(board.grid.now, None);
        for dependency in job.components.iter().map(|component| &component.dependency) {
            let each = dependency.conditions.iter().map(|condition| self.condition(board, job, *condition));
            ready = later(ready, each.reduce(if dependency.any { sooner } else { later }));
        }
        ready
    }

    fn condition(&self, board: &Board, job: &Job, condition: DependsOn) -> Readiness {
        let (jobs, now) = (&board.cluster.jobs, board.grid.now);
        let unknown =
            |on, impossible| Readiness::Never(State::Blocked, Why::Dependency { on: Some(on), impossible });
        let (parent, delay) = match condition {
            DependsOn::Impossible(parent) => return unknown(parent, true),
            DependsOn::Failure(parent) => return unknown(parent, false),
            DependsOn::Start(parent, delay) => (parent, Some(delay)),
            DependsOn::End(parent) | DependsOn::Success(parent) => (parent, None),
            DependsOn::Singleton => {
                let is_ahead = |other: &Job| other.id.number < job.id.number || other.run_id().is_some();
                let namesakes =
                    (0..jobs.len()).filter(|&at| (&jobs[at].user, &jobs[at].name) == (&job.user, &job.name));
                let ahead =
                    namesakes.filter(|&at| jobs[at].id.number != job.id.number && is_ahead(&jobs[at]));
                return ahead
                    .fold(Readiness::From(now, None), |ready, at| later(ready, self.after(board, at, None)));
            }
        };
        let records = self.by_number.get(&parent.number).into_iter().flatten().copied();
        let mut records = records.filter(|&at| includes(&jobs[at], parent)).peekable();
        let failed =
            |at: usize| matches!(condition, DependsOn::Success(_)) && jobs[at].all_are(JobState::Failed);
        if records.peek().is_none() {
            return unknown(parent, false);
        }
        let each = |at| if failed(at) { unknown(parent, true) } else { self.after(board, at, delay) };
        records.map(each).fold(Readiness::From(now, None), later)
    }

    /// From the end of the job at `at`, or `delay` after its start.
    fn after(&self, board: &Board, at: usize, delay: Option<i64>) -> Readiness {
        let (parent, now) = (&board.cluster.jobs[at], board.grid.now);
        match self.prospects[at] {
            Prospect::Undecided => Readiness::After(at),
            Prospect::Unplanned(state) => {
                Readiness::Never(state, Why::Dependency { on: Some(parent.id), impossible: false })
            }
            Prospect::Runs { start, end } => {
                // Slurm sees a parent's start only in a later cycle.
                let time = delay.map_or(end, |delay| start + delay.max(parent.is_pending().into()));
                Readiness::From(time.max(now), (time > now).then_some(Obstacle::Dependency(parent.id)))
            }
        }
    }
}

fn includes(job: &Job, id: JobId) -> bool {
    id.task.is_none_or(|task| {
        job.id.task == id.task || job.pending_tasks.as_ref().is_some_and(|all| all.contains(task))
    })
}

fn lateness(readiness: &Readiness) -> (u8, Time) {
    match readiness {
        Readiness::From(time, _) => (0, *time),
        Readiness::After(_) => (1, 0),
        Readiness::Never(_, why) => (2, matches!(why, Why::Dependency { impossible: true, .. }).into()),
    }
}

fn later(one: Readiness, other: impl Into<Option<Readiness>>) -> Readiness {
    other.into().filter(|other| lateness(other) > lateness(&one)).unwrap_or(one)
}

fn sooner(one: Readiness, other: Readiness) -> Readiness {
    std::cmp::min_by_key(one, other, lateness)
}
