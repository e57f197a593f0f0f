//! What holds for commitments from one cycle to the next, under every policy.

use super::NOW;
use super::world::worlds;
use crate::model::*;
use crate::planner::cycle;

fn policies() -> [Policy; 2] {
    let patient = Policy { patience: 1500, start_delay: 40, shares_nodes: true, ..Policy::default() };
    [Policy::default(), patient]
}

/// Signals every victim at once, and takes each job off the cluster when it is killed or reaches its limit.
fn advance(cluster: &mut Cluster, ledger: &mut Ledger, now: Time) {
    ledger.evictions.iter_mut().for_each(|eviction| _ = eviction.signalled_at.get_or_insert(NOW));
    let kill_wait = cluster.settings.kill_wait;
    cluster.jobs.retain(|job| {
        let killed = job.run_id().and_then(|run| ledger.eviction(run)).map(|it| NOW + it.grace + kill_wait);
        job.leader().run.as_ref().is_none_or(|run| run.end.min(killed.unwrap_or(NEVER)) > now)
    });
}

#[test]
fn every_commitment_is_clear_when_it_was_promised_to_be() {
    let mut clear = 0;
    for (seed, cluster) in worlds(100).enumerate() {
        for policy in policies() {
            let (_, first) = cycle(&cluster, &policy, &Ledger::default(), NOW, &mut |_| None);
            for promised in &first.commitments {
                let (mut later, mut ledger, now) = (cluster.clone(), first.clone(), promised.clear_at());
                // Slurm would have started the others by then, and they would not run for longer.
                ledger.commitments.retain(|other| other.job == promised.job || other.clear_at() > now);
                advance(&mut later, &mut ledger, now);
                let (plan, kept) = cycle(&later, &policy, &ledger, now, &mut |_| Some(Stop::MaxTime));
                let entry = plan.entries.iter().find(|entry| entry.id == promised.job).unwrap();
                assert_eq!(entry.why, Why::NodesClear, "world {seed}, job {}: {:?}", entry.id, plan.changes);
                assert_eq!(kept.commitment(promised.job).unwrap().components, promised.components);
                clear += 1;
            }
        }
    }
    assert!(clear > 300, "{clear}");
}

#[test]
fn no_commitment_outlives_its_license() {
    let mut released = 0;
    for mut cluster in worlds(150) {
        let (_, ledger) = super::plan(&cluster);
        cluster.licenses.iter_mut().for_each(|license| license.used_elsewhere = license.total);
        let (_, next) = cycle(&cluster, &Policy::default(), &ledger, NOW + 10, &mut |_| None);
        for job in cluster.jobs.iter().filter(|job| !job.leader().request.licenses.is_empty()) {
            assert_eq!(next.commitment(job.id), None);
            released += usize::from(ledger.commitment(job.id).is_some());
        }
        let is_listed = |it: &Eviction| next.commitments.iter().any(|each| each.victims.contains(&it.run));
        assert!(next.evictions.iter().all(is_listed));
    }
    assert!(released > 10, "{released}");
}
