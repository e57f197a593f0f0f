//! Renders tables, JSON and pictures. Decides nothing.

pub mod eviction;
pub mod plan;
pub mod problem;
pub mod text;
