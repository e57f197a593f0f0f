//! The output of `hetplan status`.

mod summary;
mod text;

pub use summary::{StatusFilter, StatusReport};
