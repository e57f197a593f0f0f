//! Where slurm.conf and hetplan.conf are.

use std::path::{Path, PathBuf};

use super::config::Conf;
use crate::problem::Result;

/// Where packages, a build from source and a configless node keep slurm.conf.
const USUAL_PLACES: [&str; 5] = [
    "/etc/slurm/slurm.conf",
    "/etc/slurm-llnl/slurm.conf",
    "/usr/local/etc/slurm.conf",
    "/opt/slurm/etc/slurm.conf",
    "/run/slurm/conf/slurm.conf",
];

/// The two files. A configless host has no slurm.conf, and may have a hetplan.conf all the same.
#[derive(Clone, Debug, Default)]
pub struct ConfFiles {
    pub slurm: Option<PathBuf>,
    /// A hetplan.conf in place of the one beside slurm.conf.
    pub own: Option<PathBuf>,
}

impl ConfFiles {
    /// Takes each file that was named, or else that of its variable. slurm.conf may also be in a usual place.
    pub fn find(slurm: Option<&Path>, own: Option<&Path>) -> Self {
        let named_or = |named: Option<&Path>, variable| {
            let from_environment = || std::env::var_os(variable).filter(|path| !path.is_empty());
            named.map(Path::to_owned).or_else(|| from_environment().map(PathBuf::from))
        };
        let usual = || USUAL_PLACES.iter().map(PathBuf::from).find(|path| path.is_file());
        Self { slurm: named_or(slurm, "SLURM_CONF").or_else(usual), own: named_or(own, "HETPLAN_CONF") }
    }

    /// Reads whichever files there are, and fails with the first error.
    pub fn read(&self) -> Result<Option<Conf>> {
        self.inspect().map(|conf| conf.first_error().map(|()| conf)).transpose()
    }

    /// Reads them past any errors, which are then among the diagnostics.
    pub fn inspect(&self) -> Option<Conf> {
        let path = self.slurm.as_deref().or(self.own.as_deref())?;
        Some(Conf::from_files(path, self.own.as_deref()))
    }
}
