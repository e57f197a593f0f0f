//! The fields of `Policy` that the enforcer sets.

use super::NOW;
use crate::model::*;
use crate::planner::{cycle, release};

const GRACE: Seconds = 60;
const HOURS: Seconds = 7200;

/// A node of 8 CPUs for each of `left`, filled by a preemptible job that has so long left. Node 0 has job 1.
fn cluster(left: &[Seconds]) -> Cluster {
    let capacity = Resources { cpus: 8, memory_mb: 8000, gres: Vec::new() };
    let mut cluster = Cluster::default();
    for (node, left) in (0..).zip(left) {
        cluster.nodes.push(Node { name: format!("n{node}"), capacity: capacity.clone(), ..Node::default() });
        let allocation = vec![Share { nodes: [node].into(), each: capacity.clone() }];
        let run =
            Some(Run { start: NOW - 100 - Time::from(node), end: NOW + left, allocation, ..Run::default() });
        add(
            &mut cluster,
            node + 1,
            Component { state: JobState::Running, qos: "low".into(), run, ..Component::default() },
        );
    }
    let nodes = (0..left.len() as NodeId).collect();
    cluster.partitions.push(Partition { name: "all".into(), nodes, ..Partition::default() });
    cluster.qos.push(Qos { name: "low".into(), grace_time: GRACE, ..Qos::default() });
    cluster.qos.push(Qos { name: "high".into(), preempts: vec!["low".into()], ..Qos::default() });
    cluster.settings.preemption.rule = PreemptRule::Qos;
    cluster.settings.preemption.mode.action = PreemptAction::Requeue;
    cluster.settings.kill_wait = 0;
    cluster
}

fn add(cluster: &mut Cluster, number: u32, component: Component) {
    let components = vec![Component { number, partitions: vec!["all".into()], ..component }];
    cluster.jobs.push(Job { id: number.into(), components, ..Job::default() });
}

/// Adds jobs 100, 101 and so on, each with its nodes and its CPUs on each.
fn with_pending(mut cluster: Cluster, sizes: &[(u32, u32)]) -> Cluster {
    for (number, &(nodes, cpus)) in (100..).zip(sizes) {
        let (max_nodes, tasks_per_node, memory) = (Some(nodes), Some(cpus), Some(Memory::PerNode(1000)));
        let request = Request { min_nodes: nodes, max_nodes, tasks_per_node, memory, ..Request::default() };
        add(
            &mut cluster,
            number,
            Component { qos: "high".into(), request, time_limit: Some(600), ..Component::default() },
        );
    }
    cluster
}

fn plan(cluster: &Cluster, policy: &Policy, ledger: &Ledger) -> (Plan, Ledger) {
    cycle(cluster, policy, ledger, NOW, &mut |_| None)
}

/// Each commitment's nodes, victims, and seconds until its start.
fn terms(ledger: &Ledger) -> Vec<(String, Vec<u32>, Seconds)> {
    let of = |it: &Commitment| {
        let victims = it.victims.iter().map(|run| run.job.number).collect();
        (Vec::from_iter(it.nodes()).join(","), victims, it.expected_start - NOW)
    };
    ledger.commitments.iter().map(of).collect()
}

fn first_terms(cluster: &Cluster, policy: &Policy) -> Vec<(String, Vec<u32>, Seconds)> {
    terms(&plan(cluster, policy, &Ledger::default()).1)
}

#[test]
fn refused_nodes_are_left_for_others_until_there_are_none() {
    let (cluster, mut policy) = (with_pending(cluster(&[HOURS; 2]), &[(1, 8)]), Policy::default());
    let refusal =
        |node: &str| Refusal { job: 100.into(), component: 0, nodes: vec![node.into()], words: "no".into() };
    let (_, ledger) = plan(&cluster, &policy, &Ledger::default());
    policy.refusals.push(refusal("n0"));
    let (_, ledger) = plan(&cluster, &policy, &ledger);
    assert_eq!(terms(&ledger), [("n1".into(), vec![2], GRACE)]);
    policy.refusals.push(refusal("n1"));
    let (plan, ledger) = plan(&cluster, &policy, &ledger);
    assert_eq!((ledger.commitments, ledger.evictions, ledger.backoffs), (vec![], vec![], vec![]));
    let Why::Waits { blocker, .. } = &plan.entries[0].why else { panic!("{plan:?}") };
    assert_eq!(*blocker, Some(PreemptionBlocker::Refused("no".into())));
}

#[test]
fn the_cycle_can_end_with_the_last_job_in_scope() {
    let cluster = with_pending(cluster(&[HOURS; 4]), &[(1, 8), (2, 8), (1, 8)]);
    let scope = Scope::Jobs(JobScope { min_cpus: 9, qos: vec!["high".into()], ..JobScope::default() });
    let (plan, _) =
        plan(&cluster, &Policy { scope, stop_after_scope: true, ..Policy::default() }, &Ledger::default());
    let states = Vec::from_iter(plan.entries.iter().map(|entry| entry.state));
    assert_eq!(states, [State::Planned, State::Preempting]);
}

