//! Tests that run the `hetplan` binary as a user does. They are one binary to save link time.

mod captures;
mod cases;
mod check;
mod commitments;
mod conf_limits;
mod conventions;
mod enforced;
mod examples;
mod explain;
mod history_cache;
mod html_report;
mod install;
mod like_slurm;
mod likely;
mod operating;
mod plan;
mod rechecks;
mod requests;
mod rules;
mod scenario;
mod simulate;
mod snapshot;
mod support;
mod topology;
mod usage_limits;
mod what_if;
