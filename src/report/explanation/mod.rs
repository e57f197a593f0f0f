//! One job's explanation, in plain words and as JSON.

mod json;
mod phrases;
mod prose;
mod view;

pub use view::ExplanationView;
