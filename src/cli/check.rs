//! `hetplan check`.

use std::path::PathBuf;

use super::options::{ConfOption, FormatOption};
use super::output::{CliFailure, Outcome, Output};
use crate::problem::{Level, Problem};
use crate::report::check::Checked;
use crate::slurm::{self, Source};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    conf: ConfOption,

    /// Take each QOS's GraceTime from this file, directory or -; may be repeated
    #[arg(long = "snapshot", value_name = "PATH")]
    snapshots: Vec<PathBuf>,

    #[command(flatten)]
    format: FormatOption,
}

pub fn run(arguments: Arguments, out: &mut Output) -> Outcome {
    let hint = "name one with -f or SLURM_CONF; on a configless cluster, go on to `hetplan setup`";
    let missing = || Problem::error("found no slurm.conf").hint(hint);
    let files = arguments.conf.files();
    let conf = files.inspect().ok_or_else(missing)?;
    let path = conf.path().ok_or_else(missing)?;
    let mut findings = conf.diagnostics().to_vec();
    let is_whole = files.slurm.is_some();
    if is_whole {
        findings.extend(conf.emptiness());
    } else {
        let note = Problem::new(Level::Note, "found no slurm.conf, so only hetplan.conf is checked");
        findings.push(note.hint("`hetplan setup` checks the controller's own configuration"));
    }
    findings.extend(crate::enforce::Config::read(&conf).1);
    let has_errors = |findings: &[Problem]| findings.iter().any(|finding| finding.level == Level::Error);
    let qos = if arguments.snapshots.is_empty() || has_errors(&findings) {
        Vec::new()
    } else {
        let source = Source {
            conf: files.slurm,
            own_conf: files.own,
            snapshots: arguments.snapshots,
            ..Source::default()
        };
        slurm::load(&source)?.cluster.qos
    };
    findings.extend(conf.advice(&qos).into_iter().filter(|_| is_whole));
    let failed = has_errors(&findings);
    let checked = Checked::new(path, if is_whole { conf.cluster() } else { Default::default() }, findings);
    match arguments.format.json {
        true => out.json(&checked.json())?,
        false => checked.write(out, out.colour)?,
    }
    if failed { Err(CliFailure::Reported) } else { Ok(()) }
}
