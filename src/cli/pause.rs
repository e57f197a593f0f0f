//! `hetplan pause`: stops new commitments.

use std::io::Write;

use super::operating::{StoreOptions, operator_or_someone};
use super::output::{Outcome, Output};
use crate::enforce::operator;
use crate::explain::words::count;
use crate::slurm::wall_clock;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    options: StoreOptions,
}

pub fn run(arguments: Arguments, out: &mut Output) -> Outcome {
    let (changed, open) = arguments.options.store()?.change(|state| {
        (operator::pause(&operator_or_someone(), wall_clock(), state), state.ledger.commitments.len())
    })?;
    let already = if changed { "" } else { "already " };
    writeln!(out, "New commitments are {already}paused until `hetplan resume`.")?;
    if open > 0 {
        writeln!(out, "Still going on: {}. `hetplan release` drops one.", count(open, "commitment"))?;
    }
    Ok(())
}
