//! The two kinds of failure of the enforcer's loop.

use crate::problem::Problem;

/// Why a pass did not finish.
#[derive(Debug, PartialEq)]
pub enum LoopError {
    /// The controller or the disk failed. A later pass may succeed.
    Transient(Problem),
    /// Going on could do harm.
    Fatal(Problem),
}

impl From<Problem> for LoopError {
    fn from(problem: Problem) -> Self {
        Self::Transient(problem)
    }
}

impl From<LoopError> for Problem {
    fn from(error: LoopError) -> Self {
        let (LoopError::Transient(problem) | LoopError::Fatal(problem)) = error;
        problem
    }
}
