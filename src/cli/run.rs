//! `hetplan run`.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use tracing::{debug, error, info, warn};

use super::operating::{StoreOptions, sleep_until, take_over};
use super::output::{Outcome, Output, tell};
use crate::enforce::{self, Config, Controller, DryRun, Engine, Round, Slurm, Trouble, Watch};
use crate::model::{Cluster, Seconds, Time};
use crate::problem::{Level, Problem, Result};
use crate::report::events::sentence;
use crate::report::metrics::metrics;
use crate::report::text::safe;
use crate::slurm::conf::Conf;
use crate::slurm::wall_clock;
use crate::store::{self, Owner, Pulse, Store};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    options: StoreOptions,

    /// Act for the hetjobs that lie wholly in these partitions, or in ALL
    #[arg(long, value_name = "LIST")]
    partitions: Option<String>,

    /// The time between two turns of the loop [default: 5]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(Seconds).range(Config::INTERVALS))]
    interval: Option<Seconds>,

    /// Change nothing: log each decision once, and then what Slurm did
    #[arg(long)]
    dry_run: bool,
}

pub fn run(arguments: Arguments, _: &mut Output) -> Outcome {
    let (config, store) = (arguments.config()?, arguments.options.store()?);
    let mut daemon = Daemon::new(&arguments, config, store)?;
    if arguments.dry_run {
        daemon.observe()?;
    } else {
        let _claim = daemon.store.claim()?;
        daemon.enforce()?;
    }
    info!("stopped");
    Ok(())
}

impl Arguments {
    fn config(&self) -> Result<Config> {
        let conf = Conf::find(self.options.conf.file.as_deref()).map(|path| Conf::read(&path)).transpose()?;
        let conf = conf.unwrap_or_default();
        let (mut config, findings) = Config::read(&conf);
        if let Some(error) = findings.into_iter().find(|finding| finding.level == Level::Error) {
            return Err(error);
        }
        tell(conf.findings());
        refuse_without_stickiness(&conf.cluster())?;
        if let Some(list) = &self.partitions {
            config.set_scope(list);
        }
        config.interval = self.interval.unwrap_or(config.interval);
        if !config.has_scope() {
            let problem = Problem::error("`hetplan run` acts on nothing until it has a scope");
            return Err(problem.hint("give --partitions LIST or ALL, or Partitions= in hetplan.conf"));
        }
        Ok(config)
    }
}

fn refuse_without_stickiness(cluster: &Cluster) -> Result<()> {
    match cluster.settings.backfill.sticky_timeout {
        0 => Err(Problem::error(
            "bf_hetjob_sticky_preempt_timeout=0 turns stickiness off, so there is nothing to enforce",
        )
        .hint("remove the option, or set it to the longest that a plan may take, in seconds")),
        _ => Ok(()),
    }
}

struct Daemon<'a> {
    arguments: &'a Arguments,
    config: Config,
    store: Store,
    stop: Arc<AtomicBool>,
    reread: Arc<AtomicBool>,
    watch: Watch,
    pulse: Pulse,
    /// What has been logged and still holds.
    notices: BTreeSet<String>,
    reporting_fails: bool,
}

impl<'a> Daemon<'a> {
    fn new(arguments: &'a Arguments, config: Config, store: Store) -> Result<Self> {
        let (stop, reread) = (Arc::<AtomicBool>::default(), Arc::<AtomicBool>::default());
        for (signal, flag) in [(SIGTERM, &stop), (SIGINT, &stop), (SIGHUP, &reread)] {
            let registered = signal_hook::flag::register(signal, Arc::clone(flag));
            registered.map_err(|error| Problem::error(format!("cannot handle signals: {error}")))?;
        }
        let (watch, pulse, notices) = Default::default();
        Ok(Self { arguments, config, store, stop, reread, watch, pulse, notices, reporting_fails: false })
    }

    fn enforce(&mut self) -> Result<()> {
        self.store.change(take_over)?.map_err(|problem| problem.in_file(self.store.folder().display()))?;
        let Some(slurm) = self.reach_controller()? else { return Ok(()) };
        self.store.change(|_| ())?;
        let mut engine = Engine::new(slurm, self.store.clone());
        info!("enforcing, with the store in {}", self.store.folder().display());
        while self.goes_on(&mut engine.controller) {
            let (store, kept) = (self.store.clone(), self.config.kept_snapshots);
            engine.archive = Box::new(move |sight| {
                let _ = enforce::archive(&store, sight, kept)
                    .inspect_err(|it| warn!("the snapshot is not saved: {it}"));
            });
            let turn = self.store.take_turn()?;
            let (round, next) = self.watch.turn(&mut engine, &self.config);
            drop(turn);
            self.conclude(round, next)?;
        }
        Ok(())
    }

