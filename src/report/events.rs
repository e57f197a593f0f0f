//! The event log in words.

use crate::explain::words::count;
use crate::store::{CommitmentRecord, EventKind, VictimOutcome, VictimRecord};

pub fn sentence(kind: &EventKind) -> String {
    match kind {
        EventKind::Committed(decision) => format!("committed {}", describe_commitment(decision)),
        EventKind::Repaired(decision) => {
            format!("repaired the plan, and committed {}", describe_commitment(decision))
        }
        EventKind::Started { job, nodes, waited_s } => {
            format!("hetjob {job} started on {nodes}, {waited_s} s after its commitment")
        }
        EventKind::Released { job, cause } => format!("released hetjob {job}: {cause}"),
        EventKind::Declined { job, cause, .. } => format!("nobody is preempted for hetjob {job}: {cause}"),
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
        EventKind::Resumed { by, job: Some(job) } => format!("{by} let hetjob {job} commit again"),
    }
}

fn describe_commitment(CommitmentRecord { job, user, nodes, victims, .. }: &CommitmentRecord) -> String {
    let listed = if victims.is_empty() { String::new() } else { format!(": {}", victims.join(",")) };
    format!("hetjob {job} of {user} to {nodes}, with {}{listed}", count(victims.len(), "victim"))
}

fn describe_victim(VictimRecord { job, user, nodes, .. }: &VictimRecord) -> String {
    format!("job {job} of {user} on {nodes}")
}
