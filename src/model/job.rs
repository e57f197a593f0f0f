//! Jobs. An ordinary job is a hetjob of one component.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Request, Seconds, Share, SocketUse, Time};

/// A job as users name it: `101`, a hetjob's leader, or the array task `55_3`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct JobId {
    /// For an array task, the array's id.
    pub number: u32,
    pub task: Option<u32>,
}

impl JobId {
    /// Whether this id, as a user gives it, means `job`, whose records have these numeric ids. A
    /// component's id means its whole hetjob, and an array's id each of its tasks.
    pub fn names(self, job: JobId, mut records: impl Iterator<Item = u32>) -> bool {
        self == job
            || (self.task.is_none() && (self.number == job.number || records.any(|it| it == self.number)))
    }
}

impl From<u32> for JobId {
    fn from(number: u32) -> Self {
        Self { number, task: None }
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.task {
            Some(task) => write!(out, "{}_{task}", self.number),
            None => write!(out, "{}", self.number),
        }
    }
}

/// Reads `101`, `55_3`, and `101+1` as the hetjob 101.
impl FromStr for JobId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let digits = |part: &str| {
            part.parse::<u32>().map_err(|_| format!("{text:?} is not a job id such as 101, 101+1 or 55_3"))
        };
        if let Some((array, task)) = text.split_once('_') {
            return Ok(Self { number: digits(array)?, task: Some(digits(task)?) });
        }
        let (leader, offset) = text.split_once('+').unwrap_or((text, "0"));
        digits(offset)?;
        digits(leader).map(Self::from)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Job {
    /// For the record that holds an array's pending tasks, the array's id with no task.
    pub id: JobId,
    pub name: String,
    pub user: String,
    pub submit_time: Time,
    /// The tasks of an array that still share this record.
    pub pending_tasks: Option<TaskSet>,
    /// An array's `%N`.
    pub throttle: Option<u32>,
    /// By offset; never empty.
    pub components: Vec<Component>,
}

impl Job {
    pub fn leader(&self) -> &Component {
        &self.components[0]
    }

    pub fn is_hetjob(&self) -> bool {
        self.components.len() > 1
    }

    pub fn answers_to(&self, id: JobId) -> bool {
        id.names(self.id, self.components.iter().map(|component| component.number))
    }

    pub fn is_pending(&self) -> bool {
        self.components.iter().any(|component| component.state == JobState::Pending)
    }

    pub fn all_are(&self, state: JobState) -> bool {
        self.components.iter().all(|component| component.state == state)
    }

    /// The latest of the components' begin times.
    pub fn begin_time(&self) -> Option<Time> {
        self.components.iter().filter_map(|component| component.eligible_time).max()
    }

    pub fn has_dependency(&self) -> bool {
        self.components.iter().any(|component| !component.dependency.is_met())
    }

    /// Whether `--dependency=singleton` keeps the two from running at once.
    pub fn has_same_user_and_name(&self, other: &Job) -> bool {
        self.user == other.user && self.name == other.name
    }

    /// The present run, or the one that is cleaning up.
    pub fn run_id(&self) -> Option<RunId> {
        self.components.iter().find_map(|component| {
            let start = component.run.as_ref()?.start;
            Some(RunId { job: self.id, restarts: component.restarts, start })
        })
    }
}

/// One run of a job. A job id survives a requeue; this does not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RunId {
    pub job: JobId,
    pub restarts: u32,
    pub start: Time,
}

