//! Why a job waits, and what would help.

pub mod reason;
pub mod what_if;
