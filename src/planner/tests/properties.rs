//! What holds for every plan, with preemption in play.

use super::reference::Uses;
use super::world::worlds;
use super::{NOW, plan};
use crate::model::preempt_rules::{allocated_cpus_and_gpus, grace, may_preempt};
use crate::model::*;
use crate::planner::cycle;

/// An entry without its place in the list of jobs.
fn gist(entry: &Entry) -> Entry {
    Entry { job: 0.into(), ..entry.clone() }
}

fn gists(entries: &[Entry]) -> Vec<Entry> {
    entries.iter().map(gist).collect()
}

/// What is in the way of `entries[at]`: the entries before it, and the running jobs but those `gone`.
/// The victims of earlier entries stay until they are killed.
fn in_the_way<'a>(
    cluster: &'a Cluster,
    entries: &[Entry],
    at: usize,
    gone: impl Fn(&Job) -> bool,
) -> Uses<'a> {
    let earlier = || entries[..at].iter().filter_map(|entry| entry.slot.as_ref());
    let is_doomed =
        |job: &Job| earlier().any(|slot| job.run_id().is_some_and(|run| slot.victims.contains(&run)));
    let mut uses = Uses::of_running(cluster, |job| !gone(job) && !is_doomed(job));
    for job in cluster.jobs.iter().filter(|job| !gone(job) && is_doomed(job)) {
        for run in job.components.iter().filter_map(|component| component.run.as_ref()) {
            uses.add(
                &run.allocation,
                NOW..run.end.min(NOW + grace(cluster, job) + cluster.settings.kill_wait),
            );
        }
    }
    earlier().for_each(|slot| uses.add_slot(slot));
    uses
}

fn is_victim(slot: &Slot, job: &Job) -> bool {
    job.run_id().is_some_and(|run| slot.victims.contains(&run))
}

fn ends_by(job: &Job, time: Time) -> bool {
    job.leader().run.as_ref().is_some_and(|run| run.end <= time)
}

#[test]
fn no_start_breaks_a_license_or_a_limit() {
    let mut at_the_limit = 0;
    for cluster in worlds(150).filter(|cluster| !cluster.licenses.is_empty()) {
        let (plan, ledger) = plan(&cluster);
        let running = cluster.jobs.iter().filter_map(|job| {
            let killed = ledger.eviction(job.run_id()?).map(|it| NOW + it.grace + cluster.settings.kill_wait);
            let cpus = job.components.iter().map(|component| allocated_cpus_and_gpus(component).0).sum();
            Some((job, NOW..job.leader().run.as_ref()?.end.min(killed.unwrap_or(NEVER)), cpus))
        });
        let mut held: Vec<(&Job, _, u64)> = running.collect();
        for (entry, slot) in plan.entries.iter().filter_map(|entry| Some((entry, entry.slot.as_ref()?))) {
            let shares = slot.placements.iter().flat_map(|placement| &placement.allocation);
            let cpus = shares.map(|share| share.nodes.len() * u64::from(share.each.cpus)).sum();
            let (job, span) = (&cluster.jobs[entry.job], slot.start..slot.start + slot.duration);
            held.push((job, span.clone(), cpus));
            let limits = &cluster.qos(&job.leader().qos).unwrap().limits;
            for time in held.iter().map(|(_, other, _)| other.start).filter(|time| span.contains(time)) {
                let then = held.iter().filter(|(_, span, _)| span.contains(&time));
                let in_qos = then.clone().filter(|(other, ..)| other.leader().qos == job.leader().qos);
                let own = in_qos.clone().filter(|(other, ..)| other.user == job.user);
                let has_license = |job: &Job| !job.leader().request.licenses.is_empty();
                let licenses = then.filter(|(other, ..)| has_license(other)).count() as u64;
                for (used, allowed) in [
                    (licenses, has_license(job).then_some(cluster.licenses[0].total)),
                    (in_qos.map(|(.., cpus)| cpus).sum(), limits.group.tres.get("cpu").copied()),
                    (own.map(|(other, ..)| other.components.len() as u64).sum(), limits.per_user.jobs),
                ] {
                    assert!(
                        allowed.is_none_or(|allowed| used <= allowed),
                        "job {}: {used} of {allowed:?}",
                        job.id
                    );
                    at_the_limit += usize::from(allowed == Some(used));
                }
            }
        }
    }
    assert!(at_the_limit > 100, "{at_the_limit}");
}

