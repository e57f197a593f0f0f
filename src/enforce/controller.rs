//! All that the enforcer may ask of Slurm.

use std::collections::BTreeSet;
use std::fmt;

use crate::model::{Cluster, Job, JobId, RunId, Seconds, TaskSet, Time};
use crate::problem::Problem;
use crate::slurm::Zone;
use crate::slurm::snapshot::Reply;

pub trait Controller {
    fn now(&self) -> Time;
    /// The ids of the pending hetjobs, by the cheapest question there is.
    fn pending_hetjobs(&mut self) -> Result<BTreeSet<u32>, Problem>;
    /// The whole cluster. Unless `fresh`, what seldom changes may be a minute old.
    fn look(&mut self, fresh: bool) -> Result<Sight, Problem>;
    /// The jobs alone, after a look.
    fn jobs(&mut self) -> Result<Vec<Job>, Problem>;
    fn execute(&mut self, command: &Command) -> Result<(), Fault>;
}

#[derive(Debug, Default)]
pub struct Sight {
    pub cluster: Cluster,
    /// When the look began.
    pub now: Time,
    pub zone: Zone,
    /// What the cluster was read from.
    pub replies: Vec<Reply>,
}

/// Either way, a part of the command may have taken effect.
#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    Refused(String),
    NoAnswer(Problem),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    /// An active reservation that no user's job may enter.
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
    /// `None` is now.
    MovePin {
        name: String,
        start: Option<Time>,
    },
    Delete {
        name: String,
    },
    Update(Address, Fields),
    /// Writes to the output of the job with this numeric id.
    Notify(u32, String),
    End(Blow, Vec<RunId>),
    /// Commands whose order does not matter, which may run side by side.
    Together(Vec<Command>),
}

/// The commands that cannot be undone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blow {
    /// SIGCONT and SIGTERM to the steps, as at the start of Slurm's own grace.
    Signal,
    Requeue,
    Cancel,
    /// Requeues a job that has exited.
    Revive,
}

/// What an update sets. An empty text clears its field.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fields {
    pub reservation: Option<String>,
    pub admin_comment: Option<String>,
    pub begin: Option<Time>,
    pub dependency: Option<String>,
}

/// Exactly one of Slurm's job records. A bare id would reach a whole hetjob or array.
#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    pub job: JobId,
    pub offset: Option<usize>,
    pub tasks: Option<TaskSet>,
}

impl Address {
    pub fn of(job: &Job, component: usize) -> Self {
        Self { job: job.id, offset: job.is_hetjob().then_some(component), tasks: job.pending_tasks.clone() }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.tasks, self.offset) {
            (Some(tasks), _) => write!(out, "{}_[{tasks}]", self.job.number),
            (None, Some(offset)) => write!(out, "{}+{offset}", self.job),
            (None, None) => write!(out, "{}", self.job),
        }
    }
}
