//! The output of `hetplan status`.

mod text;
mod view;

pub use view::{History, StatusFilter, StatusReport};
