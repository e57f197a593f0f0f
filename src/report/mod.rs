//! Renders tables, JSON and pictures. Decides nothing.

pub mod names;
pub mod plan;
pub mod problem;
pub mod text;
