//! Builds the job that an sbatch command line or a batch script would submit, without submitting it.
//!
//! A new sbatch option goes into one of the lists in `options`. If it is modelled, `request` (what
//! the job asks of nodes) or `component` (everything else) then reads it.

mod component;
mod conflicts;
mod defaults;
mod options;
mod request;
mod script;
mod submission;
#[cfg(test)]
mod tests;

pub use component::Submitter;
pub use request::nodes_named;
pub use submission::Submission;
