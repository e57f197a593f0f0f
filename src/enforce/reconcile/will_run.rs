//! Has Slurm confirm that a job would start on its planned nodes, before anybody is evicted for it.

use crate::enforce::command::{ComponentTest, Verdict, WillRun};
use crate::enforce::observed::Observed;
use crate::enforce::real_preemption::PREEMPTOR;
use crate::hostlist;
use crate::model::{Association, Commitment, Job, JobId, Refusal, Seconds, Stage, Time};
use crate::slurm::request_options;
use crate::store::{ReservationSet, StoredState};

/// The first release known to test a pending job itself.
const TESTS_PENDING_JOBS: (u32, u32) = (26, 5);
/// The most age that a job may lose to that test.
const AGE_AT_STAKE: Seconds = 120;
/// How long refused nodes are not tried again.
const REFUSAL_LASTS: Seconds = 600;
/// After this many refusals the cause is taken to lie in the job, which is then left to Slurm.
const MAX_REFUSALS: usize = 4;

/// Whether the commitment has a victim that must wait for the test.
pub fn is_due(commitment: &Commitment, set: &ReservationSet, state: &StoredState) -> bool {
    let mut evictions = commitment.victims.iter().filter_map(|&run| state.ledger.eviction(run));
    !set.tested && evictions.any(|it| it.stage == Stage::Chosen && it.signalled_at.is_none())
}

/// Whether the pending job itself can be tested. It then needs a begin time within its pins, which resets
/// its age.
pub fn can_test_itself(observed: &Observed, job: &Job) -> bool {
    let settings = &observed.cluster.settings;
    let since = job.begin_time().unwrap_or(job.submit_time);
    let age_counts = settings.priority.age > 0 || !settings.priority.are_given;
    settings.release >= Some(TESTS_PENDING_JOBS)
        && since <= observed.now
        && (observed.now - since <= AGE_AT_STAKE || !age_counts)
        && job.components.iter().all(|component| component.deadline.is_none())
}

pub fn test(
    observed: &Observed,
    job: &Job,
    commitment: &Commitment,
    fence: String,
    start_by: Time,
) -> WillRun {
    let components = job.components.iter().zip(&commitment.components).map(|(component, planned)| {
        let nodes = Vec::from_iter(planned.nodes().map(str::to_owned));
        // `--nodelist` changes how Slurm lays a job out, where a pin and `--exclude` do not.
        let others = commitment.nodes().filter(|node| !planned.nodes().any(|own| own == *node));
        // With blocks, Slurm's test refuses a `--nodelist` of only some nodes, although the job would start.
        let required = &component.request.required_nodes;
        let names_some = (1..nodes.len() as u64).contains(&required.len());
        let given = [
            ("partition", planned.partition.clone()),
            ("time", ((commitment.duration + 59) / 60).to_string()),
            ("exclude", hostlist::fold(others)),
            ("nodelist", hostlist::fold(observed.cluster.node_names(required).filter(|_| !names_some))),
        ];
        let given = given.into_iter().filter(|(_, value)| !value.is_empty());
        let options = given.map(|(name, value)| format!("--{name}={value}"));
        ComponentTest {
            pending: (can_test_itself(observed, job) && !names_some).then_some(component.number),
            account: component.account.clone(),
            qos: component.qos.clone(),
            options: options.chain(request_options(&component.request)).collect(),
            nodes,
        }
    });
    let is_ours = |it: &&Association| {
        it.user.as_deref() == Some(&observed.user) && it.qos.iter().any(|qos| qos == PREEMPTOR)
    };
    let account = || observed.cluster.associations.iter().find(is_ours).map(|it| it.account.clone());
    let preemptor_account = observed.cluster.qos(PREEMPTOR).map(|_| account().unwrap_or_default());
    WillRun {
        preemptor_account,
        job: job.id,
        user: job.user.clone(),
        fence,
        start_by,
        components: components.collect(),
    }
}

/// Without a clear "no" the plan stands: Slurm alone would preempt without asking, too.
pub fn record_verdict(test: &WillRun, verdict: &Verdict, now: Time, state: &mut StoredState) {
    if let &Verdict::No { component, ref words } = verdict {
        let nodes = test.components[component].nodes.clone();
        state
            .enforcer
            .refusals
            .push((now, Refusal { job: test.job, component, nodes, words: words.clone() }));
    } else if let Some(set) = state.enforcer.reservations_mut(test.job) {
        set.tested = true;
    }
}

/// Forgets old refusals, and returns those that the planner must heed.
pub fn current_refusals(observed: &Observed, state: &mut StoredState) -> Vec<Refusal> {
    let refusals = &mut state.enforcer.refusals;
    refusals.retain(|(time, refusal)| {
        observed.now.saturating_sub(*time) < REFUSAL_LASTS
            && observed.job_or_task(refusal.job).is_some_and(|job| job.is_pending())
    });
    let count = |job: JobId| refusals.iter().filter(|(_, refusal)| refusal.job == job).count();
    let all_nodes = || observed.cluster.nodes.iter().map(|node| node.name.clone()).collect();
    let widened = |(_, refusal): &(Time, Refusal)| match count(refusal.job) < MAX_REFUSALS {
        true => refusal.clone(),
        false => Refusal { nodes: all_nodes(), ..refusal.clone() },
    };
    refusals.iter().map(widened).collect()
}
