//! Changes to a cluster.

use crate::model::{Cluster, Job, JobId, JobState, NodeSet, Outage, Settings, TaskSet};

/// The jobs on these nodes run on, and no other starts there.
pub fn drain(cluster: &mut Cluster, nodes: &NodeSet) {
    for node in nodes {
        cluster.nodes[node as usize].state.outage.get_or_insert(Outage::Drained);
    }
}

/// `scontrol` shows the cluster's `PreemptMode` on a partition that has none of its own. When the
/// cluster's is no longer as in `plain`, such partitions change with it.
pub fn follow_preempt_mode(cluster: &mut Cluster, plain: &Settings) {
    if cluster.settings.preemption.mode != plain.preemption.mode {
        for partition in &mut cluster.partitions {
            partition.preempt_mode.take_if(|mode| *mode == plain.preemption.mode);
        }
    }
}

/// Ends a job, a whole hetjob, a whole array or one task, and frees its room at once. It stays
/// listed as failed, for the jobs that depend on it. Returns whether there was anything to end.
pub fn cancel(cluster: &mut Cluster, id: JobId) -> bool {
    let mut found = false;
    let mut split_off = Vec::new();
    for job in cluster.jobs.iter_mut().filter(|job| is_unfinished(job)) {
        let has_record = job.components.iter().any(|component| component.number == id.number);
        match (id.task, &mut job.pending_tasks) {
            (None, _) if job.id.number == id.number || has_record => end(job),
            (Some(_), _) if job.id == id => end(job),
            (Some(task), Some(tasks)) if job.id.number == id.number && tasks.contains(task) => {
                *tasks = without(tasks, task);
                if tasks.0.is_empty() {
                    end(job);
                }
                split_off.push(Job { id, pending_tasks: None, ..job.clone() });
            }
            _ => continue,
        }
        found = true;
    }
    split_off.iter_mut().for_each(end);
    cluster.jobs.extend(split_off);
    found
}

fn is_unfinished(job: &Job) -> bool {
    job.components.iter().any(|component| !matches!(component.state, JobState::Completed | JobState::Failed))
}

fn end(job: &mut Job) {
    job.pending_tasks = None;
    for component in &mut job.components {
        (component.state, component.run) = (JobState::Failed, None);
    }
}

fn without(tasks: &TaskSet, task: u32) -> TaskSet {
    let mut runs = Vec::new();
    for (range, step) in tasks.0.iter().cloned() {
        if !range.contains(&task) {
            runs.push((range, step));
            continue;
        }
        let before = task.checked_sub(step).map(|last| *range.start()..=last);
        let after = task.checked_add(step).map(|first| first..=*range.end());
        runs.extend(before.into_iter().chain(after).filter(|part| !part.is_empty()).map(|part| (part, step)));
    }
    TaskSet(runs)
}
