//! The counters of the enforcer's loop. They change at most passes, so they are kept out of the state file.

use std::fs;

use serde::{Deserialize, Serialize};

use super::directory::Store;
use super::file::replace;
use super::histogram::Histogram;
use crate::input::decode;
use crate::problem::{Problem, Result};

const TOTALS_FILE: &str = "counters.json";

/// What all passes so far add up to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PassTotals {
    /// Of the passes that fetched the cluster. The others only ask which jobs are pending.
    pub durations: Histogram,
    pub failed_passes: u64,
    pub refused_commands: u64,
}

impl Store {
    /// Starts again from zero if the file is absent or damaged, which Prometheus allows for.
    pub fn pass_totals(&self) -> PassTotals {
        let bytes = fs::read(self.path().join(TOTALS_FILE)).unwrap_or_default();
        serde_json::from_str(&decode(&bytes)).unwrap_or_default()
    }

    pub fn write_pass_totals(&self, totals: &PassTotals) -> Result<()> {
        let path = self.path().join(TOTALS_FILE);
        let written = serde_json::to_vec(totals).map_err(Into::into).and_then(|bytes| replace(&path, &bytes));
        written.map_err(|error| Problem::io("write", &path, &error))
    }
}
