//! Names the saved snapshots. Each is a directory that is named after its time.

use std::fs;
use std::path::PathBuf;

use super::directory::Store;
use crate::model::Time;

const SNAPSHOTS: &str = "snapshots";

/// The path of a snapshot, relative to the state directory.
pub fn snapshot_name(time: Time) -> String {
    format!("{SNAPSHOTS}/{time}")
}

impl Store {
    /// The directories of all but the newest `kept` snapshots.
    pub fn old_snapshots(&self, kept: usize) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.path().join(SNAPSHOTS)).into_iter().flatten().flatten();
        let mut times: Vec<Time> =
            entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        times.sort_unstable();
        times.iter().rev().skip(kept).map(|&time| self.path().join(snapshot_name(time))).collect()
    }
}
