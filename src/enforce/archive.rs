//! Saves what the planner saw when it made a commitment, for `hetplan explain`.

use std::fs;
use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;

use super::controller::Sight;
use crate::problem::{Problem, Result};
use crate::slurm::snapshot::{self, Reply};
use crate::store::{Store, snapshot_name};

/// Afterwards the store holds the newest `kept` snapshots.
pub fn archive(store: &Store, sight: &Sight, kept: usize) -> Result<()> {
    let folder = store.folder().join(snapshot_name(sight.now));
    if kept > 0 && !folder.exists() {
        let replies: io::Result<Vec<Reply>> = sight.replies.iter().map(compressed).collect();
        let replies = replies.map_err(|error| Problem::io("compress", &folder, &error))?;
        snapshot::save(&folder, &replies, sight.now, sight.zone)?;
    }
    let remove = |old: &std::path::PathBuf| {
        fs::remove_dir_all(old).map_err(|error| Problem::io("remove", old, &error))
    };
    store.old_snapshots(kept).iter().try_for_each(remove)
}

fn compressed(reply: &Reply) -> io::Result<Reply> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(&reply.bytes)?;
    Ok(Reply { name: format!("{}.gz", reply.name), bytes: encoder.finish()? })
}
