//! What `hetplan run` would do on a cluster, for the commands that only read: its policy and its commitments.

use std::mem;

use super::config::Config;
use super::footprint::Footprint;
use super::observed::Observed;
use super::{rebuild, reconcile};
use crate::explain::words;
use crate::model::{Cluster, JobScope, Ledger, Policy, Scope};
use crate::problem::{Level, Problem};
use crate::slurm::Loaded;
use crate::store::StoredState;

/// What a reader knows of the enforcer.
pub struct Outlook {
    /// `None` where neither hetplan.conf nor a store speaks of an enforcer.
    config: Option<Config>,
    /// The user as whom the enforcer speaks to Slurm.
    user: String,
    /// The enforcer's own, or else as much as the cluster shows.
    state: StoredState,
    /// Some of the enforcer's reservations are on the cluster.
    pub has_footprint: bool,
}

impl Outlook {
    /// Takes the enforcer's footprint out of the cluster, and adds its notes and warnings. `stored` is the
    /// state of `run`, if that can be read. The settings in it hold unless `run` is known to have stopped,
    /// because its command line can overrule hetplan.conf.
    pub fn take_from(loaded: &mut Loaded, stored: Option<StoredState>, has_stopped: bool) -> Self {
        let (mut config, problems) = loaded.conf.as_ref().map(Config::read).unwrap_or_default();
        let is_enforced = config.has_scope() || stored.is_some();
        let settings = stored.as_ref().and_then(|state| state.enforcer.settings.clone());
        let slurm_user = loaded.conf.as_ref().and_then(|conf| conf.value("SlurmUser"));
        // `scontrol show config` adds the number: `slurm(64030)`.
        let slurm_user = slurm_user.and_then(|user| user.split('(').next()).unwrap_or("root");
        let user = settings.as_ref().map_or(slurm_user, |settings| &settings.user).to_owned();
        match settings.filter(|_| !has_stopped || !config.has_scope()) {
            Some(settings) => config.policy = settings.policy,
            None if !config.has_scope() => config.set_scope("ALL"),
            None => {}
        }
        let warnings = problems.into_iter().filter(|_| is_enforced);
        loaded.warnings.extend(warnings.map(|problem| Problem { level: Level::Warning, ..problem }));

        let footprint = Footprint::take_from(&mut loaded.cluster, loaded.now);
        let (has_store, has_footprint) = (stored.is_some(), !footprint.reservations.is_empty());
        let config = is_enforced.then_some(config);
        let mut outlook = Self { config, user, state: stored.unwrap_or_default(), has_footprint };
        if !has_store {
            outlook.rebuild(loaded, footprint);
        }
        let scope = outlook.config.iter().map(|config| words::scope(&config.policy.scope));
        loaded.cluster.notes.extend(scope.map(|scope| format!("`hetplan run` serves {scope}.")));
        outlook
    }

    pub fn is_enforced(&self) -> bool {
        self.config.is_some()
    }

    pub fn ledger(&self) -> &Ledger {
        &self.state.ledger
    }

    /// The policy of the enforcer's next cycle on this cluster, but for the whole queue.
    pub fn policy(&self, loaded: &mut Loaded) -> Policy {
        let Some(config) = &self.config else { return Policy::default() };
        let cluster = mem::take(&mut loaded.cluster);
        let observed = Observed::of(cluster, Footprint::default(), loaded.now, loaded.zone, &self.user);
        let policy = reconcile::policy(&observed, config, &mut self.state.clone());
        loaded.cluster = observed.cluster;
        Policy { stop_after_scope: false, ..policy }
    }

    fn rebuild(&mut self, loaded: &mut Loaded, footprint: Footprint) {
        if footprint.attached.values().any(|pin| footprint.reservation(pin).is_none()) {
            let note = "Some reservations of `hetplan run` are not shown, so their nodes may look free.";
            loaded.cluster.notes.push(note.into());
        }
        if !self.has_footprint {
            return;
        }
        let policy = self.policy(loaded);
        let cluster = &mut loaded.cluster;
        self.state.ledger = rebuild::ledger(cluster, &footprint, &policy, loaded.now);
        if !self.state.ledger.commitments.is_empty() {
            let note = "The commitments of `hetplan run` are rebuilt from its reservations and comments.";
            cluster.notes.push(note.into());
        }
        let unexplained = rebuild::unexplained(cluster, footprint, &self.state.ledger);
        cluster.reservations.extend(unexplained);
        self.widen_scope(cluster);
    }

    /// A commitment outside the scope of hetplan.conf shows that `run` was given a wider one.
    fn widen_scope(&mut self, cluster: &mut Cluster) {
        let Some(Config { policy: Policy { scope, .. }, .. }) = &mut self.config else { return };
        let before = scope.clone();
        for job in cluster.jobs.iter().filter(|job| self.state.ledger.commitment(job.id).is_some()) {
            if !scope.covers(cluster, job) {
                let is_for_hetjobs = job.is_hetjob() && !matches!(scope, Scope::Jobs(_));
                *scope = if is_for_hetjobs { Scope::Hetjobs } else { Scope::Jobs(JobScope::default()) };
            }
        }
        if *scope != before {
            let note =
                "`hetplan run` serves a job outside the scope of hetplan.conf, so a wider one is assumed.";
            cluster.notes.push(note.into());
        }
    }
}
