//! The snapshots behind the latest commitments, each in a folder named after its moment.

use std::fs;
use std::path::PathBuf;

use super::Store;
use crate::model::Time;

const SNAPSHOTS: &str = "snapshots";

/// The folder of a snapshot, within the store.
pub fn snapshot_name(moment: Time) -> String {
    format!("{SNAPSHOTS}/{moment}")
}

impl Store {
    /// The folders of all but the newest `kept`.
    pub fn old_snapshots(&self, kept: usize) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.folder.join(SNAPSHOTS)).into_iter().flatten().flatten();
        let mut moments: Vec<Time> =
            entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        moments.sort_unstable();
        moments.iter().rev().skip(kept).map(|&moment| self.folder.join(snapshot_name(moment))).collect()
    }
}
