//! `hetplan snapshot`.

use std::io::Write;
use std::path::PathBuf;

use super::output::{Outcome, Output, tell};
use crate::slurm::{Zone, capture, release, snapshot, wall_clock};

#[derive(clap::Args)]
pub struct Arguments {
    /// A directory that is new or empty
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

pub fn run(arguments: Arguments, out: &mut Output) -> Outcome {
    let (directory, input) = (arguments.directory, capture()?);
    let (now, zone) = (input.taken.unwrap_or_else(wall_clock), Zone::local());
    tell(input.warnings.iter().chain(&release::warn_if_newer(snapshot::release_in(&input.replies))));
    snapshot::save(&directory, &input.replies, now, zone)?;
    let (time, directory) = (zone.format(now), directory.display());
    Ok(writeln!(out, "Saved the cluster as of {time}. To plan it: hetplan plan --snapshot {directory}")?)
}
