//! Options that several subcommands share, each added with `#[command(flatten)]`.

use std::path::PathBuf;

use crate::enforce::Config;
use crate::model::Seconds;
use crate::slurm::conf::ConfFiles;

#[derive(clap::Args)]
pub struct ConfOption {
    /// The slurm.conf to read [default: $SLURM_CONF, then the usual places]
    #[arg(short = 'f', long = "conf", value_name = "CONF")]
    pub file: Option<PathBuf>,

    /// The hetplan.conf to read [default: $HETPLAN_CONF, then the one beside slurm.conf]
    #[arg(long, value_name = "FILE")]
    pub hetplan_conf: Option<PathBuf>,
}

impl ConfOption {
    pub fn files(&self) -> ConfFiles {
        ConfFiles::find(self.file.as_deref(), self.hetplan_conf.as_deref())
    }
}

/// What `run` serves, and how often it looks. Each overrides its key of hetplan.conf.
#[derive(clap::Args)]
pub struct ScopeOptions {
    /// Serve the jobs that lie wholly in these partitions, or in ALL [default: those of hetplan.conf]
    #[arg(long, value_name = "LIST")]
    pub partitions: Option<String>,

    /// The jobs to serve [default: those of hetplan.conf, else hetjobs]
    #[arg(long, value_parser = ["hetjobs", "all"])]
    jobs: Option<String>,

    /// The time between two iterations of the loop [default: that of hetplan.conf, else 5]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(Seconds).range(Config::INTERVALS))]
    interval: Option<Seconds>,
}

impl ScopeOptions {
    pub fn apply_to(&self, config: &mut Config) {
        self.partitions.iter().for_each(|list| config.set_scope(list));
        self.jobs.iter().for_each(|jobs| config.serve_all_jobs(jobs == "all"));
        config.interval = self.interval.unwrap_or(config.interval);
    }
}

/// Where the cluster's state comes from.
#[derive(clap::Args)]
pub struct SourceOptions {
    #[command(flatten)]
    pub conf: ConfOption,

    /// Read this file, directory or - instead of asking the live cluster; may be repeated
    #[arg(long = "snapshot", value_name = "PATH")]
    pub snapshots: Vec<PathBuf>,

    /// The current time, as Unix seconds, RFC 3339 or Slurm's spelling [default: the snapshot's]
    #[arg(long, value_name = "TIME")]
    pub now: Option<String>,
}

#[derive(clap::Args)]
pub struct StateOption {
    /// The state directory, which keeps commitments between cycles
    #[arg(long = "state", value_name = "DIR")]
    pub directory: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct FormatOption {
    /// Write JSON instead of text
    #[arg(long)]
    pub json: bool,
}
