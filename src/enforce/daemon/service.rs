//! The main loop of `hetplan run`: signals, passes, and the heartbeat.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use tracing::{info, warn};

use super::dry_run::DryRun;
use super::monitor::{Monitor, Role, Sample};
use super::poll::{PollSchedule, sleep_until};
use super::standby::{LOOK_PERIOD, Standby};
use crate::enforce::client::{CliClient, Freshness, SlurmClient};
use crate::enforce::config::{Config, require_stickiness};
use crate::enforce::error::LoopError;
use crate::enforce::outcome::Pass;
use crate::enforce::pass::Reconciler;
use crate::problem::{Problem, Result};
use crate::slurm::conf::ConfFiles;
use crate::slurm::wall_clock;
use crate::store::{Heartbeat, Lease, Owner, Store, StoredState};

/// What the daemon leaves to the command line: its settings, and the wording of its output.
pub trait Frontend {
    /// Reads the settings again after a SIGHUP. Returns `None` to keep the old ones.
    fn reread_config(&self) -> Option<Config>;
    fn log(&mut self, pass: &Pass);
    /// The content of the metrics file, and of `/metrics`.
    fn metrics(sample: &Sample) -> String;
}

/// Runs the enforcer until a signal or a fatal error stops it. `role` is the one in which it starts.
pub fn serve<F: Frontend>(
    frontend: F,
    config: Config,
    store: Store,
    conf_files: ConfFiles,
    role: Role,
) -> Result<()> {
    let (status, schedule) = (LoopStatus::default(), PollSchedule::default());
    for (signal, flag) in [(SIGTERM, &status.stop), (SIGINT, &status.stop), (SIGHUP, &status.reread)] {
        let registered = signal_hook::flag::register(signal, Arc::clone(flag));
        registered.map_err(|error| Problem::error(format!("cannot handle signals: {error}")))?;
    }
    let is_dry_run = role == Role::DryRun;
    let monitor = Monitor::start(config.listen, if is_dry_run { role } else { Role::Standby }, F::metrics)?;
    let daemon =
        Daemon { frontend, config, store, conf_files, is_dry_run, schedule, status, monitor, lease: None };
    if is_dry_run { daemon.dry_run() } else { daemon.take_turns(role == Role::Standby) }
}

struct Daemon<F> {
    frontend: F,
    config: Config,
    store: Store,
    conf_files: ConfFiles,
    is_dry_run: bool,
    schedule: PollSchedule,
    status: LoopStatus,
    monitor: Monitor,
    /// It is dropped last, so that a successor begins only when this instance has written all its files.
    lease: Option<Lease>,
}

/// The signals that have come, and how the last pass went.
#[derive(Default)]
struct LoopStatus {
    stop: Arc<AtomicBool>,
    reread: Arc<AtomicBool>,
    heartbeat: Heartbeat,
    reporting_fails: bool,
}

impl<F: Frontend> Daemon<F> {
    /// Enforces while it holds the lease, and otherwise stands by.
    fn take_turns(mut self, may_stand_by: bool) -> Result<()> {
        let shared = self.store.clone();
        self.lease = shared.take_lease()?;
        if self.lease.is_none() && !may_stand_by {
            let problem = Problem::error("another `hetplan run` is already running with this directory");
            return Err(problem.in_file(shared.path().display()).hint("stop it first, or give --standby"));
        }
        while !self.status.stop.load(Ordering::Relaxed) {
            let Some(lease) = &self.lease else {
                self.lease = self.stand_by()?;
                continue;
            };
            self.store = lease.store.clone();
            let outcome = self.enforce();
            let Err(lost) = self.store.check_lease() else { return outcome };
            warn!("the lease is lost: {lost}");
            self.monitor.stand_by();
            (self.store, self.lease, self.schedule) = (shared.clone(), None, PollSchedule::default());
        }
        Ok(())
    }

    /// Waits for the lease. Returns `None` if a signal stops the daemon first.
    fn stand_by(&mut self) -> Result<Option<Lease>> {
        // A wrong setting or a missing right must show now, and not at the takeover.
        let Some(mut client) = self.connect()? else { return Ok(None) };
        info!("standing by, with the state in {}", self.store.path().display());
        let (mut standby, mut fails) = (Standby::default(), false);
        while self.handle_signals(&mut client) {
            match standby.look(&self.store, wall_clock(), || client.reservation_names().is_ok()) {
                Ok(Some(lease)) => {
                    info!("taking over");
                    return Ok(Some(lease));
                }
                Ok(None) => fails = false,
                Err(problem) if !std::mem::replace(&mut fails, true) => warn!("cannot take over: {problem}"),
                Err(_) => {}
            }
            std::thread::sleep(LOOK_PERIOD);
        }
        Ok(None)
    }

