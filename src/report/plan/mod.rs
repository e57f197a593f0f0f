//! A plan as a table, as JSON and as an HTML report.

mod filter;
mod json;
mod page;
mod summary;
mod table;
mod view;

pub use filter::EntryFilter;
pub use json::JobJson;
pub use view::PlanView;
