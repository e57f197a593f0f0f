//! The changes that the enforcer can ask of Slurm, as values.

use std::fmt;

use crate::model::{Job, JobId, RunId, Seconds, TaskSet, Time};

/// One change to the cluster.
#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    /// Creates an active reservation that no user's job may enter.
    CreateFence {
        name: String,
        nodes: Vec<String>,
        end: Time,
    },
    ExtendFence {
        name: String,
        end: Time,
    },
    CreatePin {
        name: String,
        nodes: Vec<String>,
        user: String,
        start: Time,
        duration: Seconds,
    },
    /// Moves the start of a pin. A `start` of `None` means now.
    MovePin {
        name: String,
        start: Option<Time>,
    },
    Delete {
        name: String,
    },
    Update(JobRecordId, JobUpdate),
    /// Writes to the output of the job with this numeric id.
    Notify(u32, String),
    /// The same for many jobs, in the background. Later commands wait for it for a second at most.
    NotifyAll(Vec<(u32, String)>),
    Preempt(PreemptOp, Vec<RunId>),
    /// Lifts a hold, or a fixed priority.
    Release(Vec<JobRecordId>),
    /// Asks for the allocation now or never.
    Allocate(Allocation),
    /// Queues it as a batch job.
    Submit(Allocation),
    /// Cancels the allocations that are queued in this reservation.
    Withdraw {
        reservation: String,
    },
    /// Commands whose order does not matter, which may run side by side.
    Together(Vec<Command>),
}

/// A request whose only purpose is that Slurm preempts for it.
#[derive(Clone, Debug, PartialEq)]
pub struct Allocation {
    pub reservation: String,
    pub partition: String,
    pub qos: Option<&'static str>,
    pub account: Option<String>,
    pub nodes: Vec<String>,
    /// In all. `None` asks for the whole nodes.
    pub cpus: Option<u32>,
    pub tasks_per_core: Option<u32>,
}

/// An operation on a victim. None of them can be undone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PreemptOp {
    /// SIGCONT and SIGTERM to the steps, as at the start of Slurm's own grace.
    Signal,
    Requeue,
    Cancel,
    /// Requeues a job that has exited.
    RequeueFinished,
}

/// The fields that an update sets. An empty string clears its field.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobUpdate {
    pub reservation: Option<String>,
    pub admin_comment: Option<String>,
    pub begin: Option<Time>,
    pub dependency: Option<String>,
    pub priority: Option<u32>,
    pub nice: Option<i64>,
}

/// Exactly one of Slurm's job records. A bare id would reach a whole hetjob or array.
#[derive(Clone, Debug, PartialEq)]
pub struct JobRecordId {
    pub job: JobId,
    pub offset: Option<usize>,
    pub tasks: Option<TaskSet>,
}

impl JobRecordId {
    pub fn of(job: &Job, component: usize) -> Self {
        Self { job: job.id, offset: job.is_hetjob().then_some(component), tasks: job.pending_tasks.clone() }
    }
}

impl fmt::Display for JobRecordId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.tasks, self.offset) {
            (Some(tasks), _) => write!(out, "{}_[{tasks}]", self.job.number),
            (None, Some(offset)) => write!(out, "{}+{offset}", self.job),
            (None, None) => write!(out, "{}", self.job),
        }
    }
}

/// One step of a pass.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Run(Command),
    /// Sets up this job's reservations. After one refusal, the job's other such steps and its test are skipped.
    SetUp(JobId, Command),
    Test(WillRun),
    /// Commands that stop at the first refusal.
    InOrder(Vec<Command>),
    /// Has Slurm begin or end the grace of these victims.
    PreemptBySlurm(Vec<RunId>),
}

/// The question whether a job would start on its planned nodes, once the jobs that it may preempt are gone.
#[derive(Clone, Debug, PartialEq)]
pub struct WillRun {
    pub job: JobId,
    pub user: String,
    pub fence: String,
    /// Our account for the QOS of `hetplan setup`, which stands in for a QOS that we may not use. It is empty
    /// where Slurm asks for none.
    pub preemptor_account: Option<String>,
    /// A later start means that something else is in the way.
    pub start_by: Time,
    pub components: Vec<ComponentTest>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ComponentTest {
    /// Its numeric job id, if Slurm can test the record itself.
    pub pending: Option<u32>,
    pub account: String,
    pub qos: String,
    /// The sbatch options of a request like it, within the fence.
    pub options: Vec<String>,
    pub nodes: Vec<String>,
}

/// Slurm's answer to a `WillRun`, with its words.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Yes,
    No {
        component: usize,
        words: String,
    },
    /// Slurm refused the question.
    Unknown(String),
}
