//! `hetplan pause`: stops new commitments.

use std::io::Write;

use super::operating::{StoreOptions, operator_or_someone};
use super::output::{Outcome, Output, tell};
use crate::enforce::operator;
use crate::explain::words::count;
use crate::problem::Problem;
use crate::slurm::wall_clock;
use crate::store::Owner;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    options: StoreOptions,
}

pub fn run(arguments: Arguments, out: &mut Output) -> Outcome {
    let store = arguments.options.store()?;
    let (changed, open, owner) = store.change(|state| {
        let changed = operator::pause(&operator_or_someone(), wall_clock(), state);
        (changed, state.ledger.commitments.len(), state.owner)
    })?;
    if owner != Owner::Run {
        let unused =
            Problem::warning("no `hetplan run` has used this state directory, so none is paused yet");
        tell([&unused
            .in_file(store.path().display())
            .hint("if one is running, name its directory with --state")]);
    }
    let already = if changed { "" } else { "already " };
    writeln!(out, "New commitments are {already}paused until `hetplan resume`.")?;
    if open > 0 {
        writeln!(out, "Still going on: {}. `hetplan release` drops one.", count(open, "commitment"))?;
    }
    Ok(())
}
