//! When waiting jobs are likely to start, going by the site's history. Nothing here bears on the plan.
//!
//! A moment of the cluster is played forward many times, each time with other run times and arrivals from
//! the [`History`]. The same is done for past jobs, and their errors correct the result.

mod backtest;
mod blockers;
mod correction;
mod forecast;
mod history;
mod likely;
mod moment;
mod need;
mod past;
mod play;
mod present;
mod run_times;
mod site;

pub use backtest::{Backtest, Score, backtest};
pub use correction::Likely;
pub use history::History;
pub use likely::{Estimates, estimate};
pub use run_times::{AmpleLimit, ample_limit};
