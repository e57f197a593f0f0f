//! Finds the pending jobs that depend on a running one, and says whether preempting it would harm them.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::DependsOn::{End, Failure, Impossible, Singleton, Start, Success};
use crate::model::JobState::Pending;
use crate::model::{Cluster, Component, Eviction, Job, JobId, PreemptAction};

/// Deferring more dependents than this would take too many commands.
const MAX_DEPENDENTS: usize = 256;

/// A pending component with a dependency.
#[derive(Clone, Copy)]
pub struct Dependent<'a> {
    pub job: &'a Job,
    pub offset: usize,
}

impl<'a> Dependent<'a> {
    pub fn component(&self) -> &'a Component {
        &self.job.components[self.offset]
    }
}

/// The dependents of a cluster, by the job that they wait for.
#[derive(Default)]
pub struct DependentIndex<'a> {
    by_id: BTreeMap<JobId, Vec<Dependent<'a>>>,
    /// By user and job name.
    singletons: BTreeMap<(&'a str, &'a str), Vec<Dependent<'a>>>,
}

impl<'a> DependentIndex<'a> {
    pub fn of(cluster: &'a Cluster) -> Self {
        let mut index = Self::default();
        for job in &cluster.jobs {
            for (offset, component) in job.components.iter().enumerate() {
                for condition in component.dependency.conditions.iter().filter(|_| component.state == Pending)
                {
                    let dependents = match *condition {
                        End(id) | Success(id) | Failure(id) => index.by_id.entry(id).or_default(),
                        Singleton => index.singletons.entry((&job.user, &job.name)).or_default(),
                        Start(..) | Impossible(_) => continue,
                    };
                    dependents.push(Dependent { job, offset });
                }
            }
        }
        index
    }

    /// The dependents that wait for the end of `job`, of one of its components, or of its array.
    pub fn on(&self, job: &'a Job) -> Vec<Dependent<'a>> {
        let numbers = job.components.iter().map(|component| component.number).chain([job.id.number]);
        let named = numbers.map(JobId::from).chain([job.id]).filter_map(|id| self.by_id.get(&id));
        let all = named.chain(self.singletons.get(&(job.user.as_str(), job.name.as_str()))).flatten();
        let mut seen = BTreeSet::new();
        all.filter(|dependent| seen.insert((dependent.job.id, dependent.offset))).copied().collect()
    }
}

/// Says why deferring these dependents would not protect them if the victim exited on its signal. Returns
/// `None` when it would.
pub fn at_risk(eviction: &Eviction, dependents: &[Dependent]) -> Option<String> {
    // Without grace there is no signal to exit on.
    if eviction.grace == 0 {
        return None;
    }
    let tests_exit_code = |dependent: &&Dependent| {
        let conditions = &dependent.component().dependency.conditions;
        conditions.iter().any(|on| matches!(on, Success(_) | Failure(_)))
    };
    let mut testers = dependents.iter().filter(tests_exit_code);
    if eviction.action != PreemptAction::Requeue {
        let first = testers.next()?.job.id;
        return Some(format!("it cannot be requeued, and job {first} would take its exit for its result"));
    }
    if let Some(Dependent { job, .. }) = testers.find(|it| it.component().dies_with_dependency) {
        return Some(format!("Slurm would cancel job {}, which depends on it", job.id));
    }
    (dependents.len() > MAX_DEPENDENTS).then(|| format!("over {MAX_DEPENDENTS} jobs depend on it"))
}
