//! Renders tables, JSON and pictures. Decides nothing.

pub mod problem;
pub mod text;
