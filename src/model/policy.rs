//! Which jobs may get a commitment, and within which caps. By default every job may, without caps.

use std::collections::BTreeSet;

use super::{Job, JobId};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    pub scope: Scope,
    pub per_plan: Caps,
    /// Over one owner's open commitments.
    pub per_owner: Caps,
    pub per_hour: Caps,
    /// Running jobs that must not become victims.
    pub protected: BTreeSet<JobId>,
    /// Jobs that commit even when they fit now, because Slurm leaves them waiting.
    pub starving: BTreeSet<JobId>,
}

/// A job outside the scope is planned where it could preempt, but names no victim.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Scope {
    #[default]
    EveryJob,
    Hetjobs,
    /// Hetjobs whose components all lie in these partitions.
    HetjobsIn(Vec<String>),
}

impl Scope {
    /// `partitions` are those in which the job may run.
    pub fn includes<'a>(&self, job: &Job, mut partitions: impl Iterator<Item = &'a String>) -> bool {
        match self {
            Self::EveryJob => true,
            Self::Hetjobs => job.is_hetjob(),
            Self::HetjobsIn(names) => job.is_hetjob() && partitions.all(|name| names.contains(name)),
        }
    }
}

/// Bounds on the harm of commitments. `None` is no cap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Caps {
    pub evicted_jobs: Option<u64>,
    pub evicted_gpus: Option<u64>,
    pub fenced_nodes: Option<u64>,
}
