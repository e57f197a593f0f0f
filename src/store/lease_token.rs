//! How the holder of a lease finds out whether it still has it.

use std::fs;
use std::path::PathBuf;

use crate::problem::{Problem, Result};

/// The lease file, and the line with which its holder began it.
#[derive(Clone, Debug)]
pub struct LeaseToken {
    pub path: PathBuf,
    pub first_line: String,
}

impl LeaseToken {
    /// A file that cannot be read counts as lost too.
    pub fn check(&self) -> Result<()> {
        match fs::read(&self.path).map_err(|error| Problem::io("read", &self.path, &error))? {
            text if text.starts_with(self.first_line.as_bytes()) => Ok(()),
            _ => Err(Problem::error("another `hetplan run` has taken over").in_file(self.path.display())),
        }
    }
}
