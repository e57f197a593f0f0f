//! `hetplan run`: reads the settings, starts the daemon, and writes its log.

use std::collections::BTreeSet;

use tracing::{debug, error, info, warn};

use super::operating::StoreOptions;
use super::output::{Outcome, Output, tell};
use crate::enforce::{Command, Config, Frontend, LoopError, Pass, require_stickiness, serve};
use crate::model::Seconds;
use crate::problem::{Level, Problem, Result};
use crate::report::events::sentence;
use crate::report::metrics::metrics;
use crate::report::text::safe;
use crate::slurm::conf::Conf;
use crate::store::{Heartbeat, StoredState};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    options: StoreOptions,

    /// Act for the jobs that lie wholly in these partitions, or in ALL
    #[arg(long, value_name = "LIST")]
    partitions: Option<String>,

    /// The jobs to act for [default: those of hetplan.conf, else hetjobs]
    #[arg(long, value_parser = ["hetjobs", "all"])]
    jobs: Option<String>,

    /// The time between two iterations of the loop [default: 5]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(Seconds).range(Config::INTERVALS))]
    interval: Option<Seconds>,

    /// Change nothing: log each decision once, and then what Slurm did
    #[arg(long)]
    dry_run: bool,
}

pub fn run(arguments: Arguments, _: &mut Output) -> Outcome {
    let (config, store) = (arguments.config()?, arguments.options.store()?);
    let logger = Logger {
        arguments: &arguments,
        current_notices: BTreeSet::new(),
        current_error: None,
        current_method: None,
    };
    serve(logger, config, store, arguments.options.conf.file.as_deref(), arguments.dry_run)?;
    info!("stopped");
    Ok(())
}

impl Arguments {
    fn config(&self) -> Result<Config> {
        let conf = Conf::find(self.options.conf.file.as_deref()).map(|path| Conf::read(&path)).transpose()?;
        let conf = conf.unwrap_or_default();
        let (mut config, problems) = Config::read(&conf);
        if let Some(error) = problems.into_iter().find(|problem| problem.level == Level::Error) {
            return Err(error);
        }
        tell(conf.diagnostics());
        require_stickiness(&conf.cluster())?;
        if let Some(list) = &self.partitions {
            config.set_scope(list);
        }
        config.interval = self.interval.unwrap_or(config.interval);
        if let Some(jobs) = &self.jobs {
            config.serve_all_jobs(jobs == "all");
        }
        if !config.has_scope() {
            let problem = Problem::error("`hetplan run` acts on nothing until it has a scope");
            return Err(problem.hint("give --partitions LIST or ALL, or Partitions= in hetplan.conf"));
        }
        Ok(config)
    }
}

/// Puts what the daemon does into words. A notice or an error is logged once, not at every pass.
struct Logger<'a> {
    arguments: &'a Arguments,
    current_notices: BTreeSet<String>,
    current_error: Option<String>,
    current_method: Option<String>,
}

impl Frontend for Logger<'_> {
    fn reread_config(&self) -> Option<Config> {
        let config = self.arguments.config();
        config.inspect_err(|problem| error!("keeping the old conf: {}", safe(&problem.to_string()))).ok()
    }

    fn log(&mut self, pass: &Pass) {
        if let Some(method) = pass.method.as_ref().filter(|_| pass.method != self.current_method) {
            info!("{}", safe(method));
            self.current_method.clone_from(&pass.method);
        }
        pass.dry_run_log.iter().for_each(|line| info!("{}", safe(line)));
        pass.done.iter().flat_map(Command::argv).for_each(|argv| debug!("did {argv:?}"));
        pass.events.iter().for_each(|event| info!("{}", safe(&sentence(&event.kind))));
        if pass.observed.is_some() {
            let notices = BTreeSet::from_iter(pass.notices.iter().chain(&pass.refusals).cloned());
            notices.difference(&self.current_notices).for_each(|notice| warn!("{}", safe(notice)));
            self.current_notices = notices;
        }
        let error = match &pass.error {
            Some(LoopError::Fatal(_)) => return,
            Some(LoopError::Transient(problem)) => Some(problem.to_string()),
            None => None,
        };
        match &error {
            _ if error == self.current_error => {}
            Some(error) => warn!("waiting: {}", safe(error)),
            None => info!("carrying on"),
        }
        self.current_error = error;
    }

    fn metrics(&self, state: &StoredState, heartbeat: &Heartbeat) -> String {
        metrics(state, heartbeat)
    }
}
