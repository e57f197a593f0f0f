//! Which of Slurm's own reasons for a pending job the planner accepts.

use crate::model::{Cluster, Job, JobState, PendingReason, Why};
use crate::planner::quotas::Quotas;

/// Slurm's reason to leave the job pending, unless it is a limit that the planner checks itself.
pub fn blocked_reason<'c>(cluster: &'c Cluster, quotas: &mut Quotas<'c>, job: &'c Job) -> Option<Why> {
    if !job.all_are(JobState::Pending) {
        return Some(Why::PartlyRunning);
    }
    let mut reasons =
        job.components.iter().filter_map(|component| Some((component, component.blocked_reason.as_ref()?)));
    let accepted = reasons.find(|(component, blocked_reason)| {
        let PendingReason::Limit(reason) = blocked_reason else { return true };
        let partition = component.partitions.first().and_then(|name| cluster.partition(name));
        let limits = quotas.limits_for((job, component, partition));
        let Some(limits) = limits.filter(|limits| !limits.is_empty()) else { return true };
        !limits.unmodelled.is_empty() || (reason.starts_with("Assoc") && !limits.knows_association)
    });
    accepted.map(|(_, blocked_reason)| Why::Blocked(blocked_reason.clone()))
}
