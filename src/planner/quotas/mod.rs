//! What is counted across the cluster and not on nodes: licenses, array throttles and accounting limits.
//!
//! `Quotas` says which quotas exist and what a job claims of them. Searches fill it as they meet new users
//! and accounts. `QuotaUsage`, a part of the cluster's state, says how much of each is in use over time.

mod billing;
mod catalog;
mod claim;
mod in_use;
mod limits;
mod nodes;
mod rows;
mod usage;

pub use catalog::Quotas;
pub use claim::Claim;
pub use in_use::QuotaUsage;
pub use usage::Usage;
