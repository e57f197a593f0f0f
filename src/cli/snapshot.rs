//! `hetplan snapshot`.

use std::io::Write;
use std::path::PathBuf;

use super::output::{Outcome, Output, tell};
use crate::slurm::client::Client;
use crate::slurm::{Zone, snapshot, wall_clock};

#[derive(clap::Args)]
pub struct Arguments {
    /// A directory that is new or empty
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

pub fn run(arguments: Arguments, out: &mut Output) -> Outcome {
    let (directory, mut warnings) = (arguments.directory, Vec::new());
    let replies = snapshot::capture(&Client::default(), false, &mut warnings)?;
    let (now, zone) = (wall_clock(), Zone::local());
    tell(&warnings);
    snapshot::check_whole(&replies)?;
    snapshot::save(&directory, &replies, now, zone)?;
    let (time, directory) = (zone.format(now), directory.display());
    Ok(writeln!(out, "Saved the cluster as of {time}. To plan it: hetplan plan --snapshot {directory}")?)
}
