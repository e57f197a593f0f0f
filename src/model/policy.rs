//! Which jobs may get a commitment, and within which caps. By default every job may, without caps.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Cluster, Gres, Job, JobId, NodeSet, Request, Seconds};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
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
    /// A job gets no commitment on nodes that Slurm has refused for it.
    pub refusals: Vec<Refusal>,
    /// The cycle ends with the last pending hetjob or job in scope. The jobs behind it get no entry.
    pub stop_after_scope: bool,
    /// How long Slurm takes to start a job once its victims have ended: the epilog and the wait for backfill.
    pub start_delay: Seconds,
    /// How long a job waits for running jobs to end by themselves, if that spares a victim.
    pub patience: Seconds,
    /// The most commitments that may be open at once. Further ordinary jobs are left to Slurm.
    pub max_commitments: Option<u64>,
    /// Whether the commitments of ordinary jobs of one node may share that node.
    pub shares_nodes: bool,
}

impl Policy {
    /// Whether a commitment of the job on this many nodes may share them with others like it.
    pub fn lets_share(&self, job: &Job, nodes: usize) -> bool {
        self.shares_nodes && !job.is_hetjob() && nodes == 1
    }

    pub fn refusals_of(&self, job: JobId) -> impl Iterator<Item = &Refusal> {
        self.refusals.iter().filter(move |refusal| refusal.job == job)
    }

    pub fn refused_nodes(&self, cluster: &Cluster, job: JobId, component: usize) -> NodeSet {
        let refusals = self.refusals_of(job).filter(|refusal| refusal.component == component);
        let names: BTreeSet<&String> = refusals.flat_map(|refusal| &refusal.nodes).collect();
        (0..).zip(&cluster.nodes).filter(|(_, node)| names.contains(&node.name)).map(|(id, _)| id).collect()
    }
}

/// Slurm's answer that a component would not start on certain nodes, even with the victims gone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    pub job: JobId,
    /// The component's offset.
    pub component: usize,
    pub nodes: Vec<String>,
    /// What Slurm said.
    pub words: String,
}

/// A job outside the scope is planned where it could preempt, but names no victim.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    #[default]
    EveryJob,
    Hetjobs,
    /// Hetjobs whose components all lie in these partitions.
    HetjobsIn(Vec<String>),
    /// Ordinary jobs and array tasks too.
    Jobs(JobScope),
}

/// Every hetjob in some partitions, and the other jobs there that have a listed QOS and reach each size.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobScope {
    /// `None` is every partition.
    pub partitions: Option<Vec<String>>,
    /// Empty for every QOS.
    pub qos: Vec<String>,
    pub min_nodes: u64,
    pub min_cpus: u64,
    pub min_gpus: u64,
}

impl JobScope {
    /// Goes by the least that the request asks for, whichever nodes it gets.
    fn is_large_enough(&self, request: &Request) -> bool {
        let count = |given: Option<u32>| u64::from(given.unwrap_or(1));
        let gpus = |all: &[Gres]| {
            all.iter().filter(|it| it.name == "gpu").fold(0, |sum: u64, it| sum.saturating_add(it.count))
        };
        let nodes = u64::from(request.min_nodes);
        let tasks = request.tasks.map_or(nodes * count(request.tasks_per_node), u64::from);
        let gpus = gpus(&request.gres_per_job)
            .max(gpus(&request.gres_per_node).saturating_mul(nodes))
            .max(gpus(&request.gres_per_task).saturating_mul(tasks))
            .max(gpus(&request.gres_per_socket).saturating_mul(nodes * count(request.sockets_per_node)));
        let cpus = tasks
            .saturating_mul(count(request.cpus_per_task))
            .max(nodes * u64::from(request.min_cpus_per_node))
            .max(gpus.saturating_mul(request.cpus_per_gpu.unwrap_or(0).into()));
        nodes >= self.min_nodes && cpus >= self.min_cpus && gpus >= self.min_gpus
    }
}

impl Scope {
    /// `partitions` are those in which the job may run.
    pub fn includes<'a>(&self, job: &Job, mut partitions: impl Iterator<Item = &'a String>) -> bool {
        match self {
            Self::EveryJob => true,
            Self::Hetjobs => job.is_hetjob(),
            Self::HetjobsIn(names) => job.is_hetjob() && partitions.all(|name| names.contains(name)),
            Self::Jobs(scope) => {
                let has_qos = scope.qos.is_empty() || scope.qos.contains(&job.leader().qos);
                scope.partitions.as_ref().is_none_or(|names| partitions.all(|name| names.contains(name)))
                    && (job.is_hetjob() || (has_qos && scope.is_large_enough(&job.leader().request)))
            }
        }
    }

    /// Whether it includes the job in the partitions that the job names, or else in the default one.
    pub fn covers(&self, cluster: &Cluster, job: &Job) -> bool {
        let needs_default = job.components.iter().any(|component| component.partitions.is_empty());
        let default = cluster.partitions.iter().filter(|each| needs_default && each.is_default);
        let named = job.components.iter().flat_map(|component| &component.partitions);
        self.includes(job, named.chain(default.map(|partition| &partition.name)))
    }
}

/// Bounds on the harm of commitments. `None` is no cap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caps {
    pub evicted_jobs: Option<u64>,
    pub evicted_gpus: Option<u64>,
    pub fenced_nodes: Option<u64>,
}