/// One of Slurm's job records.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Component {
    /// The record's own numeric `JobId`.
    pub number: u32,
    pub state: JobState,
    pub account: String,
    pub qos: String,
    /// The partitions it may use; once it runs, the one it got.
    pub partitions: Vec<String>,
    pub priority: u32,
    pub nice: i64,
    pub request: Request,
    /// `None` takes the partition's default, else its maximum, else no limit.
    pub time_limit: Option<Seconds>,
    pub time_min: Option<Seconds>,
    pub deadline: Option<Time>,
    /// `EligibleTime`: it starts no sooner, and has waited since then.
    pub eligible_time: Option<Time>,
    /// The conditions that are still open.
    pub dependency: Dependency,
    /// The same as Slurm prints them, which the enforcer needs to write them back.
    pub dependency_text: String,
    pub reservation: Option<String>,
    /// What keeps a pending job from starting, where only Slurm can know.
    pub blocked_reason: Option<PendingReason>,
    /// Slurm's own `Reason`, which may be stale. For display only.
    pub reason: String,
    pub restarts: u32,
    /// A batch job with `Requeue=1`.
    pub requeueable: bool,
    pub batch: bool,
    /// `--requeue=expedite`.
    pub expedited: bool,
    /// `--kill-on-invalid-dep=yes`.
    pub dies_with_dependency: bool,
    pub comment: String,
    pub admin_comment: String,
    /// Present while it holds resources: running, suspended or completing.
    pub run: Option<Run>,
    /// Slurm's word for how it ended, such as `CANCELLED`.
    pub end_state: Option<&'static str>,
    /// `StartTime` and `EndTime` of a job that has run and ended.
    pub ran: Option<(Time, Time)>,
    /// `EndTime` of a job that is `COMPLETED` or `FAILED`: it exited, and nobody ended it.
    pub exited_at: Option<Time>,
    /// What it asks for that is not modelled, by name. With any, nobody is evicted for it.
    pub unmodelled: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum JobState {
    #[default]
    Pending,
    /// Also configuring, signalling or stopped.
    Running,
    Suspended,
    /// Cleaning up, whether it ended or was requeued.
    Completing,
    /// Ended with exit code 0.
    Completed,
    /// Ended in any other way.
    Failed,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Run {
    pub start: Time,
    /// `EndTime`; `NEVER` without a limit.
    pub end: Time,
    /// Set once Slurm has begun to preempt it.
    pub preempt_time: Option<Time>,
    /// For a completing job, only the nodes that are still cleaning up.
    pub allocation: Vec<Share>,
    /// For nodes with several sockets, ascending, as far as Slurm showed it.
    pub sockets: Vec<SocketUse>,
}

/// Each holds Slurm's word for the cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PendingReason {
    /// Priority 0, or another cause that lasts until someone acts.
    Held(String),
    /// A QOS or association limit. The planner overrules this when it knows the limits itself.
    Limit(String),
    /// Anything else that ends at a time that nobody knows.
    Unknown(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Dependency {
    /// `?` rather than `,`: one condition is enough.
    pub any: bool,
    pub conditions: Vec<DependsOn>,
}

impl Dependency {
    pub fn is_met(&self) -> bool {
        self.conditions.is_empty()
    }

    /// Removes each condition for which `met_from` gives a time, and all of them if one is enough. Returns
    /// the latest such time.
    pub fn remove_met(&mut self, mut met_from: impl FnMut(&mut DependsOn) -> Option<Time>) -> Option<Time> {
        let mut latest = None;
        self.conditions.retain_mut(|condition| {
            let met = met_from(condition);
            latest = latest.max(met);
            met.is_none()
        });
        if self.any && latest.is_some() {
            self.conditions.clear();
        }
        latest
    }
}

/// A `JobId` with no task stands for a whole array too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DependsOn {
    /// `after:JOB+MINUTES`.
    Start(JobId, Seconds),
    /// `afterany`.
    End(JobId),
    /// `afterok`, `aftercorr`, `afterburstbuffer`.
    Success(JobId),
    /// `afternotok`.
    Failure(JobId),
    Singleton,
    /// Slurm has marked it `(failed)`.
    Impossible(JobId),
}

impl DependsOn {
    pub fn parent(self) -> Option<JobId> {
        match self {
            Self::Start(id, _)
            | Self::End(id)
            | Self::Success(id)
            | Self::Failure(id)
            | Self::Impossible(id) => Some(id),
            Self::Singleton => None,
        }
    }

    /// Whether this condition is met once its parent has ended in this way. If not, it never will be.
    pub fn is_met_by_end(self, succeeded: bool) -> bool {
        match self {
            Self::Start(..) | Self::End(_) | Self::Singleton => true,
            Self::Success(_) => succeeded,
            Self::Failure(_) => !succeeded,
            Self::Impossible(_) => false,
        }
    }
}

/// Array task ids, as ascending runs that each have a step.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TaskSet(pub Vec<(RangeInclusive<u32>, u32)>);

impl TaskSet {
    pub fn iter(&self) -> impl Iterator<Item = u32> + '_ {
        self.0.iter().flat_map(|(range, step)| range.clone().step_by((*step).max(1) as usize))
    }

    pub fn contains(&self, task: u32) -> bool {
        let holds = |(range, step): &(RangeInclusive<u32>, u32)| {
            range.contains(&task) && (task - range.start()).is_multiple_of((*step).max(1))
        };
        self.0.iter().any(holds)
    }

    /// The tasks from `first` on, which must be one of them.
    pub fn starting_at(&self, first: u32) -> Self {
        let later = self.0.iter().filter(|(range, _)| *range.end() >= first);
        Self(later.map(|(range, step)| (first.max(*range.start())..=*range.end(), *step)).collect())
    }
}

/// Prints as Slurm does: `3,5-8,10-20:2`.
impl fmt::Display for TaskSet {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (range, step)) in self.0.iter().enumerate() {
            write!(out, "{}{}", if index > 0 { "," } else { "" }, range.start())?;
            if range.end() > range.start() {
                write!(out, "-{}", range.end())?;
                if *step > 1 {
                    write!(out, ":{step}")?;
                }
            }
        }
        Ok(())
    }
}
