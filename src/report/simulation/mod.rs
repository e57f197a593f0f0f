//! The results of `simulate`: a table, JSON, a CSV of jobs, the log of events, and a page with plots.

mod csv;
mod events;
mod json;
mod page;
mod plot;
mod table;

use crate::model::Time;
use crate::simulate::{Column, Comparison, Workload};

pub struct SimulationReport<'a> {
    pub comparison: &'a Comparison,
    pub workload: &'a Workload,
    /// What was assumed, one sentence each.
    pub notes: &'a [String],
    pub clock: &'a dyn Fn(Time) -> String,
}

/// `sticky`, or `sticky bf_interval=10` in a sweep.
fn title(column: &Column) -> String {
    column.settings.iter().fold(column.name.to_owned(), |title, setting| format!("{title} {setting}"))
}
