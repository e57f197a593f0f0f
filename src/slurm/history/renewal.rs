//! Which cache serves, and when sacct is asked again.

use std::path::PathBuf;
use std::time::Duration;

use super::cache::Cache;
use super::dump::Dump;
use crate::input;
use crate::model::{Seconds, Settings};
use crate::problem::{Problem, Result};
use crate::slurm::client::Client;
use crate::slurm::{key_value, release, wall_clock};

/// A user's cache is renewed at this age. It also holds a failure, so that only one call waits for that.
const RENEWED_AFTER: Duration = Duration::from_secs(30 * 60);
/// The shared cache serves until it lacks this much time.
const SHARED_FOR: Seconds = 3 * 3600;
/// How long a plan waits for sacct, and how long `hetplan history` does.
const PATIENCE: [Duration; 2] = [Duration::from_secs(3), Duration::from_secs(600)];

/// The recent jobs that the caller may see, as far as they can be had without keeping a plan waiting. The
/// problem says why they could not be cached.
pub fn recent_jobs(settings: &Settings) -> (Dump, Option<Problem>) {
    let (cluster, now) = (settings.cluster_name.as_deref().unwrap_or_default(), wall_clock());
    let shared = Cache::shared(cluster).ok().filter(|_| !settings.private_jobs).and_then(|it| it.read());
    if let Some((dump, _)) = shared.filter(|(dump, _)| now - dump.span.end < SHARED_FOR) {
        return (dump, None);
    }
    let own = Cache::own(cluster);
    let mut dump = match own.as_ref().ok().and_then(Cache::read) {
        Some((dump, age)) if age < RENEWED_AFTER => return (dump, None),
        old => old.unwrap_or_default().0,
    };
    dump.extend(now, PATIENCE[0]);
    let uncached = own.and_then(|cache| cache.write(&dump)).err();
    (dump, uncached)
}

/// Brings the caller's cache or the shared one up to date, and returns its path and what it holds.
/// `is_vouched` says that slurmdbd.conf hides no jobs.
pub fn renew(is_shared: bool, is_vouched: bool) -> Result<(PathBuf, Dump)> {
    let client = Client::default();
    let config = client.run("scontrol", &["--local", "show", "config"])?;
    let config = input::decode(&config);
    let cluster = key_value::values(&config, "ClusterName").next().unwrap_or_default();
    let cache = if is_shared { Cache::shared(cluster) } else { Cache::own(cluster) }?;
    if is_shared && let Err(problem) = require_public_jobs(&client, &config, is_vouched) {
        cache.remove()?;
        return Err(problem);
    }
    let mut dump = cache.read().unwrap_or_default().0;
    dump.extend(wall_clock(), PATIENCE[1]);
    cache.write(&dump)?;
    Ok((cache.path, dump))
}

/// slurmdbd.conf has a `PrivateData` of its own. In doubt, the jobs are private.
fn require_public_jobs(client: &Client, slurm_conf: &str, is_vouched: bool) -> Result<()> {
    let refusal = |cause: &str| Problem::error(format!("the history is not shared, since {cause}"));
    let database = input::decode(&client.run("sacctmgr", &["show", "config"])?).into_owned();
    // The first part repeats slurm.conf, and the second is there only if slurmdbd has answered.
    let second =
        database.to_ascii_lowercase().find("slurmdbd configuration").map_or("", |at| &database[at..]);
    for (file, text) in [("slurm.conf", slurm_conf), ("slurmdbd.conf", second)] {
        let cause = match key_value::values(text, "PrivateData").next().map(str::to_ascii_lowercase) {
            None => format!("Slurm does not show the PrivateData of {file}"),
            Some(list) if list.contains("job") || list.contains("all") => {
                format!("{file} has PrivateData={list}")
            }
            Some(_) => continue,
        };
        return Err(refusal(&cause).hint("without a shared history, each user gets what sacct shows to them"));
    }
    let release = key_value::values(&database, "SLURM_VERSION").next().and_then(release::parse);
    if !is_vouched && !release.is_some_and(release::shows_private_data_of_slurmdbd) {
        return Err(refusal("this release of Slurm does not show the PrivateData of slurmdbd.conf")
            .hint("if that file has no PrivateData=jobs, add --public-jobs"));
    }
    Ok(())
}