    fn observe(&mut self) -> Result<()> {
        let Some(mut slurm) = self.reach_controller()? else { return Ok(()) };
        let mut dry_run = DryRun::default();
        info!("dry run: nothing is changed, in the cluster or in the store");
        while self.goes_on(&mut slurm) {
            let mut round = Round::default();
            let stored =
                Some(self.store.state()?).filter(|stored| stored.owner != Owner::Plan).unwrap_or_default();
            match dry_run.turn(&mut slurm, &mut self.watch.sentry, stored, &self.config, &mut round) {
                Ok(lines) => lines.iter().for_each(|line| info!("{}", safe(line))),
                Err(problem) => round.trouble = Some(problem.into()),
            }
            let next = self.watch.next_turn(&round, wall_clock(), self.config.interval);
            self.conclude(round, next)?;
        }
        Ok(())
    }

    /// Waits for a first look, and checks what only that can tell. `None` when stopped meanwhile.
    fn reach_controller(&mut self) -> Result<Option<Slurm>> {
        let mut slurm = self.arguments.options.controller();
        slurm.check_commands()?;
        while self.goes_on(&mut slurm) {
            let Err(trouble) = self.check_cluster(&mut slurm) else { return Ok(Some(slurm)) };
            let round = Round { trouble: Some(trouble), ..Round::default() };
            let next = self.watch.next_turn(&round, wall_clock(), self.config.interval);
            self.conclude(round, next)?;
        }
        Ok(None)
    }

    fn check_cluster(&mut self, slurm: &mut Slurm) -> std::result::Result<(), Trouble> {
        let cluster = slurm.look(true)?.cluster;
        if let Some((named, seen)) = self.conf_cluster().zip(cluster.settings.cluster_name.as_ref())
            && !named.eq_ignore_ascii_case(seen)
        {
            let problem = Problem::error(format!(
                "the conf is of the cluster {named:?}, but Slurm's commands reach {seen:?}"
            ));
            return Err(Trouble::Fatal(problem.hint("set SLURM_CONF to the same file")));
        }
        let partitions: Vec<&str> =
            cluster.partitions.iter().map(|partition| partition.name.as_str()).collect();
        self.config
            .check_scope(&partitions)
            .and_then(|()| refuse_without_stickiness(&cluster))
            .map_err(Trouble::Fatal)?;
        self.store = Store::at(self.store.folder(), cluster.settings.cluster_name.as_deref());
        if !self.arguments.dry_run {
            slurm.check_rights()?.iter().for_each(|warning| warn!("{warning}"));
        }
        if !cluster.settings.unmodelled.is_empty() {
            warn!(
                "nobody is evicted, because this is not modelled: {}",
                cluster.settings.unmodelled.join(", ")
            );
        }
        Ok(())
    }

    fn conf_cluster(&self) -> Option<String> {
        let path = Conf::find(self.arguments.options.conf.file.as_deref())?;
        Conf::inspect(&path).settings().cluster_name.clone()
    }

    /// Heeds the signals that came since the last turn.
    fn goes_on(&mut self, slurm: &mut Slurm) -> bool {
        if self.reread.swap(false, Ordering::Relaxed) {
            match self.arguments.config() {
                Ok(config) => {
                    self.config = config;
                    slurm.forget();
                    self.watch.sentry.rouse();
                    info!("reread the conf");
                }
                Err(problem) => error!("keeping the old conf: {}", safe(&problem.to_string())),
            }
        }
        !self.stop.load(Ordering::Relaxed)
    }

    /// Logs a turn, leaves a sign of life, and sleeps until the next.
    fn conclude(&mut self, round: Round, next: Time) -> Result<()> {
        round.done.iter().flat_map(|command| command.lines()).for_each(|line| debug!("did {line:?}"));
        round.events.iter().for_each(|event| info!("{}", safe(&sentence(&event.what))));
        if round.view.is_some() {
            let standing = BTreeSet::from_iter(round.notices.into_iter().chain(round.refusals));
            standing.difference(&self.notices).for_each(|notice| warn!("{}", safe(notice)));
            self.notices = standing;
        }
        let trouble = match round.trouble {
            Some(Trouble::Fatal(problem)) => return Err(problem),
            Some(Trouble::Passing(problem)) => Some(problem.to_string()),
            None => None,
        };
        match (&self.pulse.trouble, &trouble) {
            (Some(_), None) => info!("carrying on"),
            (before, Some(now)) if before.as_ref() != Some(now) => warn!("waiting: {}", safe(now)),
            _ => {}
        }
        let last_success = if trouble.is_none() { Some(wall_clock()) } else { self.pulse.last_success };
        self.pulse = Pulse { time: wall_clock(), last_success, interval_s: self.config.interval, trouble };
        if !self.arguments.dry_run {
            let failure = self.report().err();
            if let (Some(problem), false) = (&failure, self.reporting_fails) {
                warn!("{problem}");
            }
            self.reporting_fails = failure.is_some();
        }
        sleep_until(next, || self.stop.load(Ordering::Relaxed) || self.reread.load(Ordering::Relaxed));
        Ok(())
    }

    fn report(&self) -> Result<()> {
        self.store.beat(&self.pulse)?;
        let Some(path) = &self.config.metrics_file else { return Ok(()) };
        let text = metrics(&self.store.state().unwrap_or_default(), &self.pulse);
        store::replace(path, text.as_bytes()).map_err(|error| Problem::io("write", path, &error))
    }
}
