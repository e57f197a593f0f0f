//! From a conf and a snapshot, or the live cluster, to one `Cluster`.

use std::path::PathBuf;

use super::Zone;
use super::snapshot::Reply;
use crate::model::{Cluster, Time};
use crate::problem::{Problem, Result};

/// Where to read the cluster from.
#[derive(Clone, Debug, Default)]
pub struct Source {
    /// `None` looks where Slurm does.
    pub conf: Option<PathBuf>,
    /// Files, folders or `-`. With none, the live cluster is asked.
    pub snapshots: Vec<PathBuf>,
    pub now: Option<String>,
    /// `KEY=VALUE`, applied to the conf.
    pub overrides: Vec<String>,
}

#[derive(Debug)]
pub struct Loaded {
    pub cluster: Cluster,
    pub now: Time,
    pub zone: Zone,
    /// What was odd about the input. What was assumed is in `Cluster::notes`.
    pub warnings: Vec<Problem>,
}

pub fn load(_source: &Source) -> Result<Loaded> {
    Err(Problem::error("the snapshot readers are not built yet"))
}

/// Builds the cluster from replies taken at `now`. `source.snapshots` and `source.now` are not used.
pub fn load_replies(source: &Source, _replies: &[Reply], _now: Time) -> Result<Loaded> {
    load(source)
}
