//! The order in which pending jobs are considered.

use std::cmp::Reverse;
use std::collections::VecDeque;

use crate::model::{
    Cluster, Component, HetjobPriority, Job, JobIdx, PendingReason, PreemptAction, PreemptRule,
};

/// The pending jobs in Slurm's order, with preemptors moved before the jobs that they could preempt.
pub fn queue(cluster: &Cluster) -> Vec<JobIdx> {
    let pending = cluster.jobs.iter_enumerated().filter(|(_, job)| job.is_pending());
    let mut sorted: Vec<_> = pending.map(|(at, job)| (rank(cluster, job), at)).collect();
    sorted.sort_unstable();
    let sorted = sorted.into_iter().map(|(_, at)| at);
    if moves_preemptors(cluster) {
        let (held, open): (Vec<JobIdx>, Vec<JobIdx>) = sorted.partition(|&at| is_held(&cluster.jobs[at]));
        [preemptors_first(cluster, &open), held].concat()
    } else {
        sorted.collect()
    }
}

/// Whether the queue would be in the same order with `edited` in the place of `job`.
pub fn keeps_place(cluster: &Cluster, job: &Job, edited: &Job) -> bool {
    let (old, new) = (job.leader().qos.as_str(), edited.leader().qos.as_str());
    let is_alike_to = |other: &str| {
        preempts(cluster, old, other) == preempts(cluster, new, other)
            && preempts(cluster, other, old) == preempts(cluster, other, new)
    };
    rank(cluster, job) == rank(cluster, edited)
        && (!moves_preemptors(cluster) || cluster.qos.iter().all(|qos| is_alike_to(&qos.name)))
}

/// Preemption by tier or within a QOS runs from higher to lower rank anyway.
fn moves_preemptors(cluster: &Cluster) -> bool {
    let preemption = &cluster.settings.preemption;
    preemption.rule == PreemptRule::Qos && preemption.mode.action != PreemptAction::Off
}

fn preempts(cluster: &Cluster, one: &str, other: &str) -> bool {
    one != other && cluster.qos(one).is_some_and(|qos| qos.preempts.iter().any(|name| name == other))
}

fn is_held(job: &Job) -> bool {
    job.components.iter().any(|component| matches!(component.blocked_reason, Some(PendingReason::Held(_))))
}

fn rank(cluster: &Cluster, job: &Job) -> impl Ord + use<> {
    let tier = |component: &Component| {
        let partitions = component.partitions.iter().filter_map(|name| cluster.partition(name));
        partitions.map(|partition| partition.priority_tier).max().unwrap_or(1)
    };
    // Without a rule, Slurm starts a hetjob only once it has come to the last component.
    let rule = cluster.settings.backfill.hetjob_prio.unwrap_or(HetjobPriority::Min);
    let shared = |figure: &dyn Fn(&Component) -> u32| rule.of(job.components.iter().map(figure));
    let has_reservation = job.components.iter().any(|component| component.reservation.is_some());
    let urgency =
        Reverse((!is_held(job), has_reservation, shared(&tier), shared(&|component| component.priority)));
    let task = job.id.task.or_else(|| job.pending_tasks.as_ref()?.iter().next());
    (urgency, job.submit_time, job.id.number, task)
}

/// Keeps taking the first job that no remaining job could preempt. QOS that preempt each other in a
/// circle go by rank.
fn preemptors_first(cluster: &Cluster, sorted: &[JobIdx]) -> Vec<JobIdx> {
    let mut lines: Vec<(&str, VecDeque<usize>)> = Vec::new();
    for (place, &job) in sorted.iter().enumerate() {
        let qos = cluster.jobs[job].leader().qos.as_str();
        match lines.iter_mut().find(|(name, _)| *name == qos) {
            Some((_, line)) => line.push_back(place),
            None => lines.push((qos, VecDeque::from([place]))),
        }
    }
    let mut queue = Vec::with_capacity(sorted.len());
    while !lines.is_empty() {
        let must_wait: Vec<bool> =
            lines.iter().map(|(qos, _)| lines.iter().any(|(by, _)| preempts(cluster, by, qos))).collect();
        while let Some(next) = (0..lines.len()).min_by_key(|&line| (must_wait[line], lines[line].1.front())) {
            queue.extend(lines[next].1.pop_front().map(|place| sorted[place]));
            if lines[next].1.is_empty() {
                lines.remove(next);
                break;
            }
        }
    }
    queue
}
