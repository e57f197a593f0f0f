//! The changes that a what-if makes to a cluster.

use crate::model::{Cluster, Job, JobId, JobState, NodeSet, Outage, Settings, TaskSet};

/// Drains nodes: their jobs keep running, and no new job starts there.
pub fn drain(cluster: &mut Cluster, nodes: &NodeSet) {
    for node in nodes {
        cluster.nodes[node as usize].state.outage.get_or_insert(Outage::Drained);
    }
}

/// Passes a changed `PreemptMode` on to the partitions that inherit it. `scontrol` shows the cluster's mode
/// on a partition that has none of its own, so those are the ones whose mode equals the `baseline`.
pub fn follow_preempt_mode(cluster: &mut Cluster, baseline: &Settings) {
    if cluster.settings.preemption.mode != baseline.preemption.mode {
        for partition in &mut cluster.partitions {
            partition.preempt_mode.take_if(|mode| *mode == baseline.preemption.mode);
        }
    }
}

/// Ends a job, a whole hetjob, a whole array or one task, and frees its resources at once. It stays listed
/// as failed, for the jobs that depend on it. Returns whether there was anything to end.
pub fn cancel(cluster: &mut Cluster, id: JobId) -> bool {
    let mut found = false;
    let mut split_off = Vec::new();
    for job in cluster.jobs.iter_mut().filter(|job| is_unfinished(job)) {
        let is_named = job.answers_to(id);
        match (id.task, &mut job.pending_tasks) {
            _ if is_named => end(job),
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
        runs.extend(
            before.into_iter().chain(after).filter(|range| !range.is_empty()).map(|range| (range, step)),
        );
    }
    TaskSet(runs)
}
