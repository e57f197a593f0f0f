//! Tests against a real Slurm, each in a lab of its own (see `slurm-lab` for what that needs).
//! They mostly wait, so run many at once:
//!
//!     cargo test --test lab -- --ignored --test-threads 8
//!
//! `SLURM_RELEASE` chooses 22.05, 24.11 or 26.05 (the default). `.ci/run setup` installs them.

mod differential;
mod enforce;
mod examples;
mod harness;
mod harness_tests;
mod hidden_options;
mod history;
mod live_plan;
mod monitoring;
mod sbatch_options;
mod scenarios;
mod setup;
mod what_if;
