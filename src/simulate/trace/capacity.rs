//! Keeps a trace within the limit on jobs and within memory.

use crate::problem::{Problem, Result};
use crate::simulate::workload::MAX_JOBS;

/// Reserves memory for one more of `jobs`, unless there are too many already.
pub fn reserve_next_job<T>(jobs: &mut Vec<T>) -> Result<()> {
    let cause = if jobs.len() > MAX_JOBS {
        format!("there are more than {MAX_JOBS} jobs")
    } else if jobs.try_reserve(1).is_err() {
        format!("there is no memory for more than {} jobs", jobs.len())
    } else {
        return Ok(());
    };
    Err(Problem::error(cause).hint("replay a shorter period"))
}
