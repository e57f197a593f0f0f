//! `hetplan setup`.

use std::io::{self, IsTerminal, Write};

use super::operating::caller;
use super::options::{ConfOption, FormatOption, ScopeOptions};
use super::output::{CliFailure, Outcome, Output, tell};
use crate::enforce::Config;
use crate::model::Cluster;
use crate::problem::{Level, Problem, Result};
use crate::report::setup::{Readiness, write_changes};
use crate::setup::{self, Change, HeadStart, Site};
use crate::slurm::conf::Conf;
use crate::slurm::{self, Loaded, Source};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    conf: ConfOption,

    #[command(flatten)]
    scope: ScopeOptions,

    /// Make the changes that sacctmgr can make; asks first on a terminal
    #[arg(long)]
    apply: bool,

    /// Print the job_submit.lua for this cluster and scope
    #[arg(long, conflicts_with_all = ["apply", "json"])]
    lua: bool,

    #[command(flatten)]
    format: FormatOption,
}

pub fn run(arguments: Arguments, out: &mut Output) -> Outcome {
    let Loaded { cluster, conf, warnings, .. } = arguments.load()?;
    tell(&warnings);
    let config = arguments.config(&conf.unwrap_or_default(), &cluster)?;
    if arguments.lua {
        return Ok(out.write_all(HeadStart::wanted(&cluster, &config).lua().as_bytes())?);
    }
    let mut site = Site::ask(cluster, &arguments.conf.files(), caller())?;
    let mut applied = Vec::new();
    if arguments.apply {
        applied = setup::changes(&site.cluster, &site.users);
    }
    if !applied.is_empty() {
        if io::stdin().is_terminal() && !confirmed(&applied)? {
            return Err(Problem::error("nothing was changed").into());
        }
        applied.iter().try_for_each(setup::apply)?;
        site.cluster = arguments.load()?.cluster;
    }
    let to_apply = setup::changes(&site.cluster, &site.users);
    let readiness = Readiness { findings: setup::review(&site, &config), applied, to_apply };
    match arguments.format.json {
        true => out.json(&readiness.json())?,
        false => readiness.write(out, out.colour)?,
    }
    if readiness.is_ready() { Ok(()) } else { Err(CliFailure::Reported) }
}

impl Arguments {
    fn load(&self) -> Result<Loaded> {
        let (conf, own_conf) = (self.conf.file.clone(), self.conf.files().own);
        slurm::load(&Source { conf, own_conf, ..Source::default() }).map_err(|problem| {
            let hint = problem.hint.as_deref().and_then(|hint| hint.split(", or name a saved").next());
            Problem { hint: hint.map(str::to_owned), ..problem.clone() }
        })
    }

    fn config(&self, conf: &Conf, cluster: &Cluster) -> Result<Config> {
        let mut config = Config::from_conf(conf)?;
        self.scope.apply_to(&mut config);
        if !config.has_scope() {
            if self.scope.partitions.is_some() {
                return Err(Problem::error("--partitions names no partition").hint("give a list, or ALL"));
            }
            let note = Problem::new(Level::Note, "there is no scope, so every partition is looked at");
            tell([&note.hint("give --partitions, or Partitions= in hetplan.conf; `run` needs one")]);
            config.set_partitions(None);
        }
        config.check_scope(&Vec::from_iter(cluster.partitions.iter().map(|each| each.name.as_str())))?;
        Ok(config)
    }
}

fn confirmed(changes: &[Change]) -> io::Result<bool> {
    write_changes(changes, &mut io::stderr())?;
    write!(io::stderr(), "Run these commands? [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}
