//! Renders tables, JSON and HTML reports. It makes no decisions.

pub mod backtest;
pub mod check;
pub mod events;
pub mod explanation;
pub mod metrics;
pub mod plan;
pub mod problem;
pub mod setup;
pub mod simulation;
pub mod status;
pub mod summary;
pub mod text;
pub mod what_if;
