//! Why a job waits, and what would help.

pub mod advice;
pub mod edit;
pub mod job;
pub mod reason;
pub mod threat;
pub mod what_if;
pub mod words;