    /// Runs passes until a signal or an error stops it. A lost lease is such an error.
    fn enforce(&mut self) -> Result<()> {
        self.store.change(StoredState::take_over)?.map_err(|it| it.in_file(self.store.path().display()))?;
        self.monitor.activate(&self.store)?;
        let Some(mut client) = self.connect()? else { return Ok(()) };
        client.lease_of = Some(self.store.clone());
        // This stores the cluster's name, or fails if the state belongs to another cluster.
        self.store.change(|_| ())?;
        let mut reconciler = Reconciler::new(client, self.store.clone());
        info!("enforcing, with the state in {}", self.store.path().display());
        while self.handle_signals(&mut reconciler.client) {
            let (store, kept) = (self.store.clone(), self.config.kept_snapshots);
            reconciler.archive = Box::new(move |snapshot| {
                let saved = store.save_snapshot(&snapshot.replies(), snapshot.now, snapshot.zone, kept);
                saved.unwrap_or_else(|problem| warn!("the snapshot is not saved: {problem}"));
            });
            let lock = self.store.lock_cluster()?;
            self.store.check_lease()?;
            let pass = self.schedule.poll(&mut reconciler, &self.config);
            drop(lock);
            self.finish_pass(pass)?;
        }
        Ok(())
    }

    /// Logs what `enforce` would do, and changes nothing.
    fn dry_run(mut self) -> Result<()> {
        let Some(mut client) = self.connect()? else { return Ok(()) };
        let mut dry_run = DryRun::new(&self.store);
        while self.handle_signals(&mut client) {
            let state = Some(self.store.state()?).filter(|it| it.owner != Owner::Plan).unwrap_or_default();
            let pass = dry_run.poll(&mut client, &mut self.schedule.detector, state, &self.config);
            self.finish_pass(pass.unwrap_or_else(Pass::failed))?;
        }
        Ok(())
    }

    /// Retries until the controller answers. Returns `None` if a signal stops the daemon first.
    fn connect(&mut self) -> Result<Option<CliClient>> {
        let mut client = CliClient::new(self.conf_files.clone());
        client.check_commands()?;
        while self.handle_signals(&mut client) {
            let Err(error) = self.check_cluster(&mut client) else { return Ok(Some(client)) };
            self.finish_pass(Pass::failed(error))?;
        }
        Ok(None)
    }

    /// Checks the settings against the live cluster, and ties the state directory to its name.
    fn check_cluster(&mut self, client: &mut CliClient) -> std::result::Result<(), LoopError> {
        let cluster = client.fetch(Freshness::Fresh)?.cluster;
        let named = self.conf_files.inspect().and_then(|conf| conf.settings().cluster_name.clone());
        if let Some((named, seen)) = named.zip(cluster.settings.cluster_name.as_ref())
            && !named.eq_ignore_ascii_case(seen)
        {
            let cause = format!("the conf is of the cluster {named:?}, but Slurm's commands reach {seen:?}");
            return Err(LoopError::Fatal(Problem::error(cause).hint("set SLURM_CONF to the same file")));
        }
        let partitions = Vec::from_iter(cluster.partitions.iter().map(|partition| partition.name.as_str()));
        self.config.check_scope(&partitions).map_err(LoopError::Fatal)?;
        self.config.check_qos(&cluster).map_err(LoopError::Fatal)?;
        require_stickiness(&cluster).map_err(LoopError::Fatal)?;
        self.store = self.store.for_cluster(cluster.settings.cluster_name.as_deref());
        if !self.is_dry_run {
            client.check_rights()?.iter().for_each(|warning| warn!("{warning}"));
        }
        if !cluster.settings.unmodelled.is_empty() {
            let settings = cluster.settings.unmodelled.join(", ");
            warn!("nobody is preempted, because this is not modelled: {settings}");
        }
        Ok(())
    }

    /// Acts on the signals that came since the last pass. Returns false when the daemon must stop.
    fn handle_signals(&mut self, client: &mut CliClient) -> bool {
        if self.status.reread.swap(false, Ordering::Relaxed)
            && let Some(config) = self.frontend.reread_config()
        {
            self.config = config;
            client.clear_cache();
            self.schedule.detector.force_fetch();
            info!("reread the conf");
        }
        !self.status.stop.load(Ordering::Relaxed)
    }

    /// Logs a pass, writes the heartbeat, and sleeps until the next pass or a signal.
    fn finish_pass(&mut self, pass: Pass) -> Result<()> {
        let next = self.schedule.next_pass_at(&pass, wall_clock(), self.config.interval);
        self.frontend.log(&pass);
        let error = match &pass.error {
            Some(LoopError::Fatal(problem)) => return Err(problem.clone()),
            Some(LoopError::Transient(problem)) => Some(problem.to_string()),
            None => None,
        };
        self.store.check_lease()?;
        self.lease.iter().for_each(|lease| lease.report_pass(error.is_none()));
        let time = wall_clock();
        let last_success = if error.is_none() { Some(time) } else { self.status.heartbeat.last_success };
        self.status.heartbeat = Heartbeat { time, last_success, interval_s: self.config.interval, error };
        let failure = self.report_health(&pass).err();
        if let (Some(problem), false) = (&failure, self.status.reporting_fails) {
            warn!("{problem}");
        }
        self.status.reporting_fails = failure.is_some();
        let LoopStatus { stop, reread, .. } = &self.status;
        sleep_until(next, || stop.load(Ordering::Relaxed) || reread.load(Ordering::Relaxed));
        Ok(())
    }

    fn report_health(&mut self, pass: &Pass) -> Result<()> {
        let heartbeat = &self.status.heartbeat;
        let written = if self.lease.is_none() { Ok(()) } else { self.store.write_heartbeat(heartbeat) };
        written.and(self.monitor.report(pass, heartbeat, &self.store, &self.config))
    }
}
