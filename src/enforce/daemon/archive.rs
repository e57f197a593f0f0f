//! Saves what the planner saw when it made a commitment, for `hetplan explain`.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::enforce::client::ClusterSnapshot;
use crate::problem::{Problem, Result};
use crate::slurm::snapshot::{self, Reply};
use crate::store::{Store, snapshot_name};

/// Saves `snapshot` in the state directory, and deletes all but the newest `kept`.
pub fn archive(store: &Store, snapshot: &ClusterSnapshot, kept: usize) -> Result<()> {
    let directory = store.path().join(snapshot_name(snapshot.now));
    if kept > 0 && !directory.exists() {
        let replies: io::Result<Vec<Reply>> = snapshot.replies.iter().map(compressed).collect();
        let replies = replies.map_err(|error| Problem::io("compress", &directory, &error))?;
        snapshot::save(&directory, &replies, snapshot.now, snapshot.zone)?;
    }
    let remove = |old: &PathBuf| fs::remove_dir_all(old).map_err(|error| Problem::io("remove", old, &error));
    store.old_snapshots(kept).iter().try_for_each(remove)
}

fn compressed(reply: &Reply) -> io::Result<Reply> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(&reply.bytes)?;
    Ok(Reply { name: format!("{}.gz", reply.name), bytes: encoder.finish()? })
}