#[test]
fn no_node_is_overbooked_at_any_time() {
    let (mut preempting, mut later_preempting) = (0, 0);
    for cluster in worlds(150) {
        let entries = plan(&cluster).0.entries;
        for (at, entry) in entries.iter().enumerate() {
            let (job, Some(slot)) = (&cluster.jobs[entry.job], &entry.slot) else { continue };
            let will_preempt = matches!(entry.why, Why::Waits { will_preempt: true, .. });
            let gone = |other: &Job| {
                let ends_in_grace = entry.state == State::Preempting && ends_by(other, slot.start);
                is_victim(slot, other)
                    || ends_in_grace
                    || (will_preempt && may_preempt(&cluster, job, other, slot.held_from))
            };
            in_the_way(&cluster, &entries, at, gone).assert_fits(job, slot);
            preempting += usize::from(entry.state == State::Preempting);
            later_preempting += usize::from(will_preempt);
        }
    }
    assert!(preempting > 100 && later_preempting > 100, "{preempting} and {later_preempting}");
}

#[test]
fn every_victim_is_allowed_and_needed() {
    let mut victims = 0;
    for cluster in worlds(150) {
        let entries = plan(&cluster).0.entries;
        let mut fenced = NodeSet::new();
        for (at, entry) in entries.iter().enumerate().filter(|(_, entry)| entry.state == State::Preempting) {
            let (job, slot) = (&cluster.jobs[entry.job], entry.slot.as_ref().unwrap());
            let nodes =
                slot.placements.iter().fold(NodeSet::new(), |all, each| all | nodes_of(&each.allocation));
            for spared in cluster.jobs.iter().filter(|other| is_victim(slot, other)) {
                assert!(may_preempt(&cluster, job, spared, NOW));
                let uses = in_the_way(&cluster, &entries, at, |other| {
                    is_victim(slot, other) && other.id != spared.id
                });
                // The slow planner knows no blocks, so there the victim must be needed on the chosen nodes.
                let barred = match cluster.topology {
                    Topology::Blocks { .. } => {
                        (0..cluster.nodes.len() as NodeId).collect::<NodeSet>() - &nodes
                    }
                    _ => fenced.clone(),
                };
                assert!(
                    !uses.fits(job, NOW..slot.start + slot.duration, &barred),
                    "job {} could spare {}",
                    job.id,
                    spared.id
                );
                victims += 1;
            }
            assert!(fenced.is_disjoint(&nodes), "two commitments share a node");
            fenced |= nodes;
        }
    }
    assert!(victims > 300, "{victims}");
}

#[test]
fn no_job_delays_one_before_it() {
    for cluster in worlds(40) {
        let whole = plan(&cluster).0.entries;
        for length in 1..whole.len() {
            let mut shorter = cluster.clone();
            shorter.jobs.retain(|job| whole[length..].iter().all(|entry| entry.id != job.id));
            assert_eq!(gists(&plan(&shorter).0.entries), gists(&whole[..length]));
        }
    }
}

