//! `hetplan explain`.

use super::options::{FormatOption, SourceOptions, StateOption};
use super::output::{Outcome, Output};
use super::planning::timer;
use crate::explain::cycle_input::CycleInput;
use crate::explain::job::explain;
use crate::explain::left_to_slurm;
use crate::model::JobId;
use crate::report::explanation::ExplanationView;

#[derive(clap::Args)]
pub struct Arguments {
    /// A job id, such as 101, 101+1 or 55_3
    job: JobId,

    #[command(flatten)]
    source: SourceOptions,

    #[command(flatten)]
    state: StateOption,

    #[command(flatten)]
    format: FormatOption,
}

pub fn run(arguments: Arguments, out: &mut Output) -> Outcome {
    let (loaded, basis) = arguments.source.load(arguments.state.directory.as_deref())?;
    let cluster = &loaded.cluster;
    let input = CycleInput { cluster, policy: &basis.policy, ledger: &basis.ledger, now: loaded.now };
    let mut explanation =
        explain(&input, arguments.job, &mut timer(cluster.settings.backfill.max_time, cluster.jobs.len()))?;
    if let Some(waiting) = explanation.waiting.as_ref().filter(|_| basis.is_enforced) {
        explanation.plan.notes.extend(left_to_slurm::note([&waiting.entry]));
    }
    let clock = |time| loaded.zone.format(time);
    let view = ExplanationView::new(cluster, &explanation, &clock);
    Ok(if arguments.format.json { out.json(&view.json()) } else { view.write_prose(out, out.colour) }?)
}
