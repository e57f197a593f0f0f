//! The event log in words.

use crate::explain::words::{count, kind_of_job};
use crate::store::{CommitmentRecord, EventKind, VictimOutcome, VictimRecord};

pub fn sentence(kind: &EventKind) -> String {
    match kind {
        EventKind::Committed(decision) => format!("committed {}", describe_commitment(decision)),
        EventKind::Repaired(decision) => {
            format!("repaired the plan, and committed {}", describe_commitment(decision))
        }
        EventKind::Started { job, nodes, waited_s, ordinary, .. } => {
            format!("{} {job} started on {nodes}, {waited_s} s after its commitment", kind_of_job(*ordinary))
        }
        EventKind::Released { job, cause, ordinary, .. } => {
            format!("released {} {job}: {cause}", kind_of_job(*ordinary))
        }
        EventKind::Declined { job, cause, ordinary, .. } => {
            format!("nobody is preempted for {} {job}: {cause}", kind_of_job(*ordinary))
        }
        EventKind::Signalled(victim) => {
            let method = match &victim.why_signals {
                Some(why) => format!(" (with hetplan's own signals, because {why})"),
                None if victim.by_slurm => " (through Slurm's preemption)".to_owned(),
                None => String::new(),
            };
            format!("signalled {}: {}{method}", describe_victim(victim), victim.message)
        }
        EventKind::Adopted(victim) => {
            format!("Slurm is already preempting {}: {}", describe_victim(victim), victim.message)
        }
        EventKind::Evicted { victim, outcome, ran_s } => {
            let outcome =
                if *outcome == VictimOutcome::Requeued { "is back in the queue" } else { "has ended" };
            format!("preempted {} after {ran_s} s; it {outcome}", describe_victim(victim))
        }
        EventKind::Spared(victim) => format!("{} is no longer a victim", describe_victim(victim)),
        EventKind::Paused { by } => format!("{by} paused new commitments"),
        EventKind::Resumed { by, job: None } => format!("{by} resumed new commitments"),
        EventKind::Resumed { by, job: Some(job) } => format!("{by} let job {job} commit again"),
    }
}

fn describe_commitment(
    CommitmentRecord { job, user, nodes, victims, ordinary, .. }: &CommitmentRecord,
) -> String {
    let listed = if victims.is_empty() { String::new() } else { format!(": {}", victims.join(",")) };
    format!(
        "{} {job} of {user} to {nodes}, with {}{listed}",
        kind_of_job(*ordinary),
        count(victims.len(), "victim")
    )
}

fn describe_victim(VictimRecord { job, user, nodes, .. }: &VictimRecord) -> String {
    format!("job {job} of {user} on {nodes}")
}
