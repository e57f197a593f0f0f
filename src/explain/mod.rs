//! Why a job waits, and what would help.

pub mod what_if;
