//! `hetplan pause`.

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
    let (is_news, open) = arguments.options.store()?.change(|stored| {
        (operator::pause(&operator_or_someone(), wall_clock(), stored), stored.ledger.commitments.len())
    })?;
    writeln!(
        out,
        "New commitments are {}paused until `hetplan resume`.",
        if is_news { "" } else { "already " }
    )?;
    if open > 0 {
        writeln!(out, "Still going on: {}. `hetplan release` drops one.", count(open, "commitment"))?;
    }
    Ok(())
}
