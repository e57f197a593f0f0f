//! The event log in words.

use crate::explain::words::count;
use crate::store::{Decision, Fate, Happening, Victim};

pub fn sentence(what: &Happening) -> String {
    match what {
        Happening::Committed(decision) => format!("committed {}", plan(decision)),
        Happening::Repaired(decision) => format!("repaired the plan, and committed {}", plan(decision)),
        Happening::Started { job, nodes, waited_s } => {
            format!("hetjob {job} started on {nodes}, {waited_s} s after its commitment")
        }
        Happening::Released { job, cause } => format!("released hetjob {job}: {cause}"),
        Happening::Signalled(victim) => format!("signalled {}: {}", whose(victim), victim.message),
        Happening::Adopted(victim) => {
            format!("adopted {}, which Slurm had begun to preempt: {}", whose(victim), victim.message)
        }
        Happening::Evicted { victim, fate, ran_s } => {
            let fate = if *fate == Fate::Requeued { "is back in the queue" } else { "has ended" };
            format!("evicted {} after {ran_s} s; it {fate}", whose(victim))
        }
        Happening::Spared(victim) => format!("spared {}", whose(victim)),
        Happening::Paused { by } => format!("{by} paused new commitments"),
        Happening::Resumed { by, job: None } => format!("{by} resumed new commitments"),
        Happening::Resumed { by, job: Some(job) } => format!("{by} let hetjob {job} commit again"),
    }
}

fn plan(Decision { job, user, nodes, victims, .. }: &Decision) -> String {
    let listed = if victims.is_empty() { String::new() } else { format!(": {}", victims.join(",")) };
    format!("hetjob {job} of {user} to {nodes}, with {}{listed}", count(victims.len(), "victim"))
}

fn whose(Victim { job, user, nodes, .. }: &Victim) -> String {
    format!("job {job} of {user} on {nodes}")
}
