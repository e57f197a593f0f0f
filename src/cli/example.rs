//! `hetplan example`.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::bundled::{self, CONF};
use super::output::{Outcome, Output};
use super::planning::{Basis, run_cycle};
use crate::problem::{Problem, Result};
use crate::report::plan::PlanView;
use crate::slurm::{self, Source};

#[derive(clap::Args)]
pub struct Arguments {
    /// Write the example, sample configurations and scenarios into this directory instead
    #[arg(value_name = "DIR")]
    directory: Option<PathBuf>,
}

pub fn run(arguments: Arguments, out: &mut Output) -> Outcome {
    if let Some(directory) = arguments.directory {
        unpack(&directory)?;
        let example = directory.join("example");
        return Ok(writeln!(out, "Now try: hetplan plan --snapshot {}", example.display())?);
    }
    let scratch =
        tempfile::tempdir().map_err(|error| Problem::io("write in", &std::env::temp_dir(), &error))?;
    unpack(scratch.path())?;
    let example = scratch.path().join("example");
    // Naming the conf keeps this machine's own slurm.conf out of it.
    let source =
        Source { conf: Some(example.join("slurm.conf")), snapshots: vec![example], ..Source::default() };
    let loaded = slurm::load(&source)?;
    let (plan, _) = run_cycle(&loaded, &Basis::default());
    Ok(PlanView::new(&loaded.cluster, &plan, &|time| loaded.zone.format(time))
        .write_table(out, out.colour)?)
}

/// Writes nothing if that would replace a file that differs, such as a site's own slurm.conf.
fn unpack(directory: &Path) -> Result<()> {
    let files = bundled::files_in(&CONF).into_iter().map(|file| (file, directory.join(file.path())));
    let mut absent = Vec::new();
    for (file, path) in files {
        match std::fs::read(&path) {
            Ok(contents) if contents == file.contents() => {}
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => absent.push((file, path)),
            Err(error) => return Err(Problem::io("read", &path, &error)),
            Ok(_) => {
                let problem = Problem::error("this file would be overwritten").in_file(path.display());
                return Err(problem.hint("name a directory that is new or empty"));
            }
        }
    }
    absent.iter().try_for_each(|(file, path)| bundled::write(file, path))
}
