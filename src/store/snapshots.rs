//! Saves what the planner saw when it made a commitment, for `hetplan explain`. Each snapshot is a
//! directory that is named after its time.

use std::fs;
use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;

use super::directory::Store;
use crate::model::Time;
use crate::problem::{Problem, Result};
use crate::slurm::Zone;
use crate::slurm::snapshot::{self, Reply};

const SNAPSHOTS: &str = "snapshots";

/// The path of a snapshot, relative to the state directory.
pub fn snapshot_name(time: Time) -> String {
    format!("{SNAPSHOTS}/{time}")
}

impl Store {
    /// Saves the replies that were read at `time`, and deletes all but the newest `kept` snapshots.
    pub fn save_snapshot(&self, replies: &[Reply], time: Time, zone: Zone, kept: usize) -> Result<()> {
        let directory = self.path().join(snapshot_name(time));
        if kept > 0 && !directory.exists() {
            let replies: io::Result<Vec<Reply>> = replies.iter().map(compressed).collect();
            let replies = replies.map_err(|error| Problem::io("compress", &directory, &error))?;
            snapshot::save(&directory, &replies, time, zone)?;
        }
        let entries = fs::read_dir(self.path().join(SNAPSHOTS)).into_iter().flatten().flatten();
        let mut times: Vec<Time> = entries.filter_map(|it| it.file_name().to_str()?.parse().ok()).collect();
        times.sort_unstable();
        let mut old = times.iter().rev().skip(kept).map(|&time| self.path().join(snapshot_name(time)));
        old.try_for_each(|old| fs::remove_dir_all(&old).map_err(|error| Problem::io("remove", &old, &error)))
    }
}

fn compressed(reply: &Reply) -> io::Result<Reply> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(&reply.bytes)?;
    Ok(Reply::new(format!("{}.gz", reply.name), encoder.finish()?))
}
