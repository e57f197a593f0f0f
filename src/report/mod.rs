//! Renders tables, JSON and pictures. Decides nothing.

pub mod check;
pub mod explanation;
pub mod names;
pub mod plan;
pub mod problem;
pub mod text;
pub mod what_if;
