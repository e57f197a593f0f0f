//! Runs squeue on the local cluster.

use crate::slurm::client::{Client, CommandError};
use crate::slurm::release::Release;

/// A client, and the release of the controller that it speaks to.
#[derive(Clone, Copy, Default)]
pub struct Squeue {
    pub client: Client,
    pub release: Option<Release>,
}

impl Squeue {
    /// Includes hidden partitions, and no other cluster of a federation.
    pub fn run(&self, arguments: &[&str]) -> Result<Vec<u8>, CommandError> {
        self.client.run("squeue", &[&["--local", "-a"], arguments].concat())
    }
}
