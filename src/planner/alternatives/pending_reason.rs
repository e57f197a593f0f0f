//! Which of Slurm's own reasons for a pending job the planner accepts.

use crate::model::{Cluster, Job, JobState, PendingReason, Why};
use crate::planner::quotas::Quotas;

/// What keeps the job from being planned at all, by Slurm's word.
pub fn blocked_reason<'c>(cluster: &'c Cluster, quotas: &mut Quotas<'c>, job: &'c Job) -> Option<Why> {
    if !job.all_are(JobState::Pending) {
        return Some(Why::PartlyRunning);
    }
    let mut bars =
        job.components.iter().filter_map(|component| Some((component, component.blocked_reason.as_ref()?)));
    let standing = bars.find(|(component, blocked_reason)| {
        let PendingReason::Limit(reason) = blocked_reason else { return true };
        let partition = component.partitions.first().and_then(|name| cluster.partition(name));
        let rules = quotas.limits_for(job, component, partition);
        !rules.is_some_and(|rules| {
            !rules.is_empty()
                && rules.unmodelled.is_empty()
                && (rules.knows_association || !reason.starts_with("Assoc"))
        })
    });
    standing.map(|(_, blocked_reason)| Why::Blocked(blocked_reason.clone()))
}
