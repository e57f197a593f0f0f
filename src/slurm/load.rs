//! Loads a `Cluster` from a conf and a snapshot, or from the live cluster.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::client::Client;
use super::conf::Conf;
use super::release;
use super::snapshot::{self, InputDocument, RawSnapshot, Reply, TimeSources};
use super::units::quoted;
use super::zone::Zone;
use crate::model::{Cluster, Time};
use crate::problem::{Level, Problem, Result};

/// Where to read the cluster from.
#[derive(Clone, Debug, Default)]
pub struct Source {
    /// With `None`, the conf is looked for where Slurm looks.
    pub conf: Option<PathBuf>,
    /// Files, directories or `-`. With none, the live cluster is asked.
    pub snapshots: Vec<PathBuf>,
    pub now: Option<String>,
    /// `KEY=VALUE`, applied to the conf.
    pub overrides: Vec<String>,
}

/// A cluster, with its time and what it was read from.
#[derive(Debug)]
pub struct Loaded {
    pub cluster: Cluster,
    pub now: Time,
    pub zone: Zone,
    /// The conf that was read, else the snapshot's own configuration.
    pub conf: Option<Conf>,
    /// Warnings about the input. Assumptions are in `Cluster::notes`.
    pub warnings: Vec<Problem>,
}

pub fn wall_clock() -> Time {
    chrono::Utc::now().timestamp()
}

pub fn load(source: &Source) -> Result<Loaded> {
    let conf = read_conf(source)?;
    let (replies, taken, warnings) = fetch(source)?;
    build(source, conf, &replies, taken, warnings)
}

/// Loads one snapshot twice: first without `source.overrides`, and then with them.
pub fn load_both_ways(source: &Source) -> Result<(Loaded, Loaded)> {
    let conf = read_conf(source)?;
    let (replies, taken, warnings) = fetch(source)?;
    let plain = Source { overrides: Vec::new(), ..source.clone() };
    let plain = build(&plain, conf.clone(), &replies, taken, warnings.clone())?;
    Ok((plain, build(source, conf, &replies, taken, warnings)?))
}

/// Builds the cluster from replies taken at `now`, each of which must be whole.
pub fn load_replies(conf: Option<Conf>, replies: &[Reply], now: Time) -> Result<Loaded> {
    build(&Source::default(), conf, replies, Some(now), Vec::new())
}

/// Reads the snapshot's files, or else asks the live cluster, which also gives a time and perhaps warnings.
fn fetch(source: &Source) -> Result<(Vec<Reply>, Option<Time>, Vec<Problem>)> {
    let mut warnings = Vec::new();
    Ok(match source.snapshots.is_empty() {
        true => (snapshot::capture(&Client::default(), false, &mut warnings)?, Some(wall_clock()), warnings),
        false => (snapshot::read_paths(&source.snapshots)?, None, warnings),
    })
}

fn read_conf(source: &Source) -> Result<Option<Conf>> {
    Conf::find(source.conf.as_deref()).map(|path| Conf::read(&path)).transpose()
}

fn build(
    source: &Source,
    conf: Option<Conf>,
    replies: &[Reply],
    taken: Option<Time>,
    mut warnings: Vec<Problem>,
) -> Result<Loaded> {
    let documents: Vec<_> = replies.iter().map(InputDocument::new).collect();
    let mut snapshot = RawSnapshot::default();
    documents.iter().try_for_each(|document| snapshot.add(document, &mut warnings))?;
    if !snapshot.describes_a_cluster() {
        let problem = Problem::error("there is no snapshot here").hint(format!(
            "name the directory or the files that hold Slurm's output: {}",
            snapshot::HOW_TO_SAVE
        ));
        return Err(source.snapshots.iter().fold(problem, |problem, path| problem.in_file(path.display())));
    }
    let conf = choose_conf(source, conf, &snapshot, &mut warnings)?;
    warnings.extend(conf.iter().flat_map(Conf::diagnostics).cloned());

    let (recorded, zone) = snapshot.recorded()?;
    let zone = zone.unwrap_or_else(Zone::local);
    let stated = recorded.or(taken).or_else(|| zone.parse(source.now.as_deref()?));
    let nearby = if stated.is_none() { time_beside(source) } else { None };
    let times = TimeSources { zone, stated, nearby, wall_clock: wall_clock() };
    let (cluster, taken) = snapshot.assemble(conf.as_ref(), &times, &mut warnings)?;
    warnings.extend(release::warn_if_newer(cluster.settings.release));
    let now = source.now.as_deref().map_or(Ok(taken), |text| {
        let problem = || Problem::error(format!("--now {} is not a time", quoted(text)));
        let hint = "give Unix seconds, 2026-01-31T09:00:00 with or without an offset, or now+1hour";
        zone.parse_from(taken, text).ok_or_else(|| problem().hint(hint))
    })?;
    Ok(Loaded { cluster, now, zone, conf, warnings })
}

/// Picks the conf, or else the snapshot's configuration, and applies a scenario's settings and `--set`.
fn choose_conf(
    source: &Source,
    mut conf: Option<Conf>,
    snapshot: &RawSnapshot,
    warnings: &mut Vec<Problem>,
) -> Result<Option<Conf>> {
    if let Some(found) = &mut conf {
        let names = found.settings().cluster_name.as_deref().zip(snapshot.setting("ClusterName"));
        let is_renamed = names.is_some_and(|(ours, theirs)| !ours.eq_ignore_ascii_case(theirs));
        // A conf that was only found belongs to this machine, but the snapshot may come from anywhere.
        if source.conf.is_none() && (is_renamed || has_other_nodes(found, snapshot)?) {
            let cause = "not used, since the snapshot is of another cluster";
            warnings.push(
                found.problem_at("", Level::Note, cause).hint("name it with -f to use it all the same"),
            );
            conf = None;
        } else {
            if is_renamed {
                let cause = "the snapshot is of another cluster";
                warnings.push(found.problem_at("ClusterName", Level::Warning, cause));
            }
            snapshot.setting("SLURM_VERSION").into_iter().for_each(|version| found.set_version(version));
        }
    }
    if conf.is_none() {
        conf = snapshot.printed_conf()?;
    }
    snapshot.apply_settings(&mut conf)?;
    source.overrides.iter().try_for_each(|assignment| conf.get_or_insert_default().set(assignment))?;
    Ok(conf)
}

fn has_other_nodes(conf: &Conf, snapshot: &RawSnapshot) -> Result<bool> {
    if snapshot.setting("SLURM_VERSION").is_some() {
        return Ok(false);
    }
    let names: BTreeSet<_> = conf.cluster().nodes.into_iter().map(|node| node.name).collect();
    Ok(!names.is_empty() && snapshot.has_other_nodes_than(|name| names.contains(name))?)
}

/// Reads the file `now` one level up, which the text and JSON forms of a snapshot may share.
fn time_beside(source: &Source) -> Option<Time> {
    let path = source.snapshots.first()?.join("../now");
    let reply = path.is_file().then(|| snapshot::read_file(&path).ok())??;
    RawSnapshot::of(&InputDocument::new(&reply)).ok()?.recorded().ok()?.0
}
