//! The jobs that have ended of late, from sacct by way of a cache, so that the database is asked seldom.
//!
//! Each user has a cache that only they can read. A site may add a shared one, which is written only while
//! Slurm shows every job to every user anyway.

mod cache;
mod dump;
mod renewal;

pub use renewal::{recent_jobs, renew};
