//! A job that is tried in a paused cycle gets what a whole cycle would give it.

use super::world::worlds;
use super::{NOW, plan};
use crate::model::{Job, Ledger, Policy};
use crate::planner::PausedCycle;

const EDITS: [fn(&mut Job); 6] = [
    |_| (),
    |job| job.components.iter_mut().for_each(|component| component.time_limit = Some(600)),
    |job| job.components[0].partitions = vec!["all".into()],
    |job| job.components.iter_mut().for_each(|component| component.qos = "high".into()),
    |job| job.components.iter_mut().for_each(|component| component.qos = "low".into()),
    |job| job.components.iter_mut().for_each(|component| component.priority += 500),
];

#[test]
fn an_edited_job_gets_the_entry_of_a_whole_cycle_or_none() {
    let (policy, ledger) = (Policy::default(), Ledger::default());
    let (mut answered, mut declined) = (0, 0);
    for cluster in worlds(6) {
        for (at, job) in cluster.jobs.iter_enumerated().filter(|(_, job)| job.is_pending()).step_by(3) {
            let paused = PausedCycle::before(job.id, &cluster, &policy, &ledger, NOW);
            for edit in EDITS {
                let mut edited = cluster.clone();
                edit(&mut edited.jobs[at]);
                let Some(entry) = paused.entry_as(&edited.jobs[at]) else {
                    declined += 1;
                    continue;
                };
                answered += 1;
                assert_eq!(plan(&edited).0.entries.iter().find(|other| other.id == job.id), Some(&entry));
            }
        }
    }
    assert!(answered > 150 && declined > 50, "{answered} and {declined}");
}
