//! The results of `simulate`: a table, JSON, a CSV of jobs, the event log, and an HTML report with plots.

mod csv;
mod events;
mod json;
mod page;
mod plot;
mod table;
mod view;

pub use page::STYLE;
pub use table::length;
pub use view::SimulationReport;