#[test]
fn a_job_beyond_a_cap_is_left_to_slurm_with_no_victims() {
    let cluster = with_pending(cluster(&[HOURS; 2]), &[(1, 8), (1, 8)]);
    let per_owner = Caps { evicted_jobs: Some(1), ..Caps::default() };
    for policy in
        [Policy { max_commitments: Some(1), ..Policy::default() }, Policy { per_owner, ..Policy::default() }]
    {
        let (plan, ledger) = plan(&cluster, &policy, &Ledger::default());
        let (why, slot) = (&plan.entries[1].why, plan.entries[1].slot.as_ref().unwrap());
        assert!(matches!(
            why,
            Why::Waits { will_preempt: true, blocker: Some(PreemptionBlocker::Cap { .. }), .. }
        ));
        assert_eq!((ledger.commitments.len(), slot.start, slot.victims.len()), (1, NOW + GRACE, 0));
    }
}

#[test]
fn the_start_delay_is_in_the_estimate_and_must_fit_too() {
    let mut cluster = with_pending(cluster(&[HOURS]), &[(1, 8)]);
    let policy = Policy { start_delay: 30, ..Policy::default() };
    let (_, ledger) = plan(&cluster, &policy, &Ledger::default());
    assert_eq!(plan(&cluster, &policy, &ledger).0.entries[0].start(), Some(NOW + GRACE + 30));
    let (start, nodes) = (NOW + GRACE + 610, [0].into());
    cluster.reservations.push(Reservation { start, end: start + HOURS, nodes, ..Reservation::default() });
    assert_eq!([&Policy::default(), &policy].map(|policy| first_terms(&cluster, policy).len()), [1, 0]);
}

#[test]
fn patience_waits_no_longer_than_it_takes_to_spare_a_victim() {
    let patient = |patience| Policy { patience, ..Policy::default() };
    let running = || cluster(&[HOURS, HOURS, 3000, 600]);
    let (one, two) = (with_pending(running(), &[(1, 8)]), with_pending(running(), &[(2, 8)]));
    assert_eq!(first_terms(&one, &patient(599)), [("n0".into(), vec![1], GRACE)]);
    assert_eq!(first_terms(&one, &patient(3600)), [("n3".into(), vec![], 600)]);
    assert_eq!(first_terms(&two, &patient(600)), [("n0,n3".into(), vec![1], 600)]);
    let (_, ledger) = plan(&two, &patient(3600), &Ledger::default());
    assert_eq!(terms(&ledger), [("n2,n3".into(), vec![], 3000)]);
    let (later, _) = cycle(&two, &patient(3600), &ledger, NOW + 500, &mut |_| None);
    assert_eq!((later.entries[0].start(), later.changes), (Some(NOW + 3000), vec![]));
}

#[test]
fn patience_also_waits_for_a_job_that_cannot_be_preempted() {
    let mut cluster = with_pending(cluster(&[HOURS, 600]), &[(1, 8)]);
    cluster.jobs.raw[1].components[0].qos = "high".into();
    assert_eq!(
        first_terms(&cluster, &Policy { patience: 600, ..Policy::default() }),
        [("n1".into(), vec![], 600)]
    );
}

#[test]
fn small_jobs_share_a_node_and_its_victim_but_wide_ones_do_not() {
    let cluster = with_pending(cluster(&[HOURS; 2]), &[(1, 2), (2, 2), (1, 4)]);
    let policy = Policy { shares_nodes: true, ..Policy::default() };
    let shared = ("n0".to_owned(), vec![1], GRACE);
    let small = with_pending(self::cluster(&[HOURS; 2]), &[(1, 4); 3]);
    assert_eq!(first_terms(&small, &policy), [shared.clone(), shared.clone(), ("n1".into(), vec![2], GRACE)]);
    assert_eq!(first_terms(&cluster, &policy), [shared.clone(), shared]);
}

#[test]
fn a_commitment_that_cost_nobody_anything_backs_off_briefly() {
    let (cluster, mut ledger, mut now) = (with_pending(cluster(&[HOURS]), &[(1, 8)]), Ledger::default(), NOW);
    for delay in [10, 20, 40] {
        (_, ledger) = cycle(&cluster, &Policy::default(), &ledger, now, &mut |_| None);
        let cause = ReleaseCause::NotEnforced(String::new());
        release(&mut ledger, 100.into(), cause, &cluster.settings.backfill, now).unwrap();
        now += delay;
        assert_eq!(ledger.backoffs[0].until, Some(now));
    }
}