#[test]
fn a_failed_statement_changes_nothing() {
    let mut failures = 0;
    for cluster in worlds(150) {
        let (whole, ledger) = plan(&cluster);
        let (placed, failed): (Vec<Entry>, Vec<Entry>) =
            whole.entries.into_iter().partition(|entry| entry.slot.is_some());
        // Only a job of a QOS that preempts nobody can be left out without changing the order.
        let is_dropped = |entry: &&Entry| {
            let qos = &cluster.jobs[entry.job].leader().qos;
            let is_last_of_its_qos = |other: &Entry| {
                cluster.jobs[other.job].leader().qos == *qos
                    && cluster.jobs[other.job].leader().priority < cluster.jobs[entry.job].leader().priority
            };
            cluster.qos(qos).unwrap().preempts.is_empty() || placed.iter().any(is_last_of_its_qos)
        };
        let dropped: Vec<JobId> = failed.iter().filter(is_dropped).map(|entry| entry.id).collect();
        let mut without = cluster.clone();
        without.jobs.retain(|job| !dropped.contains(&job.id));
        let (mut rest, same_ledger) = plan(&without);
        rest.entries.retain(|entry| entry.slot.is_some());
        assert_eq!((gists(&rest.entries), same_ledger), (gists(&placed), ledger));
        failures += dropped.len();
    }
    assert!(failures > 100, "{failures}");
}

#[test]
fn a_cycle_cut_at_any_point_is_the_start_of_the_whole_plan() {
    let mut cuts_with_commitments = 0;
    for cluster in worlds(6) {
        let (whole, whole_ledger) = plan(&cluster);
        for allowed in 0.. {
            let mut polls = 0..;
            let mut budget = |_| (polls.next() >= Some(allowed)).then_some(Stop::MaxTime);
            let (cut, ledger) = cycle(&cluster, &Policy::default(), &Ledger::default(), NOW, &mut budget);
            if cut.stopped_by.is_none() {
                assert_eq!((&cut, &ledger), (&whole, &whole_ledger));
                break;
            }
            let decided =
                cut.entries.iter().take_while(|entry| entry.why != Why::OutOfBudget(Stop::MaxTime)).count();
            assert_eq!(cut.entries[..decided], whole.entries[..decided]);
            assert_eq!(cut.entries.len(), whole.entries.len());
            assert!(cut.entries[decided..].iter().all(|entry| entry.state == State::Deferred));
            let committed = cut.entries.iter().filter(|entry| entry.state == State::Preempting).count();
            assert_eq!(ledger.commitments, whole_ledger.commitments[..committed]);
            assert_eq!(ledger.evictions, cut.evictions, "an eviction outside a stored plan");
            cuts_with_commitments += usize::from(committed > 0);
        }
    }
    assert!(cuts_with_commitments > 200, "{cuts_with_commitments}");
}

#[test]
fn the_order_of_the_input_does_not_matter() {
    for (seed, mut cluster) in (0..).zip(worlds(60)) {
        let (first, ledger) = plan(&cluster);
        assert_eq!(plan(&cluster), (first.clone(), ledger.clone()));
        let running = cluster.jobs.iter().filter(|job| job.run_id().is_some()).count();
        fastrand::Rng::with_seed(seed).shuffle(&mut cluster.jobs.raw[running..]);
        let (second, same_ledger) = plan(&cluster);
        assert_eq!((gists(&second.entries), same_ledger), (gists(&first.entries), ledger));
    }
}

#[test]
fn the_next_cycle_keeps_every_commitment() {
    for cluster in worlds(150) {
        let (_, ledger) = plan(&cluster);
        let (next, kept) =
            cycle(&cluster, &Policy::default(), &ledger, NOW + 10, &mut |_| Some(Stop::MaxTime));
        let terms = |each: &Commitment| (each.job, each.components.clone(), each.deadline);
        assert!(kept.commitments.iter().map(terms).eq(ledger.commitments.iter().map(terms)));
        for (after, before) in kept.commitments.iter().zip(&ledger.commitments) {
            // A victim that only an earlier job's plan made necessary is spared once the commitment comes first.
            assert!(
                after.victims == before.victims || (after.victims.is_empty() && after.clear_since.is_some())
            );
        }
        assert_eq!(next.changes, []);
    }
}
