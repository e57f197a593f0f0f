//! The changes that a job's owner can make to it while it waits.

use crate::model::{Component, Dependency, Job, NodeSet, PendingReason, Seconds};
use crate::slurm::units::format_duration;

/// One change to a pending job. `component` is an offset within a hetjob.
#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    /// Applies to each component whose limit is longer.
    TimeLimit(Seconds),
    /// Keeps the number of tasks on each node.
    Nodes {
        component: usize,
        from: u32,
        to: u32,
    },
    Partition {
        component: usize,
        name: String,
    },
    Qos(String),
    NoConstraint {
        component: usize,
    },
    NoRequiredNodes {
        component: usize,
    },
    NoDependency,
    NoBeginTime,
    Release,
}

impl Edit {
    pub fn applied_to(&self, job: &Job) -> Job {
        let mut edited = job.clone();
        for (offset, record) in edited.components.iter_mut().enumerate() {
            self.apply(offset, record, job);
        }
        edited
    }

    fn apply(&self, offset: usize, record: &mut Component, job: &Job) {
        let request = &mut record.request;
        match *self {
            Self::TimeLimit(limit) => {
                record.time_limit = Some(record.time_limit.map_or(limit, |old| old.min(limit)))
            }
            Self::Nodes { component, from, to } if component == offset => {
                (request.min_nodes, request.max_nodes) = (to, Some(to));
                let each = request.tasks.map(|tasks| tasks.div_ceil(from)).or(request.tasks_per_node);
                request.tasks = Some(each.unwrap_or(1).saturating_mul(to));
            }
            Self::Partition { component, ref name } if component == offset => {
                record.partitions = vec![name.clone()]
            }
            Self::Qos(ref name) => record.qos.clone_from(name),
            Self::NoConstraint { component } if component == offset => request.constraint = None,
            Self::NoRequiredNodes { component } if component == offset => {
                request.required_nodes = NodeSet::new()
            }
            Self::NoDependency => record.dependency = Dependency::default(),
            Self::NoBeginTime => record.eligible_time = Some(job.submit_time),
            // Only Slurm knows the priority that it will get, so it is planned with the lowest.
            Self::Release if matches!(record.blocked_reason, Some(PendingReason::Held(_))) => {
                (record.blocked_reason, record.priority) = (None, record.priority.max(1));
            }
            _ => {}
        }
    }

    /// The `scontrol` commands that make the edit, each as its arguments. If there are none, the job must be
    /// resubmitted.
    pub fn commands(&self, job: &Job) -> Vec<Vec<String>> {
        let edited = self.applied_to(job);
        let pairs = job.components.iter().zip(&edited.components).enumerate();
        let changed = pairs.filter(|(_, (old, new))| old != new);
        changed.filter_map(|(offset, (_, new))| Some(self.command(self.target(job, offset)?, new))).collect()
    }

    /// The id that selects exactly this record. A bare id would also select an array's running tasks, or
    /// every component of a hetjob. `scontrol` changes nodes only by a plain id that has a single record.
    fn target(&self, job: &Job, offset: usize) -> Option<String> {
        let changes_nodes = matches!(self, Self::Nodes { .. } | Self::NoRequiredNodes { .. });
        match (&job.pending_tasks, job.is_hetjob(), changes_nodes) {
            (Some(tasks), _, false) => Some(format!("{}_[{tasks}]", job.id.number)),
            (Some(_), _, true) => None,
            (None, true, false) => Some(format!("{}+{offset}", job.id)),
            (None, true, true) => (offset > 0).then(|| job.components[offset].number.to_string()),
            (None, false, _) => Some(job.id.to_string()),
        }
    }

    fn command(&self, target: String, edited: &Component) -> Vec<String> {
        let settings = match self {
            Self::Release => return vec!["scontrol".into(), "release".into(), target],
            Self::TimeLimit(limit) => vec![format!("TimeLimit={}", format_duration(*limit))],
            Self::Nodes { to, .. } => {
                // Slurm keeps the old totals unless it is told the new ones.
                let tasks = edited.request.tasks.unwrap_or(*to);
                let cpus = tasks.saturating_mul(edited.request.cpus_per_task.unwrap_or(1));
                vec![format!("NumNodes={to}-{to}"), format!("NumTasks={tasks}"), format!("NumCPUs={cpus}")]
            }
            Self::Partition { name, .. } => vec![format!("Partition={name}")],
            Self::Qos(name) => vec![format!("QOS={name}")],
            Self::NoConstraint { .. } => vec!["Features=".into()],
            Self::NoRequiredNodes { .. } => vec!["ReqNodeList=".into()],
            Self::NoDependency => vec!["Dependency=".into()],
            Self::NoBeginTime => vec!["StartTime=now".into()],
        };
        ["scontrol".into(), "update".into(), format!("JobId={target}")].into_iter().chain(settings).collect()
    }
}
