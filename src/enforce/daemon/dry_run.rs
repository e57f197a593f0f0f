//! `run --dry-run`: logs each decision once, and then what Slurm did by itself.

use std::collections::BTreeMap;
use std::fs::File;

use tracing::{info, warn};

use super::followed::{Followed, lost_run};
use super::poll::ChangeDetector;
use crate::enforce::client::{Freshness, Interest, SlurmClient};
use crate::enforce::config::Config;
use crate::enforce::observed::Observed;
use crate::enforce::outcome::Pass;
use crate::enforce::reconcile::{cost, plan};
use crate::explain::words::kind_of_job;
use crate::model::{Commitment, JobId, Ledger, Time};
use crate::problem::Result;
use crate::store::{CommitmentRecord, Decision, DryRunEvent, Event, EventKind, Log, Store, StoredState};

/// What a dry run remembers between passes, in place of the stored state.
#[derive(Default)]
pub struct DryRun {
    followed: BTreeMap<JobId, Followed>,
    fitting_since: Vec<(u32, Time)>,
    declined: Vec<(JobId, String)>,
    /// Its own log and the lock on it, unless the state directory cannot be written.
    log: Option<(Log<DryRunEvent>, File)>,
}

impl DryRun {
    /// Begins a dry run, and says where its events go.
    pub fn new(store: &Store) -> Self {
        let log = store.lock_dry_run().map(|lock| (store.dry_run_log(), lock));
        match &log {
            Ok((log, _)) => info!(
                "dry run: nothing is changed in the cluster; `hetplan status --summary` adds up {}",
                log.path().display()
            ),
            Err(problem) => {
                info!("dry run: nothing is changed, in the cluster or in the state directory");
                warn!("`hetplan status --summary` will not show this dry run: {problem}");
            }
        }
        Self { log: log.ok(), ..Self::default() }
    }

    /// Plans on a copy of the stored state, and changes nothing but its own log.
    pub fn poll(
        &mut self,
        client: &mut impl SlurmClient,
        detector: &mut ChangeDetector,
        mut state: StoredState,
        config: &Config,
    ) -> Result<Pass> {
        let mut interest = Interest::of(&config.policy.scope, &state);
        interest.jobs.extend(self.followed.values().flat_map(Followed::interest));
        client.watch(interest);
        if self.followed.is_empty() && !detector.needs_fetch(client)? {
            return Ok(Pass::default());
        }
        let observed = Observed::new(&mut client.fetch(Freshness::Cached)?, None);
        detector.record_fetch(&observed, config);
        let (mut lines, mut events) = (Vec::new(), Vec::new());
        self.followed.retain(|_, followed| {
            lines.extend(followed.observe(&observed, &mut events));
            !followed.is_over()
        });
        (state.enforcer.fitting_since, state.unlogged) =
            (std::mem::take(&mut self.fitting_since), Vec::new());
        state.enforcer.declined = std::mem::take(&mut self.declined);
        let planned = plan(&observed, config, &mut state, &mut |_| None);
        (self.fitting_since, self.declined) = (state.enforcer.fitting_since, state.enforcer.declined);
        for event in state.unlogged {
            match event.kind {
                EventKind::Declined { job, class, cause, ordinary, user } => {
                    lines.push(format!("nobody is preempted for {} {job}: {cause}", kind_of_job(ordinary)));
                    events.push(DryRunEvent::WouldDecline {
                        job,
                        user: user.unwrap_or_default(),
                        class,
                        cause,
                    });
                }
                EventKind::Committed(record) => {
                    let job = record.job.parse().ok().filter(|job| !self.followed.contains_key(job));
                    let Some(commitment) = job.and_then(|job| state.ledger.commitment(job)) else { continue };
                    lines.push(describe(&record));
                    events.push(DryRunEvent::WouldCommit(decision(
                        record,
                        commitment,
                        &state.ledger,
                        &observed,
                    )));
                    self.followed.insert(commitment.job, Followed::new(commitment, &observed));
                }
                _ => {}
            }
        }
        let mut notices = planned.notices;
        if let Some((log, _)) = self.log.as_ref().filter(|_| !events.is_empty()) {
            let events = Vec::from_iter(events.into_iter().map(|kind| Event { time: observed.now, kind }));
            let failure = log.append(&events).err();
            notices.extend(failure.map(|problem| format!("the summary will lack these events: {problem}")));
        }
        Ok(Pass {
            observed: Some(observed.into()),
            method: planned.method,
            notices,
            dry_run_log: lines,
            ..Pass::default()
        })
    }
}

fn describe(decision: &CommitmentRecord) -> String {
    let CommitmentRecord { job, user, nodes, victims, ordinary, .. } = decision;
    let victims = if victims.is_empty() { "nobody".to_owned() } else { victims.join(",") };
    format!("would commit {} {job} of {user} to {nodes}, and preempt {victims}", kind_of_job(*ordinary))
}

fn decision(
    record: CommitmentRecord,
    commitment: &Commitment,
    ledger: &Ledger,
    observed: &Observed,
) -> Decision {
    let evictions = commitment.victims.iter().filter_map(|&run| ledger.eviction(run));
    // A victim that it shares with another waiting job is that job's cost.
    let evictions = evictions.filter(|it| it.for_job == Some(commitment.job));
    let victims = evictions.map(|it| lost_run(it, it.signalled_at.unwrap_or(observed.now) + it.grace));
    let (idle_cpu_s, idle_gpu_s) = cost::expected_idle(observed, commitment);
    Decision {
        job: record.job,
        user: record.user,
        nodes: record.nodes,
        submitted_at: observed.job_or_task(commitment.job).map_or(observed.now, |job| job.submit_time),
        expected_start: commitment.expected_start,
        victims: victims.collect(),
        idle_cpu_s,
        idle_gpu_s,
    }
}
