//! Options that several subcommands share, each added with `#[command(flatten)]`.

use std::path::PathBuf;

#[derive(clap::Args)]
pub struct ConfOption {
    /// The slurm.conf to read [default: $SLURM_CONF, then the usual places]
    #[arg(short = 'f', long = "conf", value_name = "CONF")]
    pub file: Option<PathBuf>,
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
