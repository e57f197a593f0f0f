//! The two kinds of failure of the enforcer's loop.

use crate::problem::Problem;

/// Why a pass did not finish.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub enum LoopError {
    /// The controller or the disk failed. A later pass may succeed.
    Transient(#[from] Problem),
    /// Going on could do harm.
    Fatal(Problem),
}

impl From<LoopError> for Problem {
    fn from(error: LoopError) -> Self {
        let (LoopError::Transient(problem) | LoopError::Fatal(problem)) = error;
        problem
    }
}
