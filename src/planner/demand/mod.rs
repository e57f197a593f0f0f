//! Turns a pending job into the ways in which each of its components could run.

mod admit;
mod field;
mod part;
mod recipe;
mod shape;
mod ways;

pub use field::{Field, Fields, has_features};
pub use part::Part;
pub use recipe::{Kind, Need};
pub use shape::{Load, SIZE_FIGURES, Shape};
pub use ways::{Surveyor, tally, time_limit};
