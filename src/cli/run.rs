//! `hetplan run`: reads the settings, starts the daemon, and writes its log.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use tracing::{debug, error, info, warn};

use super::operating::StoreOptions;
use super::options::ScopeOptions;
use super::output::{CliFailure, Outcome, Output, tell};
use crate::enforce::{Command, Config, Frontend, LoopError, Pass, Role, Sample, require_stickiness, serve};
use crate::problem::{Level, Problem, Result};
use crate::report::events::sentence;
use crate::report::metrics::metrics;
use crate::report::text::safe;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    options: StoreOptions,

    #[command(flatten)]
    scope: ScopeOptions,

    /// Serve /metrics, /livez and /readyz over HTTP here [default: Listen of hetplan.conf, but not in a dry run]
    #[arg(long, value_name = "ADDRESS:PORT", value_parser = Config::listen_address)]
    listen: Option<SocketAddr>,

    /// Wait while another instance has the state directory, and take over when it ends or hangs
    #[arg(long, conflicts_with = "dry_run")]
    standby: bool,

    /// Change nothing: log each decision once, and then what Slurm did
    #[arg(long)]
    dry_run: bool,

    /// Log one JSON object on each line instead of text
    #[arg(long)]
    pub json: bool,
}

pub fn run(arguments: Arguments, _: &mut Output) -> Outcome {
    run_until_stopped(&arguments).map_err(|problem| {
        arguments.tell(&[problem]);
        CliFailure::Reported
    })
}

fn run_until_stopped(arguments: &Arguments) -> Result<()> {
    let (config, store) = (arguments.config()?, arguments.options.store()?);
    let logger =
        Logger { arguments, current_notices: BTreeSet::new(), current_error: None, current_method: None };
    let role = match (arguments.dry_run, arguments.standby) {
        (true, _) => Role::DryRun,
        (_, true) => Role::Standby,
        _ => Role::Active,
    };
    serve(logger, config, store, arguments.options.conf.files(), role)?;
    info!("stopped");
    Ok(())
}

impl Arguments {
    fn config(&self) -> Result<Config> {
        let conf = self.options.conf.files().read()?.unwrap_or_default();
        let mut config = Config::from_conf(&conf)?;
        self.tell(conf.diagnostics());
        require_stickiness(&conf.cluster())?;
        self.scope.apply_to(&mut config);
        // A dry run may go on beside the service, and must not take its port.
        config.listen = self.listen.or(config.listen.filter(|_| !self.dry_run));
        if !config.has_scope() {
            let problem = Problem::error("`hetplan run` acts on nothing until it has a scope");
            return Err(problem.hint("give --partitions LIST or ALL, or Partitions= in hetplan.conf"));
        }
        Ok(config)
    }

    /// A JSON log has no other lines, so there a problem is a log entry too.
    fn tell(&self, problems: &[Problem]) {
        for problem in problems {
            match problem.level {
                _ if !self.json => tell([problem]),
                Level::Error => error!("{}", safe(&problem.to_string())),
                _ => warn!("{}", safe(&problem.to_string())),
            }
        }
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

    fn metrics(sample: &Sample) -> String {
        metrics(sample)
    }
}
