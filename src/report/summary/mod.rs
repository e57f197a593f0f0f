//! `hetplan status --summary` and `--report`: what the enforcer did over a time, and what that cost.

mod dry_run;
mod dry_run_tables;
mod enforced;
mod enforced_tables;
mod outline;
mod page;
mod text;
mod waits;
mod whole;

pub use whole::Summary;
